"""What a workload returns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rigscope.findings.base import WITHHELD
from rigscope.stats.repeats import summarise
from rigscope_exporter.records.record import Stat, Status


@dataclass
class GpuUse:
    """What a workload knows about its GPUs. Telemetry finds out the rest."""

    is_possible: bool = True  # false for work that cannot use one
    named: tuple[str, ...] = ()  # by UUID, where it knows them for certain
    opened: tuple[str, ...] = ()  # by UUID; they count if the driver does not show its processes
    visible_devices: str | None = None  # its CUDA_VISIBLE_DEVICES, if not the followed process's
    reports_cpu: bool = False  # it says that it used no GPU, which the driver may contradict


@dataclass
class Results:
    metrics: dict[str, Stat] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # metric: where its figure came from
    repeats: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    params: dict[str, Any] = field(default_factory=dict)
    gpus: GpuUse = field(default_factory=GpuUse)
    output_tokens: int = 0  # generated in the measured part, for the energy per token
    useful_tokens_per_second: float | None = None  # those that met the objective, for the cost
    node_count: int = 1  # on which the workload ran
    other_nodes: Sequence[str] = ()  # their names, where known
    status: Status = "ok"
    error: str | None = None
    exit_status: int | None = None  # of a watched command

    def add(self, figures: Mapping[str, float | Stat], source: str | None = None) -> None:
        for metric, figure in figures.items():
            self.metrics[metric] = figure if isinstance(figure, Stat) else Stat(figure)
            if source:
                self.sources[metric] = source

    def add_repeat(self, values: Mapping[str, float]) -> None:
        """One repeat of metrics that are reported as a mean, with its spread and interval."""
        for metric, value in values.items():
            self.repeats[metric].append(value)

    def summarise_repeats(self) -> None:
        means = {metric: summarise(values) for metric, values in self.repeats.items() if values}
        self.metrics = means | self.metrics

    def value(self, metric: str) -> float | None:
        return self.metrics[metric].value if metric in self.metrics else None

    def remove(self, metric: str) -> None:
        for figures in (self.metrics, self.sources, self.repeats):
            figures.pop(metric, None)

    def withhold(self, metric: str, reason: str) -> None:
        """Leaves out a figure that the run's own evidence contradicts. The reason is a sentence."""
        self.remove(metric)
        self.params.setdefault(WITHHELD, {})[metric] = reason

    def fail(self, reason: str) -> None:
        self.status, self.error = "failed", reason
