"""Decides which events still stand: those that no reboot, reset or clear has ended."""

from collections.abc import Iterable

from rigscope_exporter.health.base import Check, Fault, Repaired
from rigscope_exporter.health.ledger import Entry, Events, Ledger, Mark
from rigscope_exporter.health.look import Look
from rigscope_exporter.health.verdict import Problem


def not_ended(check: Check, faults: Iterable[Fault], ledger: Ledger) -> list[Fault]:
    return [f for f in faults if not ledger.events.has_ended(check.code, f.component, _mark(f))]


def end_repaired(check: Check, repairs: Iterable[Repaired], ledger: Ledger) -> None:
    for repair in repairs:
        mark = Mark(repair.sequence)
        if not ledger.events.has_ended(check.code, repair.component, mark):
            _end(ledger, f"{check.code} {repair.component}", mark)


def lasting_problems(
    check: Check, faults: list[Fault], look: Look, ledger: Ledger
) -> list[Problem]:
    """Stores the new events, and returns all of the check's events that stand."""
    for fault in faults:
        _store(ledger, Entry(check.problem(fault), _mark(fault)))
    for key, entry in list(ledger.events.standing.items()):
        if check.reset_counters and entry.problem.check == check.code:
            _follow_resets(ledger, key, entry, check.reset_counters(look, entry.problem.labels))
    return [e.problem for e in ledger.events.standing.values() if e.problem.check == check.code]


def clear(check: Check, faults: list[Fault], wall_time: float, ledger: Ledger) -> None:
    """Ends the stored events, those in `faults`, and all that a driver reported until now."""
    until = Mark(max((_mark(fault).sequence for fault in faults), default=-1), wall_time)

    def edit(events: Events) -> None:
        events.end(check.code, until)
        for fault in faults:
            if fault.count:
                events.end(f"{check.code} {fault.component}", _mark(fault))
        for key, entry in list(events.standing.items()):
            if entry.problem.check == check.code:
                events.end(key, events.standing.pop(key).newest)

    ledger.change(edit)


def _mark(fault: Fault) -> Mark:
    sequence = -1 if fault.sequence is None else fault.sequence
    return Mark(sequence, fault.wall_time or 0.0, fault.count)


def _store(ledger: Ledger, new: Entry) -> None:
    check, component = new.problem.check, new.problem.component
    key = f"{check} {component}"

    def edit(events: Events) -> None:
        if not events.has_ended(check, component, new.newest):
            entry = events.standing.setdefault(key, new)
            entry.newest = entry.newest.joined(new.newest)

    known = ledger.events.standing.get(key)
    if known is None or not known.newest.includes(new.newest):
        ledger.change(edit)


def _end(ledger: Ledger, key: str, mark: Mark) -> None:
    def edit(events: Events) -> None:
        events.end(key, mark)
        if (entry := events.standing.get(key)) and mark.includes(entry.newest):
            del events.standing[key]

    ledger.change(edit)


def _follow_resets(ledger: Ledger, key: str, entry: Entry, counters: dict[str, float]) -> None:
    def remember(events: Events) -> None:
        if key in events.standing:
            events.standing[key].reset_counters = entry.reset_counters | counters

    before = entry.reset_counters
    if any(count < before.get(name, 0) for name, count in counters.items()):
        _end(ledger, key, entry.newest)
    elif any(count > 2 * before.get(name, 0) for name, count in counters.items()):
        ledger.change(remember)  # only when a counter has doubled, to write the file seldom
