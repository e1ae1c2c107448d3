"""The text and the tables of a comparison."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rigscope.tools.compare.change import Change
from rigscope.tools.compare.fleet import HostFailure, Ranking
from rigscope.tools.compare.pairs import Pair
from rigscope.tools.compare.rendering import VERDICT_COLOURS, Section
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.units import counted, format_metric

_STATUSES = {
    "vanished": "This case has no successful new run.",
    "new": "This case has no base run to compare with.",
}
_MOST_DISTURBANCES = 6
_MOST_DIFFERENCES, _HOSTS_AT_EACH_END = 12, 8


def pair_sections(pairs: Sequence[Pair]) -> Iterator[Section]:
    """The cases with problems come last, next to the conclusion."""
    for pair in sorted(
        pairs,
        key=lambda p: (
            p.status != "compared" or any(c.verdict == "worse" or c.is_suspect for c in p.metrics)
        ),
    ):
        heading = (
            "Metric",
            f"Base ({len(pair.base_runs)})",
            f"New ({len(pair.new_runs)})",
            "Change",
            "95% interval",
            "",
        )
        lines = []
        if pair.status in _STATUSES and not (pair.base_runs and pair.new_runs):
            lines.append(_STATUSES[pair.status])
        lines += [
            f"Differed: {d.what}: {d.base} → {d.new}" for d in pair.differences[:_MOST_DIFFERENCES]
        ]
        if (more := len(pair.differences) - _MOST_DIFFERENCES) > 0:
            lines.append(f"{more} more things differed; --json lists them.")
        if pair.status == "accepted":
            lines.append("These runs were accepted as the new base, so they pass.")
        rows = [heading, *map(change_row, pair.metrics)] if pair.metrics else []
        yield Section(_name(pair), rows, lines + pair.notes)


def conclusion(
    pairs: Sequence[Pair],
    objections: Sequence[str],
    detectable: float | None,
    last_lines: Sequence[str],
) -> Section:
    judged = [pair for pair in pairs if pair.status != "accepted"]
    counts = Counter(verdict_of(change) for pair in judged for change in pair.metrics)
    parts = [f"{counts[verdict]} {verdict}" for verdict in VERDICT_COLOURS if counts[verdict]]
    lost = Counter(pair.status for pair in pairs if pair.status != "compared")
    parts += [counted(count, f"{status} case") for status, count in lost.items()]
    lines = [
        f"{verdict.title()} in {_name(pair)}: {', '.join(own)}"
        for verdict in ("worse", "suspect")
        for pair in judged
        if (own := [_brief(change) for change in pair.metrics if verdict_of(change) == verdict])
    ]
    if counts["suspect"]:
        lines.append("A suspect figure looks worse, but more runs are needed to be sure.")
    has_renamed = len({pair.subject for pair in pairs}) > 1 and {"new", "vanished"} <= lost.keys()
    if has_renamed and not counts:
        lines.append(
            "Only runs of one subject and case are paired. To compare two models, give their "
            "names as BASE and NEW. --name gives a renamed model its old name."
        )
    if not objections and detectable is not None:
        lines.append(sensitivity(detectable))
    lines += disturbance_lines(judged)
    outcome = f"Failed: {'; '.join(objections)}." if objections else "Passed."
    title = f"{outcome} {', '.join(parts)}." if parts else outcome
    return Section(title, lines=[*lines, *last_lines])


def sensitivity(detectable: float) -> str:
    return (
        "The smallest slowdown that these runs could have shown in every headline figure is "
        f"about {_percent(detectable, 0).replace('+', '')}."
    )


def disturbance_lines(pairs: Sequence[Pair]) -> list[str]:
    lines = [
        f"Disturbed runs in {_name(pair)}: {' '.join(pair.disturbances)}"
        for pair in pairs
        if pair.disturbances
    ]
    if (more := len(lines) - _MOST_DISTURBANCES) > 0:
        lines[_MOST_DISTURBANCES:] = [f"{more} more cases had disturbed runs; --json lists them."]
    return lines


def verdict_of(change: Change) -> str:
    return "suspect" if change.is_suspect else change.verdict


def _brief(change: Change) -> str:
    amount = f"from 0 to {change.new:g}" if change.change is None else _percent(change.change)
    return f"{change.metric}{_stat_name(change.stat)} {amount}"


def fleet_sections(
    rankings: Sequence[Ranking], failures: Sequence[HostFailure]
) -> Iterator[Section]:
    failed = {(failure.hostname, failure.case) for failure in failures}
    for ranking in rankings:
        key = (ranking.kind, ranking.subject, ranking.case)
        name = " ".join(filter(None, (*key, ranking.variant)))
        count, title = len(ranking.hosts), describe(ranking.metric).title + _stat_name(ranking.stat)
        rows = [
            (
                f"{place}. {s.hostname}",
                format_metric(ranking.metric, s.value),
                _percent(s.against_median),
                str(s.runs),
                s.odd or ("failed" if (s.hostname, " ".join(key)) in failed else ""),
            )
            for place, s in enumerate(ranking.hosts, 1)
            if s.odd or min(place, count + 1 - place) <= _HOSTS_AT_EACH_END
        ]
        lines = [
            f"{s.hostname} differs: {d.what}: {d.new}, against {d.base}"
            for s in ranking.hosts
            for d in s.differences[:4]
        ]
        if absent := ", ".join(ranking.absent[:_HOSTS_AT_EACH_END]):
            if (more := len(ranking.absent) - _HOSTS_AT_EACH_END) > 0:
                absent += f" and {more} more"
            lines.append(f"No successful run on {absent}.")
        yield Section(name, [("Host", title, "Against median", "Runs", ""), *rows], lines)


def fleet_conclusion(
    rankings: Sequence[Ranking],
    failures: Sequence[HostFailure],
    doubts: Sequence[str],
    *,
    has_passed: bool,
) -> Section:
    odd = {f"{s.hostname} ({s.odd})" for ranking in rankings for s in ranking.hosts if s.odd}
    odd |= {f"{failure.hostname} (failed)" for failure in failures}
    sizes = [r.detectable_change for r in rankings if r.detectable_change is not None]
    farthest = max((abs(s.against_median or 0) for r in rankings for s in r.hosts), default=0)
    if odd:
        verdict = f"Outliers: {', '.join(sorted(odd))}"
    elif sizes:
        verdict = f"No host is an outlier. The farthest host is {farthest:.0%} from the median."
    else:
        verdict = "No case has a result on two hosts, so nothing could be compared."
    lines = [f"{f.hostname} failed {f.case}".strip() + f": {f.why}" for f in failures]
    if has_passed:
        lines.append(sensitivity(max(sizes)))
    return Section(f"{'Passed' if has_passed else 'Failed'}. {verdict}", lines=[*lines, *doubts])


def _name(pair: Pair) -> str:
    subject = " → ".join(filter(None, (pair.base_subject, pair.subject)))
    return " ".join(filter(None, (pair.kind, subject, pair.case, pair.within)))


def _stat_name(stat: str) -> str:
    return "" if stat == "value" else f" {stat}"


def _percent(share: float | None, digits: int = 1) -> str:
    if share is None:
        return "-"
    if abs(share) >= 1:
        digits = 0
    return f"{share:+.{digits}%}" if share < 99.99 else ">+9999%"


def change_row(change: Change) -> tuple[str, ...]:
    digits = 1 if (change.ci_high or 0) - (change.ci_low or 0) < 0.1 else 0
    interval = " to ".join(_percent(end, digits) for end in (change.ci_low, change.ci_high))
    return (
        describe(change.metric).title + _stat_name(change.stat),
        *(format_metric(change.metric, value) for value in (change.base, change.new)),
        _percent(change.change),
        "-" if change.ci_low is None else interval.replace("% to", " to"),
        verdict_of(change),
    )
