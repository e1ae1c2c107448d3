"""Records as tables."""

import itertools
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from rigscope.findings import missed_gates
from rigscope.results.facts import figure_of, flatten, telemetry_of
from rigscope.results.metrics import columns, headlines
from rigscope.terminal.console import plain
from rigscope.terminal.remarks import CLIENT_CLOCK, remarks
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Finding, Record, Stat
from rigscope_exporter.records.units import format_metric

_STATUS_STYLES = {"ok": "green", "failed": "red", "interrupted": "yellow", "gate missed": "red"}
_ESTIMATED = "api"
_INTEGRATED = "integrated_power"
_ESTIMATES = {_ESTIMATED, _INTEGRATED, CLIENT_CLOCK, "tokenizer", "chunks"}
_HARDWARE = (
    "gpu_utilization_ratio",
    "gpu_energy_joules",
    "output_token_energy_joules",
    "cpu_energy_joules",
)
_WHY = {
    "named": "as named",
    "processes": "used by its processes",
    "CUDA_VISIBLE_DEVICES": "from CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES": "from HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES": "from ROCR_VISIBLE_DEVICES",
    "kind": "all of the kind in use",
    "all": "all there are",
}
_WIDE_COLUMNS = 140
_MANY_RUNS = 4


def results(records: Sequence[Record], width: int) -> Iterator[RenderableType]:
    """A table for each kind of run, and under them whatever a reader must know."""
    measured = [r for r in records if r.status != "failed" and headlines(r)]
    for place, kind in enumerate(dict.fromkeys(record.kind for record in measured)):
        own = [record for record in measured if record.kind == kind]
        yield from [Text()] * bool(place)
        yield from _figure_table(own, columns(own), width)
    if measured:
        stats = [r.metrics[m] for r in measured for m in columns([r])]
        if any(map(margin, stats)):
            yield plain("± is the 95% interval of the mean over the repeats.", "dim")
        if any(_ESTIMATED in (record.sources or {}).values() for record in measured):
            yield plain(
                "~ is the server's own estimate, where its processes could not be measured.", "dim"
            )
    yield from notes(records)


def notes(records: Sequence[Record]) -> Iterator[Text]:
    """Failures, the hardware's figures and the findings. A warning that many share stands once."""
    warnings = Counter(code for record in records for code in _warnings(record))
    common = {code: count for code, count in warnings.items() if count >= _MANY_RUNS}
    latest = {code: record for record in records for code in _warnings(record)}
    for record in records:
        prefix = f"{_name(record)}: " * (len(records) > 1)
        yield from _remarks(record)
        yield from _hardware(record, prefix)
        for finding in record.findings or ():
            if finding.code not in common:
                yield _finding(finding, prefix)
            elif latest[finding.code] is record:
                yield _finding(finding, f"{common[finding.code]} runs, the last being {prefix}")


def faults(records: Sequence[Record]) -> Iterator[str]:
    """Why the exit status is not 0, for a log that has no table."""
    for record in records:
        yield from [f"{_name(record)} failed: {record.error}"] * (record.status == "failed")
        yield from (f"{_name(record)}: {message}" for message in missed_gates(record))


def run_list(records: Sequence[Record], waiting: Container[str], width: int) -> Table:
    """Where it is narrow, all that tells the runs apart shares one column."""
    wide, has_hosts = width >= _WIDE_COLUMNS, len({record.hostname for record in records}) > 1
    about = ("Kind", "Subject", "Case", "Host", "Tags") if wide else ("What",)
    table = new_table("Run", "Status", *about, "Result")
    for place in (0, 1, -1):
        table.columns[place].no_wrap = True
    for record in records:
        first = next(iter(headlines(record) or record.metrics), None)
        subject = _subject(record)
        tags = " ".join(f"{key}={value}" for key, value in (record.tags or {}).items())
        cells = [plain(text) for text in (record.kind, subject, record.case, record.hostname, tags)]
        if not wide:
            more = (record.case.replace(",", ", "), record.hostname * has_hosts, tags)
            lines = [plain(f"{record.kind} {subject}"), plain(" ".join(filter(None, more)), "dim")]
            cells = [Text("\n").join(filter(None, lines))]
        table.add_row(
            plain(record.run_id + "*" * (record.run_id in waiting)),
            plain(status := _status(record), _STATUS_STYLES[status]),
            *cells,
            plain(figure(record, first) if first and record.status == "ok" else ""),
        )
    return table


def run_details(record: Record) -> Iterator[RenderableType]:
    facts = {
        "Run": record.run_id,
        "Status": record.status,
        "Error": record.error,
        "Kind": record.kind,
        "Subject": record.subject,
        "Case": record.case,
        "Variant": record.variant,
        "Host": record.hostname,
        "Started": f"{record.started_at.astimezone():%Y-%m-%d %H:%M:%S %Z}",
    }
    yield pairs(facts)
    has_tails = any(stat.p99 is not None for stat in record.metrics.values())
    spread = ("p50", "p99", "max") if has_tails else ("min", "max")
    table = new_table("Metric", "Value", "95%", *spread, "n", numbers=True)
    for metric, stat in record.metrics.items():
        cells = (figure(record, metric, name) for name in spread)
        table.add_row(
            describe(metric).title,
            figure(record, metric),
            margin(stat),
            *("" if cell == "-" else cell for cell in cells),
            "" if stat.n is None else str(stat.n),
        )
    yield ""
    yield table
    sections = {"Tags": record.tags, "Parameters": record.params, "Inventory": record.inventory}
    for title, section in sections.items():
        if section:
            yield Text(f"\n{title}", "bold")
            yield pairs(dict(_flatten(section)))
    yield ""
    yield from _hardware(record, "")
    yield from (_finding(finding, "") for finding in record.findings or ())


