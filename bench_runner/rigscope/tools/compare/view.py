"""A comparison, for the terminal and as Markdown."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.console import RenderableType
from rich.text import Text

from rigscope.terminal.console import plain
from rigscope.terminal.tables import new_table
from rigscope.tools.compare.change import Change
from rigscope.tools.compare.fleet import HostFailure, Ranking
from rigscope.tools.compare.pairs import Pair
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.units import counted, format_metric

_VERDICTS = {
    "worse": "red",
    "suspect": "red",
    "better": "green",
    "same": "",
    "inconclusive": "yellow",
}
_STATUSES = {"vanished": "It has no good new run.", "new": "It has no base to compare with."}
_MOST_DISTURBANCES = 6
_MOST_DIFFERENCES, _ENDS_OF_A_RANKING = 12, 8


class Section(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]] = ()  # the first is the heading; a row's last cell is its verdict
    lines: Sequence[str] = ()


def pair_sections(pairs: Sequence[Pair]) -> Iterator[Section]:
    """The worst last, next to the conclusion."""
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
        lines = (
            [_STATUSES[pair.status]]
            if pair.status in _STATUSES and not (pair.base_runs and pair.new_runs)
            else []
        )
        lines += [
            f"Differed: {d.what}: {d.base} → {d.new}" for d in pair.differences[:_MOST_DIFFERENCES]
        ]
        if (more := len(pair.differences) - _MOST_DIFFERENCES) > 0:
            lines.append(f"{more} more things differed; --json has them.")
        if pair.status == "accepted":
            lines.append("These runs were accepted as the new base, so they pass.")
        rows = [heading, *map(_change_row, pair.metrics)] if pair.metrics else []
        yield Section(_name(pair), rows, lines + pair.notes)


def conclusion(
    pairs: Sequence[Pair],
    objections: Sequence[str],
    detectable: float | None,
    last_lines: Sequence[str],
) -> Section:
    judged = [pair for pair in pairs if pair.status != "accepted"]
    counts = Counter(_verdict(change) for pair in judged for change in pair.metrics)
    parts = [f"{counts[verdict]} {verdict}" for verdict in _VERDICTS if counts[verdict]]
    lost = Counter(pair.status for pair in pairs if pair.status != "compared")
    parts += [counted(count, f"{status} case") for status, count in lost.items()]
    lines = [
        f"{verdict.title()} in {_name(pair)}: {', '.join(own)}"
        for verdict in ("worse", "suspect")
        for pair in judged
        if (own := [_brief(change) for change in pair.metrics if _verdict(change) == verdict])
    ]
    if counts["suspect"]:
        lines.append("A suspect figure looks worse, but it takes more runs to be sure.")
    has_renamed = len({pair.subject for pair in pairs}) > 1 and {"new", "vanished"} <= lost.keys()
    if has_renamed and not counts:
        lines.append(
            "Only runs of one subject and case are paired. --name gives a renamed model its old "
            "name, and `rigscope report` puts different ones side by side."
        )
    if not objections and detectable is not None:
        lines.append(_sensitivity(detectable))
    lines += _disturbances(judged)
    outcome = f"Failed: {'; '.join(objections)}." if objections else "Passed."
    title = f"{outcome} {', '.join(parts)}." if parts else outcome
    return Section(title, lines=[*lines, *last_lines])


def _sensitivity(detectable: float) -> str:
    return (
        "The smallest slowdown that these runs could have shown in every headline figure is "
        f"about {_percent(detectable, 0).replace('+', '')}."
    )


def _disturbances(pairs: Sequence[Pair]) -> list[str]:
    lines = [
        f"Disturbed runs in {_name(pair)}: {' '.join(pair.disturbances)}"
        for pair in pairs
        if pair.disturbances
    ]
    if (more := len(lines) - _MOST_DISTURBANCES) > 0:
        lines[_MOST_DISTURBANCES:] = [f"{more} more cases had disturbed runs; --json has them."]
    return lines


def _verdict(change: Change) -> str:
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
            if s.odd or min(place, count + 1 - place) <= _ENDS_OF_A_RANKING
        ]
        lines = [
            f"{s.hostname} differs: {d.what}: {d.new}, against {d.base}"
            for s in ranking.hosts
            for d in s.differences[:4]
        ]
        if absent := ", ".join(ranking.absent[:_ENDS_OF_A_RANKING]):
            if (more := len(ranking.absent) - _ENDS_OF_A_RANKING) > 0:
                absent += f" and {more} more"
            lines.append(f"No good run on {absent}.")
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
        verdict = f"Odd ones out: {', '.join(sorted(odd))}"
    elif sizes:
        verdict = f"No host stands out. The farthest is {farthest:.0%} from the median."
    else:
        verdict = "No case has a result on two hosts, so nothing could be compared."
    lines = [f"{f.hostname} failed {f.case}".strip() + f": {f.why}" for f in failures]
    if has_passed:
        lines.append(_sensitivity(max(sizes)))
    return Section(f"{'Passed' if has_passed else 'Failed'}. {verdict}", lines=[*lines, *doubts])


def for_terminal(sections: Sequence[Section]) -> Iterator[RenderableType]:
    for place, section in enumerate(sections):
        yield Text("\n" * bool(place)) + plain(section.title, "bold")
        if section.rows:
            table = new_table(*map(plain, section.rows[0]), numbers=True)
            table.columns[-1].justify = "left"
            for column in table.columns[1:]:
                column.no_wrap = True
            for row in section.rows[1:]:
                table.add_row(*map(plain, row), style=_VERDICTS.get(row[-1]))
            yield table
        yield from (
            plain(line, "red" if line.startswith(("Worse", "Suspect")) else "dim")
            for line in section.lines
        )


def as_markdown(sections: Sequence[Section]) -> str:
    """With the conclusion first, where a reviewer looks."""
    blocks = []
    for place, section in enumerate([sections[-1], *sections[:-1]]):
        blocks.append(f"{'###' if place else '##'} {_escaped(section.title)}")
        if section.rows:
            heading, *rows = ([_escaped(cell) for cell in row] for row in section.rows)
            rows = [[*row[:-1], re.sub("^(worse|suspect)$", r"**\1**", row[-1])] for row in rows]
            rule = ["---", *["--:"] * (len(heading) - 2), "---"]
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (heading, rule, *rows)))
        if section.lines:
            blocks.append("\n".join(f"- {_escaped(line)}" for line in section.lines))
    return "\n\n".join(blocks) + "\n"


def _escaped(text: str) -> str:
    """An underscore inside a word is no markup."""
    marked = re.sub(r"[\\`*\[\]|#~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain(text).plain)
    return (
        marked.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "&#64;")
    )


def _name(pair: Pair) -> str:
    return " ".join(filter(None, (pair.kind, pair.subject, pair.case, pair.within)))


def _stat_name(stat: str) -> str:
    return "" if stat == "value" else f" {stat}"


def _percent(share: float | None, digits: int = 1) -> str:
    if share is None:
        return "-"
    return f"{share:+.{digits * (abs(share) < 1)}%}" if share < 99.99 else ">+9999%"


def _change_row(change: Change) -> tuple[str, ...]:
    digits = int((change.ci_high or 0) - (change.ci_low or 0) < 0.1)
    interval = " to ".join(_percent(end, digits) for end in (change.ci_low, change.ci_high))
    return (
        describe(change.metric).title + _stat_name(change.stat),
        *(format_metric(change.metric, value) for value in (change.base, change.new)),
        _percent(change.change),
        "-" if change.ci_low is None else interval.replace("% to", " to"),
        _verdict(change),
    )
