"""Applies the checks to one snapshot after another."""

import logging
import time
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.health import events
from rigscope_exporter.health.base import Check, Fault, Repaired, Unchecked
from rigscope_exporter.health.ledger import Ledger
from rigscope_exporter.health.look import CannotCheckError, Look, Moment
from rigscope_exporter.health.table import CHECKS
from rigscope_exporter.health.verdict import Health, NotChecked, Problem, status_of
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.readings import Report, Snapshot
from rigscope_exporter.probes.sysfs import first_match, read_text

_SLOW_PARTS = attrgetter("labels", "error", "slow_samples", "events", "log_events")

log = logging.getLogger(__name__)


class _Outcome(NamedTuple):
    problems: list[Problem]
    not_checked: list[NotChecked]
    events: list[Fault]  # as the judge reported them, with those that have ended


class Monitor:
    """Not thread-safe. `update` is cheap while nothing changes, so call it for every snapshot."""

    def __init__(
        self,
        settings: ProbeSettings,
        checks: Sequence[Check] = CHECKS,
        clock: Callable[[], float] = time.monotonic,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings, self._checks = settings, checks
        self._clock, self._wall_clock = clock, wall_clock
        self._look, self._ledger = Look(settings), Ledger(settings)
        self._watched = {metric for check in checks for metric in check.watches}
        self._signatures: dict[str, tuple[object, object]] = {}
        self._outcomes: dict[str, _Outcome] = {}
        self._judged_at: dict[str, float] = {}
        self._health = Health("ok", [])

    def update(self, snapshot: Snapshot) -> Health:
        """Returns the same object for as long as the verdicts stay the same."""
        now = self._clock()
        due = self._due_checks(snapshot, now)
        if due:
            uptime = _uptime_seconds(self._settings)
            self._look.advance(snapshot, Moment(now, self._wall_clock(), uptime))
            self._ledger.follow_boot(uptime)
        if self._ledger.reload():
            due = [check for check in self._checks if check.is_event or check in due]
        outcomes = {check.code: self._judge(check) for check in due}
        self._look.forget_indexes()
        self._judged_at |= dict.fromkeys(outcomes, now)
        if any(outcome != self._outcomes.get(code) for code, outcome in outcomes.items()):
            self._outcomes |= outcomes
            if (health := self._summary()) != self._health:
                self._health = health
        return self._health

    def recheck(self, snapshot: Snapshot) -> Health:
        """Like `update`, but runs every check. Use it for the last snapshot."""
        self._judged_at.clear()
        return self.update(snapshot)

    def clear(self, code: str) -> list[Problem]:
        """Ends a check's events, as of the last `update`, and returns the problems that ended."""
        check = event_check(code, self._checks)
        outcome = self._outcomes.get(check.code, _Outcome([], [], []))
        events.clear(check, outcome.events, self._wall_clock(), self._ledger)
        self._judged_at.clear()
        if error := self._ledger.error:
            raise UsageError(
                f"Cannot store the change in {self._settings.health_dir}: {error.strerror}. "
                "Run this as a user who may write there, or set --health.path."
            )
        return outcome.problems

    def _due_checks(self, snapshot: Snapshot, now: float) -> list[Check]:
        before = self._signatures
        self._signatures = {name: self._signature(report) for name, report in snapshot.items()}
        # A little over one period, so that new slow readings come first and save this look.
        oldest = now - 1.2 * self._settings.slow_seconds
        if before == self._signatures and min(self._judged_at.values(), default=oldest) > oldest:
            return []
        slow, fast = set(before.keys() ^ snapshot.keys()), set()
        for name in before.keys() & snapshot.keys():
            if before[name][0] != self._signatures[name][0]:
                slow.add(name)
            elif before[name][1] != self._signatures[name][1]:
                fast.add(name)
        return [
            check
            for check in self._checks
            if self._judged_at.get(check.code, oldest) <= oldest
            or (slow and _concerns(check, slow))
            or (fast and check.watches and _concerns(check, fast))
        ]

    def _signature(self, report: Report) -> tuple[object, object]:
        devices, watched = report.devices, self._watched
        slow = list(map(_SLOW_PARTS, devices))
        fast = [sample for d in devices for sample in d.samples if sample.metric in watched]
        return (report.reason, slow), fast

    def _judge(self, check: Check) -> _Outcome:
        verdicts, not_checked = [], []
        try:
            for verdict in check.judge(self._look):
                if isinstance(verdict, Unchecked):
                    not_checked.append(NotChecked(check.code, verdict.reason, verdict.component))
                else:
                    verdicts.append(verdict)
        except CannotCheckError as error:
            not_checked = [NotChecked(check.code, str(error), is_absent=error.is_absent)]
        except Exception as error:  # a broken check must not stop the others
            log.debug("check %s failed", check.code, exc_info=True)
            not_checked = [NotChecked(check.code, f"The check failed: {error!r}")]
        faults = [verdict for verdict in verdicts if isinstance(verdict, Fault)]
        if not check.is_event:
            return _Outcome(_first_of_each(check, faults), not_checked, [])
        repairs = (verdict for verdict in verdicts if isinstance(verdict, Repaired))
        events.end_repaired(check, repairs, self._ledger)
        standing = events.not_ended(check, faults, self._ledger)
        if check.is_lasting:
            problems = events.lasting_problems(check, standing, self._look, self._ledger)
            return _Outcome(problems, not_checked, faults)
        return _Outcome(_first_of_each(check, standing), not_checked, faults)

    def _summary(self) -> Health:
        outcomes = {check.code: self._outcomes[check.code] for check in self._checks}
        found = [problem for outcome in outcomes.values() for problem in outcome.problems]
        problems = [p for level in ("critical", "warning") for p in found if p.severity == level]
        return Health(
            status=status_of(problems),
            problems=problems,
            notices=[problem for problem in found if problem.severity == "info"],
            passed=[
                code
                for code, outcome in outcomes.items()
                if not outcome.problems and all(part.component for part in outcome.not_checked)
            ],
            not_checked=[part for outcome in outcomes.values() for part in outcome.not_checked],
            hostname=self._settings.hostname,
        )


def event_check(code: str, checks: Sequence[Check] = CHECKS) -> Check:
    """The check that a user wants to clear."""
    by_code = {check.code: check for check in checks}
    check = by_code.get(code.strip().lower().replace("-", "_"))
    if check is None:
        names = ", ".join(check.code for check in checks if check.is_event)
        hint = did_you_mean(code.lower(), by_code) or f" These checks can be cleared: {names}."
        raise UsageError(f"There is no check named {code[:100]!r}.{hint}")
    if not check.is_event:
        raise UsageError(
            f"{check.code} cannot be cleared, because it reports the node's present state. "
            f"It ends when the fault is repaired. {check.fix}"
        )
    return check


def _concerns(check: Check, probes: set[str]) -> bool:
    return not check.probes or not probes.isdisjoint(check.probes)


def _first_of_each(check: Check, faults: list[Fault]) -> list[Problem]:
    first: dict[str, Fault] = {}
    for fault in faults:
        first.setdefault(fault.component, fault)
    return list(map(check.problem, first.values()))


def _uptime_seconds(settings: ProbeSettings) -> float | None:
    seconds = first_match(r"^(\d+\.?\d*)", read_text(f"{settings.procfs}/uptime") or "")
    return float(seconds) if seconds else None
