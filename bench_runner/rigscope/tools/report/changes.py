"""Finds the two sides of a report, and says what `compare` makes of them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rigscope.tools.compare import view
from rigscope.tools.compare.change import Change
from rigscope.tools.compare.gate import detectable_slowdown, objections
from rigscope.tools.compare.history import against_history
from rigscope.tools.compare.pairs import Pair
from rigscope.tools.compare.searches import as_compared
from rigscope.tools.compare.sides import DEFAULT_THRESHOLD, compare_sides
from rigscope.tools.compare.verdicts import judge
from rigscope.tools.report.answer import Answer
from rigscope.tools.report.naming import field_of, names_of, phrase_of, setup_of, short_names
from rigscope.workloads.headlines import headlines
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


class _CaseChange(NamedTuple):
    order: tuple[bool, int, float]
    case: str
    change: Change


def find_changes(
    records: Sequence[Record], pool: Sequence[Record], named: Sides | None
) -> Changes | None:
    """Of the named sides, or else of the only two set-ups, or of the latest runs.

    Two models or two hosts are expected to differ, so a change in their history matters more.
    """
    if named and (changes := _of_sides(named)):
        return changes
    sides = _two_setups(records)
    changes = sides and _of_sides(sides)
    if sides and len({(r.subject, r.hostname) for r in (*sides.base, *sides.new)}) == 1:
        return changes
    return _of_history(records, pool) or changes


def _of_sides(sides: Sides) -> Changes | None:
    pairs = compare_sides(sides.base, sides.new, across_subjects=sides.across_subjects)
    if not any(pair.base_runs and (pair.new_runs or pair.status == "failed") for pair in pairs):
        return None
    base_name, new_name = sides.names or _names(sides)
    return Changes(base_name, new_name, pairs)


def _of_history(records: Sequence[Record], pool: Sequence[Record]) -> Changes | None:
    """Unlike two sides, a history is mentioned only if it shows a change."""
    pairs = against_history(records, pool, (), DEFAULT_THRESHOLD, each_case=True)
    judge([change for pair in pairs for change in pair.metrics], DEFAULT_THRESHOLD)
    pairs = [pair for pair in pairs if pair.status == "compared"]
    if any(change.verdict in {"worse", "better"} for pair in pairs for change in pair.metrics):
        return Changes("the earlier runs", "the latest run", pairs)
    return None


def _two_setups(records: Sequence[Record]) -> Sides | None:
    """The set-up that ran first is the base. Runs that have no counterpart are ignored."""
    cases: dict[tuple[str, ...], dict[tuple[str, ...], list[Record]]] = defaultdict(dict)
    for record in records:
        own_case = cases[*field_of(record), as_compared(record).case]
        own_case.setdefault(setup_of(record), []).append(record)
    setups: dict[tuple[str, ...], list[Record]] = defaultdict(list)
    for own_case in cases.values():
        if len(own_case) > 1:
            for setup, runs in own_case.items():
                setups[setup] += runs
    if len(setups) != 2:
        return None
    base, new = sorted(setups.values(), key=lambda runs: min(r.started_at for r in runs))
    return Sides(base, new, across_subjects=True)


def _names(sides: Sides) -> list[str]:
    names = short_names([setup_of(sides.base[-1]), setup_of(sides.new[-1])])
    return names if names[0] != names[1] else ["the first set of runs", "the second set"]


def change_answer(changes: Changes, records: Sequence[Record]) -> Answer:
    pairs = changes.pairs
    largest, reasons = _largest_changes(pairs, records), objections(pairs)
    title, shown, tone = _verdict(changes, largest, reasons)
    shown = shown[:_MOST_LINES]
    if largest and all(own.change.metric != largest[0].change.metric for own in shown):
        shown = [*shown[: _MOST_LINES - 1], largest[0]]  # the main figure is always there
    notes = [f"The verdict of rigscope compare: {view.conclusion(pairs, reasons, None, ()).title}"]
    if tone in {"info", "warning"}:
        if any(view.verdict_of(own.change) in {"suspect", "inconclusive"} for own in shown):
            notes.append("More runs are needed to be sure.")
        if size := detectable_slowdown(pairs, DEFAULT_THRESHOLD):
            notes.append(view.sensitivity(size))
    if disturbed := sum(bool(pair.disturbances) for pair in pairs):
        notes.append(f"Runs were disturbed in {counted(disturbed, 'case')}: see Changes, below.")
    return Answer("Change", title, list(map(_sentence, shown)), " ".join(notes), tone)


def _verdict(
    changes: Changes, largest: Sequence[_CaseChange], reasons: Sequence[str]
) -> tuple[str, list[_CaseChange], str]:
    """The title, the changes that support it, and the tone."""
    base, new, pairs = changes
    worse, better, suspect, unclear, same = (
        [own for own in largest if view.verdict_of(own.change) == verdict]
        for verdict in ("worse", "better", "suspect", "inconclusive", "same")
    )
    # A doubt about a minor figure, such as the load time, is not the answer.
    minor = [own for own in suspect if not own.change.is_headline]
    suspect, unclear = ([o for o in found if o.change.is_headline] for found in (suspect, unclear))
    if worse and better:
        title = f"{new} is worse than {base} in {_brief(worse)}, and better in {_brief(better)}"
        shown = [*worse[: _MOST_LINES - 1], better[0]]
    elif worse:
        title, shown = f"{new} is worse than {base}: {_brief(worse)}", worse
    elif suspect and not any(pair.status in {"failed", "vanished"} for pair in pairs):
        title, shown = f"{new} may be worse than {base}: {_brief(suspect)}", suspect
    elif reasons:
        title, shown = f"{new} fails against {base}: {reasons[0]}", suspect + minor
    elif better:
        title, shown = f"{new} is better than {base}: {_brief(better)}", better[:2] + minor
    elif unclear:
        title, shown = f"These runs cannot tell {new} from {base}", unclear[:2] + minor
    else:
        title = f"{new} is within {DEFAULT_THRESHOLD:.0%} of {base} in the headline figures"
        shown = same[:2] + minor
    tone = "error" if reasons else "warning" if suspect else "good" if better else "info"
    return re.sub("^the ", "The ", title), shown, tone


def _largest_changes(pairs: Sequence[Pair], records: Sequence[Record]) -> list[_CaseChange]:
    """For each metric and verdict, the case that changed most. The main metric comes first."""
    by_id = {record.run_id: as_compared(record) for record in records}
    compared = [pair for pair in pairs if pair.metrics]
    latest = [by_id[pair.new_runs[-1]] for pair in compared]
    names = names_of(latest) if len(latest) > 1 else [""]
    found = []
    for pair, record, name in zip(compared, latest, names, strict=False):
        places = {metric: place for place, metric in enumerate(headlines(record))}
        for change in pair.metrics:
            place = places.get(change.metric, len(places))
            order = (not change.is_headline, place, -abs(change.change or 0))
            found.append(_CaseChange(order, name, change))
    largest: dict[tuple[str, str], _CaseChange] = {}
    for own in sorted(found, key=lambda own: own.order):
        largest.setdefault((own.change.metric, view.verdict_of(own.change)), own)
    return list(largest.values())


def _brief(found: Sequence[_CaseChange]) -> str:
    change = found[0].change
    name = phrase_of(change.metric, change.stat)
    return name if change.change is None else f"{name} ({change.change:+.0%})"


def _sentence(own: _CaseChange) -> str:
    change = own.change
    *_, amount, interval, _ = view.change_row(change)
    name = phrase_of(change.metric, change.stat)
    ends = " to ".join(format_metric(change.metric, end) for end in (change.base, change.new))
    text = f"The {name} went from {ends}" + (f" at {own.case}" if own.case else "")
    if change.ci_low is not None and change.new:
        return f"{text}: {amount} (95% interval: {interval})."
    return f"{text}." if change.change is None else f"{text}: {amount}."
