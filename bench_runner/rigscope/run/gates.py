"""Limits that a run must keep. A gate never passes for want of data."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rigscope.telemetry.overall import Recording
from rigscope.telemetry.selection import cards
from rigscope.telemetry.summary import NodeSummary
from rigscope.telemetry.tallies import nearest_sample
from rigscope_exporter.common.errors import did_you_mean
from rigscope_exporter.common.values import as_share, in_seconds
from rigscope_exporter.records.catalogue import CATALOGUE
from rigscope_exporter.records.record import Stat
from rigscope_exporter.records.units import MEBIBYTE, format_metric

# Each figure's field of Evidence, its words, and its unit.
_FIGURES = {
    "gpu_util_mean": ("busy_percent", "Mean GPU utilisation", "%"),
    "gpu_memory_peak_mib": ("peak_mebibytes", "Peak GPU memory", " MiB"),
    "gpu_energy_joules": ("joules", "GPU energy", " J"),
    "duration_seconds": ("seconds", "Duration", " s"),
}
# The state of a whole node, with its words. Every node must keep the limit.
_STATES: dict[str, tuple[str, Callable[[NodeSummary], float]]] = {
    "gpu_count": (
        "The number of GPUs that answer",
        lambda n: sum(not g.error for g in cards(n.gpus)),
    ),
    "gpu_faulty_count": (
        "The number of GPUs in need of service",
        lambda n: sum(bool(g.needs_service or g.error) for g in n.gpus),
    ),
    "gpu_nvlinks_up": (
        "The fewest NVLinks up on a GPU",
        lambda n: min((g.nvlinks_up for g in cards(n.gpus)), default=0),
    ),
    "hca_ports_up": (
        "The number of RDMA ports up",
        lambda n: sum(p.active and not p.went_down for p in n.ports),
    ),
    "hca_rate_gbps": (
        "The slowest active port's Gb/s",
        lambda n: min(
            ((p.rate_bytes_per_second or 0) / 125e6 for p in n.ports if p.active), default=0
        ),
    ),
}
_NAME = re.compile(
    rf"({'|'.join([*_FIGURES, *_STATES])}|gpu_util_p(100|\d\d?(?:\.\d+)?))_(min|max)"
)
_RESULT = re.compile(rf"({'|'.join(CATALOGUE)})(?:_(p50|p90|p95|p99))?_(?:min|max)")
EXAMPLES = (
    "gpu_util_mean_min",
    "gpu_util_p50_min",
    "gpu_memory_peak_mib_max",
    "gpu_energy_joules_max",
    "duration_seconds_max",
    "gpu_count_min",
    "output_tokens_per_second_min",
    "ttft_seconds_p99_max",
)


class Evidence(NamedTuple):
    busy_percent: float | None = None
    busy_percents: Counter[float] | None = None
    peak_mebibytes: float | None = None
    joules: float | None = None
    seconds: float | None = None
    metrics: Mapping[str, Stat] = {}
    nodes: Sequence[NodeSummary] = ()


def evidence_of(recording: Recording, seconds: float | None, *, is_whole: bool = True) -> Evidence:
    """A node or a stretch of time that was not seen may be the one that broke the limit."""
    if not is_whole:
        return Evidence(seconds=seconds)
    ratio, peak_bytes = recording.utilization_ratio, recording.peak_memory_bytes
    return Evidence(
        busy_percent=None if ratio is None else round(100 * ratio, 4),
        busy_percents=recording.busy_percents,
        peak_mebibytes=None if peak_bytes is None else peak_bytes / MEBIBYTE,
        joules=recording.energy_joules,
        seconds=seconds,
        nodes=recording.telemetry.nodes,
    )


def _shows_faults(node: NodeSummary) -> bool:
    """Not with its driver down. Of memory faults, only NVIDIA's are read."""
    return bool(node.gpus) and all(gpu.vendor == "nvidia" or gpu.error for gpu in cards(node.gpus))


class Gate(NamedTuple):
    name: str
    limit: float

    def miss(self, evidence: Evidence) -> str | None:
        """What went wrong, or None if the gate holds."""
        figure, _, side = self.name.rpartition("_")
        result = _RESULT.fullmatch(self.name)
        if figure in _FIGURES:
            field, words, unit = _FIGURES[figure]
            value = getattr(evidence, field)
        elif figure in _STATES:
            (words, of_node), unit = _STATES[figure], ""
            value = (min if side == "min" else max)(map(of_node, evidence.nodes), default=None)
            if figure == "gpu_faulty_count" and not all(map(_shows_faults, evidence.nodes)):
                value = None
        elif result:
            words, unit = figure, ""
            value = getattr(evidence.metrics.get(result[1]), result[2] or "value", None)
        else:
            percentile, counts = figure.removeprefix("gpu_util_p"), evidence.busy_percents
            words, unit = f"GPU utilisation at p{percentile}", "%"
            value = nearest_sample(counts, float(percentile)) if counts else None
        gate = f"{self.name}={self.limit:g}"
        if value is None:
            return f"{words} was not measured, so {gate} fails."
        excess = self.limit - value if side == "min" else value - self.limit
        if excess <= 0:
            return None
        way = "below" if side == "min" else "above"
        if result and figure not in _FIGURES:
            got, gap = (format_metric(result[1], amount) for amount in (value, excess))
            return f"{words} was {got}, {gap} {way} {gate}."
        return f"{words} was {value:.5g}{unit}, {excess:.3g} {way} {gate}."


def parse_gate(name: str, limit: Any) -> Gate:
    """Raises ValueError."""
    if not (_NAME.fullmatch(name) or _RESULT.fullmatch(name)):
        known = [
            *EXAMPLES,
            *(f"{metric}_{side}" for metric in (*CATALOGUE, *_STATES) for side in ("min", "max")),
        ]
        hint = (
            did_you_mean(name, EXAMPLES)
            or did_you_mean(name, known)
            or f" Use one such as {', '.join(EXAMPLES)}."
        )
        raise ValueError(f"There is no gate {name!r}.{hint}")
    try:
        number = float(_without_unit(name, limit) if isinstance(limit, str) else limit)
    except (ValueError, TypeError):
        number = math.nan
    most: Any = 100 if name.startswith("gpu_util_") else 1 if "_ratio_" in name else math.inf
    if not 0 <= number <= most or math.isinf(number):
        wanted = {100: "a percentage from 0 to 100", 1: "a share from 0 to 1"}.get(
            most, "a number from 0 up"
        )
        raise ValueError(f"{name} must be {wanted}, not {limit!r}.")
    if most == 100 and 0 < number < 1 and isinstance(limit, str) and "%" not in limit:
        raise ValueError(f"{name} is in percent. Write {100 * number:g}, or {limit}% if so little.")
    return Gate(name, number)


def _without_unit(name: str, text: str) -> str:
    if "_ratio_" in name:
        return as_share(text)
    return in_seconds(text) if "_seconds_" in name else text.removesuffix("%")


def gates_in(thresholds: Mapping[str, Any]) -> list[Gate]:
    """A test suite's other thresholds are its own business, and None is one that is not set."""
    return [
        parse_gate(name, limit)
        for name, limit in thresholds.items()
        if limit is not None
        and (str(name).lower().startswith("gpu_") or _NAME.fullmatch(str(name)))
    ]
