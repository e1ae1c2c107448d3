"""What a workload offers the lifecycle, and what it gets in return."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

from rigscope.findings.base import WITHHELD
from rigscope.run.settings import S
from rigscope.telemetry.session import Session
from rigscope_exporter.records.record import Stat, Status

# Works for at least the seconds given. It returns the work done and the seconds taken.
Kernel = Callable[[float], tuple[float, float]]


class RunFailedError(Exception):
    """A run cannot give a result. The message is its reason; other runs go on."""


class Job(NamedTuple, Generic[S]):
    """One run to make."""

    subject: str
    settings: S
    remote_host: str | None = None  # the machine measured, when it is not this one
    variant: str | None = None  # unless the user names one


@dataclass
class Measurement:
    """Filled in as a workload goes, so that what it has measured outlives a failure or Ctrl-C."""

    keep_samples: Callable[[Sequence[dict[str, Any]]], None]  # appends to the run folder
    progress: Callable[[int, int, str], None]  # steps done, steps in all, current step
    telemetry: Session  # tell it the workload's processes, and when the warm-up is over
    owns_stdout: bool = True  # false under --json
    uses_gpus: bool = True
    gpus: tuple[str, ...] = ()  # its own, by UUID, where it knows them
    visible_devices: str | None = None  # its CUDA_VISIBLE_DEVICES, if not the followed process's
    opened_gpus: tuple[str, ...] = ()  # by UUID; they count if the driver does not show its PIDs
    reports_cpu: bool = False  # it says that it used no GPU, which the driver may contradict
    output_tokens: int = 0  # generated in the measured part
    repeated: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    figures: dict[str, float] = field(default_factory=dict)
    distributions: dict[str, Stat] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    node_count: int = 1  # on which the workload runs
    other_nodes: Sequence[str] = ()  # their names, where known
    # Figures that need the mean power of the measured part, in watts.
    from_power: Callable[[float | None], dict[str, Stat]] = lambda _: {}
    status: Status = "ok"
    error: str | None = None

    def fail(self, reason: str) -> None:
        self.status, self.error = "failed", reason

    def withhold(self, metric: str, reason: str) -> None:
        """Leaves out a figure that the run's own evidence contradicts. The reason is a sentence."""
        self.repeated.pop(metric, None)
        self.params.setdefault(WITHHELD, {})[metric] = reason

    def observe(self, values: dict[str, float]) -> None:
        """One repeat of metrics that are summarised with their spread and interval."""
        for metric, value in values.items():
            self.repeated[metric].append(value)


@dataclass(frozen=True)
class Workload(Generic[S]):
    kind: str
    settings: type[S]
    # Turns what was asked for into jobs. Its second argument tells the user something.
    plan: Callable[[Sequence[S], Callable[[str], None]], list[Job[S]]]
    measure: Callable[[S, Measurement], None]
    # Raises UsageError for settings that cannot be right, and asks no server.
    check: Callable[[S], object] = lambda _: None
    shares_terminal: bool = False  # it prints too: no progress bar, and results on standard error
