"""What a rule is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from rigscope.telemetry.summary import NodeSummary
from rigscope_exporter.records.record import Stat

LEAST_SECONDS = 1.0  # a shorter look says nothing about shares of time
# Keys of `params`.
WITHHELD = "withheld"  # metric: why it has no figure
CLAIMED_ON_GPU = "claimed_on_gpu_ratio"  # what a server said, when its GPUs stayed idle


class RuleInput(NamedTuple):
    """One node during the run, and the run's results."""

    node: NodeSummary
    metrics: Mapping[str, Stat]
    repeated: tuple[str, ...] = ()  # the metrics that are means over repeats
    params: Mapping[str, Any] = {}
    advice: Mapping[str, str] = {}  # the workload's own, by the code of a finding

    def value(self, metric: str) -> float:
        """Zero where it is unknown, which suits a rule that fires on a high figure."""
        return self.metrics[metric].value if metric in self.metrics else 0.0


Observation = tuple[str, dict[str, Any]]  # the message, and its evidence


class Rule(NamedTuple):
    code: str
    severity: str
    when: str
    check: Callable[[RuleInput], Iterator[Observation]]
    can_tell: Callable[[RuleInput], object]  # false where its silence would prove nothing
    per_node: bool = True
