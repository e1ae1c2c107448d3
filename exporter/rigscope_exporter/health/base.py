"""What a check is, and what its judge may report."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from rigscope_exporter.health.look import Look
from rigscope_exporter.health.verdict import Problem, Severity
from rigscope_exporter.probes.readings import Labels

NODE = "node"  # the component of a fault that belongs to no single device
# An event that is not critical is reported for this long.
EVENT_SECONDS = 900


class Fault(NamedTuple):
    """One thing that is wrong. A check reports the first fault of each component."""

    component: str
    message: str
    labels: Mapping[str, str] = {}
    fix: str = ""  # replaces the check's own fix
    # An event has one of these, so that a clear can tell old events from new ones.
    sequence: int | None = None  # of its line in the kernel log
    wall_time: float | None = None
    # Of a counter that rises with each event, and restarts only with the node.
    count: int = 0  # type: ignore[assignment]


class Unchecked(NamedTuple):
    """One component that the judge could not look at. The others were checked."""

    component: str
    reason: str


class Repaired(NamedTuple):
    """The kernel log shows a successful reset, which ends the component's earlier events."""

    component: str
    sequence: int


Verdict = Fault | Unchecked | Repaired


class Check(NamedTuple):
    code: str  # the label `check`
    severity: Severity
    title: str  # names the problem: "A GPU is lost or hung"
    cause: str  # when the check fails, with its thresholds
    fix: str
    judge: Callable[[Look], Iterable[Verdict]]  # raises CannotCheckError if it cannot look at all
    alert: str  # several checks may share one
    alert_for: str = ""  # the alert's `for`, such as "5m"
    finding: str = ""  # the code of a run's finding, if that is not the check's code
    # False for a state, which ends when it is repaired. A critical event is stored, and lasts
    # until a reboot, a reset or a clear. Other events end after EVENT_SECONDS.
    is_event: bool = False
    # The judge runs when the slow readings, events or errors of these probes change (of any
    # probe, if none is named), or one of the fast metrics in `watches`. It also runs every 10 s.
    probes: tuple[str, ...] = ()
    watches: tuple[str, ...] = ()
    # For a stored event: counters of the device that only a reset makes lower.
    reset_counters: Callable[[Look, Labels], dict[str, float]] | None = None

    @property
    def is_lasting(self) -> bool:
        return self.is_event and self.severity == "critical"

    def problem(self, fault: Fault) -> Problem:
        fix = fault.fix or self.fix
        return Problem(
            self.code, self.severity, fault.component, fault.message, fix, dict(fault.labels)
        )
