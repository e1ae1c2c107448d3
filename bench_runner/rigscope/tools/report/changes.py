"""Finds the two sides of a report, and says what `compare` makes of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rigscope.tools.compare import view
from rigscope.tools.compare.change import Change
from rigscope.tools.compare.gate import detectable_slowdown, objections
from rigscope.tools.compare.history import against_history
from rigscope.tools.compare.pairs import Pair
from rigscope.tools.compare.sides import DEFAULT_THRESHOLD, compare_sides
from rigscope.tools.compare.verdicts import judge
from rigscope.tools.report.answer import Answer
from rigscope.tools.report.naming import names_of, setup_of, short_names
from rigscope.workloads.headlines import headlines
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted, format_metric

_MOST_LINES = 3


class Sides(NamedTuple):
    """The two sources that the user named."""

    base: Sequence[Record]
    new: Sequence[Record]
    names: Sequence[str] = ()  # none for an anonymous page
    across_subjects: bool = False


class Changes(NamedTuple):
    base_name: str
    new_name: str
    pairs: list[Pair]


def find_changes(
    records: Sequence[Record], pool: Sequence[Record], named: Sides | None
) -> Changes | None:
    """Of the named sides, or else of the only two set-ups, or else of the latest runs."""
    for sides in filter(None, (named, _two_setups(records))):
        pairs = compare_sides(sides.base, sides.new, across_subjects=sides.across_subjects)
        if any(pair.base_runs and (pair.new_runs or pair.status == "failed") for pair in pairs):
            base_name, new_name = sides.names or _names(sides)
            return Changes(base_name, new_name, pairs)
    pairs = against_history(records, pool, (), DEFAULT_THRESHOLD, each_case=False)
    judge([change for pair in pairs for change in pair.metrics], DEFAULT_THRESHOLD)
    pairs = [pair for pair in pairs if pair.status == "compared"]
    if any(change.verdict in {"worse", "better"} for pair in pairs for change in pair.metrics):
        return Changes("the earlier runs", "The latest run", pairs)
    return None


def _two_setups(records: Sequence[Record]) -> Sides | None:
    """The set-up that ran first is the base. Runs that have no counterpart are ignored."""
    cases: dict[tuple[str, str], dict[tuple[str, ...], list[Record]]] = defaultdict(dict)
    for record in records:
        cases[record.kind, record.case].setdefault(setup_of(record), []).append(record)
    setups = defaultdict(list)
    for own in cases.values():
        for setup, runs in own.items() if len(own) > 1 else ():
            setups[setup] += runs
    if len(setups) != 2:
        return None
    base, new = sorted(setups.values(), key=lambda runs: min(r.started_at for r in runs))
    return Sides(base, new, across_subjects=True)


def _names(sides: Sides) -> list[str]:
    names = short_names([setup_of(sides.base[-1]), setup_of(sides.new[-1])])
    return names if names[0] != names[1] else ["the first set of runs", "The second set"]


def change_answer(changes: Changes, records: Sequence[Record]) -> Answer:
    pairs, (base, new, _) = changes.pairs, changes
    found = sorted(_named_changes(pairs, records), key=lambda own: own[:3])
    by_verdict = defaultdict(list)
    for *_, case, change in found:
        by_verdict[view.verdict_of(change)].append(_sentence(change, case))
    worse, better, suspect = (by_verdict[name] for name in ("worse", "better", "suspect"))
    reasons = objections(pairs)
    if worse:
        state = "better in some ways than" if better else "worse than"
        title = f"{new} is {state} {base}" + (", and worse in others" if better else "")
        lines = [*worse[: _MOST_LINES - len(better[:1])], *better[:1]]
    elif reasons:
        title, lines = f"{new} fails against {base}: {reasons[0]}", suspect
    elif suspect:
        title, lines = f"{new} looks worse than {base}, but more runs are needed", suspect
    elif better:
        title, lines = f"{new} is better than {base}", better
    elif any(c.is_headline and c.verdict == "inconclusive" for *_, c in found):
        title, lines = f"These runs cannot tell {new} from {base}", by_verdict["inconclusive"]
    else:
        title, lines = f"{new} is within {DEFAULT_THRESHOLD:.0%} of {base}", by_verdict["same"]
    notes = [f"rigscope compare: {view.conclusion(pairs, reasons, None, ()).title}"]
    if not (reasons or better) and (size := detectable_slowdown(pairs, DEFAULT_THRESHOLD)):
        notes.append(view.sensitivity(size))
    if disturbed := sum(bool(pair.disturbances) for pair in pairs):
        notes.append(f"Runs were disturbed in {counted(disturbed, 'case')}, as listed below.")
    tone = "error" if reasons else "warning" if suspect else "good" if better else "info"
    return Answer("Change", title, lines[:_MOST_LINES], " ".join(notes), tone)


def _named_changes(
    pairs: Sequence[Pair], records: Sequence[Record]
) -> Iterator[tuple[int, int, float, str, Change]]:
    """Sorting puts the main figure first, and of its cases the one that changed most."""
    by_id = {record.run_id: record for record in records}
    compared = [(pair, by_id[pair.new_runs[-1]]) for pair in pairs if pair.metrics]
    names = names_of([record for _, record in compared]) if len(compared) > 1 else [""]
    leaders = {}
    for (pair, record), name in zip(compared, names, strict=False):
        order = headlines(record)
        for change in pair.metrics:
            place = order.index(change.metric) if change.metric in order else len(order)
            key, size = (change.metric, view.verdict_of(change)), abs(change.change or 0)
            own = (int(not change.is_headline), place, -size, name, change)
            leaders[key] = min(own, leaders.get(key, own), key=lambda item: item[:3])
    yield from leaders.values()


def _sentence(change: Change, case: str) -> str:
    about, _, _, amount, interval, _ = view.change_row(change)
    if describe(change.metric).unit == "tokens/s":
        about += " speed"
    ends = " to ".join(format_metric(change.metric, end) for end in (change.base, change.new))
    text = about if change.change is None else f"{about} {amount}"
    where = f" at {case}" if case else ""
    margin = "" if change.ci_low is None else f" (95% interval: {interval})"
    return f"{text}{where}: from {ends}{margin}."