def new_table(*titles: str | Text, numbers: bool = False) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for place, title in enumerate(titles):
        table.add_column(title, justify="right" if numbers and place else "left", overflow="fold")
    return table


def pairs(facts: dict[str, Any]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", overflow="fold")
    table.add_column(overflow="fold")
    for name, value in facts.items():
        if value is not None:
            lines = value if isinstance(value, list) else [value]
            table.add_row(plain(name), Text("\n").join(map(plain, lines)))
    return table


def _flatten(value: Any) -> Iterator[tuple[str, Any]]:
    for path, item in flatten(value):
        is_size = path.endswith(("_bytes", "_bytes_per_second")) and isinstance(item, int | float)
        yield path, format_metric(path, item) if is_size else item


def is_estimated(record: Record, metric: str) -> bool:
    return (record.sources or {}).get(metric) in _ESTIMATES


def figure(record: Record, metric: str, stat: str = "value") -> str:
    """With ~ before an estimate, and - for what is unknown."""
    if (value := figure_of(record, metric, stat)) is None:
        return "-"
    return "~" * is_estimated(record, metric) + format_metric(metric, value)


def _figure_table(records: Sequence[Record], metrics: Sequence[str], width: int) -> Iterator[Text]:
    """Laid out by hand: a case heads its runs, and a name with no room gets a line of its own."""
    titles = [describe(metric).title for metric in metrics]
    rows = [
        ([figure(r, m) for m in metrics], [margin(r.metrics.get(m, Stat(0))) for m in metrics])
        for r in records
    ]
    cells = [titles, *itertools.chain(*rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    name_width = max(len("Run"), *(plain(_subject(record)).cell_len for record in records))
    if not (beside := name_width + sum(widths) + len(widths) <= width):
        name_width = 0
    gap = "  " if name_width + sum(widths) + 2 * len(widths) <= width else " "

    def line(name: str, cells: Sequence[str], style: str = "") -> Text:
        figures, start = Text(gap.join(map(str.rjust, cells, widths)), style), plain(name, "bold")
        start.truncate(name_width + len(gap), pad=True)
        return start + figures if beside else figures

    yield (heading := line("Run", titles, "bold"))
    yield Text("─" * heading.cell_len)
    for case in dict.fromkeys(record.case for record in records):
        yield plain(case, "dim")
        for record, (values, margins) in zip(records, rows, strict=True):
            if record.case == case:
                yield from [] if beside else [plain(_subject(record), "bold")]
                yield line(_subject(record), values)
                yield from [line("", margins, "dim")] if any(margins) else []


def margin(stat: Stat) -> str:
    if stat.ci_high is None or not stat.value:
        return ""
    share = (stat.ci_high - stat.value) / abs(stat.value)
    return f"±{share:.1%}" if share < 1 else "±>99%"


def _hardware(record: Record, prefix: str) -> Iterator[Text]:
    """Which GPUs the figures cover, and what those did."""
    telemetry = telemetry_of(record)
    shown = [f"{describe(m).title} {figure(record, m)}" for m in _HARDWARE if m in record.metrics]
    chosen = [
        f"GPU {','.join(str(gpu.index) for gpu in node.chosen)}"
        f"{f' of {node.hostname}' * (len(telemetry.nodes) > 1)} ({_WHY[node.workload_gpus_reason]})"
        for node in telemetry.nodes
        if node.workload_gpus and node.workload_gpus_reason in _WHY
    ]
    if shown:
        integrated = _INTEGRATED in (record.sources or {}).values()
        note = " ~ is summed from power readings." * integrated
        yield plain(f"{prefix}{', '.join(shown)}{' on ' * bool(chosen)}{'; '.join(chosen)}.{note}")
    for problem in telemetry.problems:
        yield plain(prefix + problem, "yellow")


def _finding(finding: Finding, prefix: str) -> Text:
    style = "red" if finding.severity == "error" else "yellow"
    return plain(f"{prefix}[{finding.code}] {finding.message}", style)


def _status(record: Record) -> str:
    return "gate missed" if missed_gates(record) and record.status == "ok" else record.status


def _warnings(record: Record) -> set[str]:
    return {finding.code for finding in record.findings or () if finding.severity != "error"}


def _subject(record: Record) -> str:
    return f"{record.subject} ({record.variant})" if record.variant else record.subject


def _name(record: Record) -> str:
    return f"{record.subject} ({record.case})"


def _remarks(record: Record) -> Iterator[Text]:
    name = _name(record)
    if record.status == "failed":
        yield plain(f"{name} failed: {record.error}", "red")
        return
    if record.status == "interrupted":
        yield plain(f"{name} was interrupted; what it had measured is kept.", "yellow")
    for remark in remarks(record):
        yield plain(f"{name}: {remark}", "yellow")
