"""Puts the page together."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from rigscope.results.facts import figure_of
from rigscope.results.folders import TELEMETRY_FILE, FoundRun
from rigscope.results.tuning import ESTIMATES, Tuning, tunings_of
from rigscope.results.views import Inventory, inventory_of
from rigscope.run.cost import COST
from rigscope.stats.repeats import summarise
from rigscope.terminal.tables import is_estimated, margin
from rigscope.tools.compare.view import disturbance_lines, pair_sections
from rigscope.tools.inventory.view import inventory_rows
from rigscope.tools.report import limits, results, summary
from rigscope.tools.report.answer import Answer
from rigscope.tools.report.changes import Changes, Sides, change_answer, find_changes
from rigscope.tools.report.charts import sharing_colours
from rigscope.tools.report.findings import grouped_findings
from rigscope.tools.report.hardware import telemetry_charts
from rigscope.tools.report.naming import repeats, setup_of, short_names
from rigscope.tools.report.tradeoffs import tradeoffs
from rigscope.tools.report.tunings import ranking_rows, tuning_answer
from rigscope.workloads.headlines import columns
from rigscope_exporter import __version__
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record, Stat
from rigscope_exporter.records.units import counted, format_metric

_EXTRA_METRICS = (
    "slo_attainment_ratio",
    COST,
    "gpu_utilization_ratio",
    "output_token_energy_joules",
)
_MOST_TELEMETRY_RUNS, _MOST_MACHINES, _MOST_FINDINGS, _MOST_PAIRS = 4, 16, 30, 30


class _Table(NamedTuple):
    kind: str
    shared: str
    titles: list[str]
    rows: list[tuple[str, int, list[tuple[str, str]]]]  # a name, its runs, and figures with margins


@sharing_colours()
def render(
    title: str, runs: Sequence[FoundRun], pool: Sequence[Record], sides: Sides | None
) -> str:
    records = [run.record for run in runs]
    good = [run for run in runs if run.record.status == "ok"]
    figures = [run.record for run in good]
    sections = {
        "Throughput against latency": list(tradeoffs(figures)),
        "Latency distributions": list(results.latencies(good)),
        "Prefill and decode stages": list(results.stages(figures)),
        "Training": list(results.training(figures)),
        "History": list(results.histories(records, pool)),
    }
    findings, machines = grouped_findings(records), list(_machines(records))
    limited = limits.latest_limits(figures)
    tunings = tunings_of(records)[::-1]
    changes = find_changes(_untuned(records, tunings), _untuned(pool, tunings), sides)
    pair_tables = list(pair_sections(changes.pairs))[::-1] if changes else []
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["prose"] = _prose
    return pages.get_template("page.html").render(
        title=title,
        records=records,
        hosts=sorted({record.hostname for record in records}),
        answers=list(_answers(records, tunings, changes)),
        rankings=[(tuning, ranking_rows(tuning)) for tuning in tunings],
        subjects=list(dict.fromkeys(record.subject for record in records)),
        counted=counted,
        changes=changes,
        disturbances=disturbance_lines(changes.pairs) if changes else [],
        pairs=pair_tables[:_MOST_PAIRS],
        more_pairs=len(pair_tables[_MOST_PAIRS:]),
        limits=_by_title(limits.entries(limited)),
        rooflines=list(limits.rooflines(limited)),
        tables=list(_tables(figures)),
        findings=findings[:_MOST_FINDINGS],
        more_findings=len(findings[_MOST_FINDINGS:]),
        sections={name: charts for name, charts in sections.items() if charts},
        watched=list(_telemetry_sections(runs)),
        machines=machines[:_MOST_MACHINES],
        more_machines=len(machines[_MOST_MACHINES:]),
        made=f"rigscope {__version__}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )


def _prose(text: str) -> Markup:
    """Escapes a message, and shows what it has in backticks as code."""
    parts = re.split(r"`([^`]+)`", text)
    return Markup().join(
        Markup("<code>{}</code>").format(part) if place % 2 else part
        for place, part in enumerate(parts)
    )


def _answers(
    records: Sequence[Record], tunings: Sequence[Tuning], changes: Changes | None
) -> Iterator[Answer]:
    """The cost and the limit are those of the runs that the first answer is about."""
    good = [record for record in records if record.status == "ok"]
    untuned, subject_ids = _untuned(records, tunings), []
    if changes:
        yield change_answer(changes, records)
        subject_ids = [run_id for pair in changes.pairs for run_id in pair.new_runs]
    elif tunings and (winner := tunings[0].winner):
        subject_ids = winner.run_ids
    yield from map(tuning_answer, tunings)
    yield from summary.failures(untuned)
    yield from (searches := list(summary.highest_loads(untuned)))
    if not (changes or tunings or searches):
        yield from summary.speed(good)
    subjects = [record for record in good if record.run_id in subject_ids or not subject_ids]
    featured = summary.featured_runs(good, subjects)
    yield from summary.cost(good, featured)
    for limit in summary.limit(good, featured):
        is_tuned = not _untuned(featured, tunings) and limit.lines[1:]
        yield limit._replace(note=f"{limit.note} {ESTIMATES}") if is_tuned else limit


def _untuned(records: Sequence[Record], tunings: Sequence[Tuning]) -> list[Record]:
    """A tuning has judged its own runs, the failed ones too."""
    group_ids = {tuning.group_id for tuning in tunings}
    return [record for record in records if record.group_id not in group_ids]


def _by_title(entries: Iterable[limits.Entry]) -> list[list[limits.Entry]]:
    alike = defaultdict(list)
    for entry in entries:
        alike[entry.title].append(entry)
    return list(alike.values())


def _tables(records: Sequence[Record]) -> Iterator[_Table]:
    alike = defaultdict(list)  # cases of one shape, whose common parts are shown above the table
    for record in records:
        alike[record.kind, *(p.partition("=")[0] for p in record.case.split(","))].append(record)
    for (kind, *_), members in alike.items():
        groups = repeats(members)
        groups.sort(
            key=lambda g: [part.partition("=")[2].zfill(12) for part in g[0].case.split(",")]
        )
        own = [record for group in groups for record in group]
        metrics = columns(own, *_EXTRA_METRICS)
        parts = [(*setup_of(group[0]), *group[0].case.split(",")) for group in groups]
        shared = [part for part in parts[0] if part and all(part in other for other in parts)]
        rows = [
            (name, len(group), [_cell(group, m) for m in metrics])
            for name, group in zip(short_names(parts), groups, strict=True)
        ]
        yield _Table(kind, " · ".join(shared), [describe(m).title for m in metrics], rows)


def _cell(group: Sequence[Record], metric: str) -> tuple[str, str]:
    stats = [record.metrics[metric] for record in group if metric in record.metrics]
    if not stats:
        return "\N{EN DASH}", ""
    stat: Stat = stats[0] if len(stats) == 1 else summarise([own.value for own in stats])
    notes = list(filter(None, [margin(stat)]))
    if tails := [tail for record in group if (tail := figure_of(record, metric, "p99"))]:
        notes.append(f"p99 {format_metric(metric, statistics.fmean(tails))}")
    mark = "~" if any(is_estimated(record, metric) for record in group) else ""
    return mark + format_metric(metric, stat.value), ", ".join(notes)


def _telemetry_sections(runs: Sequence[FoundRun]) -> Iterator[tuple[Record, list[Any]]]:
    """Runs with findings come first, and among those the latest."""
    count = 0
    for run in sorted(
        runs, key=lambda r: (bool(r.record.findings), r.record.ended_at), reverse=True
    ):
        if (
            count < _MOST_TELEMETRY_RUNS
            and run.folder
            and (charts := list(telemetry_charts(run.folder / TELEMETRY_FILE)))
        ):
            count += 1
            yield run.record, charts


def _machines(records: Sequence[Record]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Only complete inventories are shown. In another, "none" could really be unknown."""
    needed = set(Inventory.__struct_fields__) - {"hostname"}
    for name, record in {r.hostname: r for r in records if r.inventory}.items():
        if needed.issubset(record.inventory or ()):
            yield name, inventory_rows(inventory_of(record))
