"""Limits that a run must stay within. A gate never passes when it has no data."""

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

# A GPU with one of these warnings needs a reset, so it counts as faulty.
_NEEDS_RESET = {"gpu_remap_pending", "gpu_repair_pending"}
_BYTES_PER_GIGABIT = 125e6
_PERCENTILE = re.compile(r"gpu_util_p(100|\d\d?(?:\.\d+)?)")
_RESULT = re.compile(rf"({'|'.join(CATALOGUE)})(?:_(p50|p90|p95|p99))?")


class Evidence(NamedTuple):
    busy_percent: float | None = None
    busy_percents: Counter[float] | None = None
    peak_mebibytes: float | None = None
    joules: float | None = None
    seconds: float | None = None
    metrics: Mapping[str, Stat] = {}
    nodes: Sequence[NodeSummary] = ()


def evidence_of(recording: Recording, seconds: float | None, *, is_whole: bool = True) -> Evidence:
    """A node or a period that was not seen may be the one that broke the limit."""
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


class _Quantity(NamedTuple):
    """What a gate limits."""

    title: str
    read: Callable[[Evidence], Sequence[float | None]]  # every value must be within the limit
    unit: str = ""
    metric: str | None = None  # a result's figures are shown as in its table


def _each_node(title: str, read: Callable[[NodeSummary], float | None]) -> _Quantity:
    return _Quantity(title, lambda evidence: list(map(read, evidence.nodes)))


def _faulty_gpus(node: NodeSummary) -> float | None:
    """Unknown unless the health checks could look at the GPUs."""
    if not (node.health and "gpu_down" in node.health.checked):
        return None
    faults = (p for p in node.problems if p.severity == "critical" or p.check in _NEEDS_RESET)
    return len({problem.gpu_index for problem in faults} - {None})


def _problems(*severities: str) -> Callable[[NodeSummary], float | None]:
    return lambda node: (
        sum(problem.severity in severities for problem in node.problems) if node.health else None
    )


def _slowest_port_gbps(node: NodeSummary) -> float:
    rates = (port.rate_bytes_per_second or 0 for port in node.ports if port.active)
    return min(rates, default=0) / _BYTES_PER_GIGABIT


# fmt: off
_HARDWARE = {
    "gpu_util_mean": _Quantity("Mean GPU utilisation", lambda e: [e.busy_percent], "%"),
    "gpu_memory_peak_mib": _Quantity("Peak GPU memory", lambda e: [e.peak_mebibytes], " MiB"),
    "gpu_energy_joules": _Quantity("GPU energy", lambda e: [e.joules], " J"),
    "duration_seconds": _Quantity("Duration", lambda e: [e.seconds], " s"),
    "gpu_count": _each_node(
        "The number of GPUs that answer", lambda n: sum(not g.error for g in cards(n.gpus))),
    "gpu_faulty_count": _each_node("The number of GPUs in need of service", _faulty_gpus),
    "health_problem_count": _each_node(
        "The number of health problems", _problems("critical", "warning")),
    "health_critical_count": _each_node(
        "The number of critical health problems", _problems("critical")),
    "gpu_nvlinks_up": _each_node(
        "The fewest NVLinks up on a GPU",
        lambda n: min((g.nvlinks_up for g in cards(n.gpus)), default=0)),
    "hca_ports_up": _each_node(
        "The number of RDMA ports up",
        lambda n: sum(p.active and not p.went_down for p in n.ports)),
    "hca_rate_gbps": _each_node("The slowest active port's Gb/s", _slowest_port_gbps),
}
# fmt: on


def _hardware_quantity(name: str) -> _Quantity | None:
    if not (match := _PERCENTILE.fullmatch(name)):
        return _HARDWARE.get(name)
    place = float(match[1])
    return _Quantity(
        f"GPU utilisation at p{match[1]}",
        lambda e: [nearest_sample(e.busy_percents, place) if e.busy_percents else None],
        "%",
    )


def _result_quantity(name: str) -> _Quantity | None:
    if not (match := _RESULT.fullmatch(name)):
        return None
    metric, stat = match[1], match[2] or "value"
    return _Quantity(
        name,
        lambda evidence: [getattr(evidence.metrics.get(metric), stat, None)],
        metric=metric,
    )


class Gate(NamedTuple):
    name: str
    limit: float
    is_minimum: bool
    quantity: _Quantity

    def miss(self, evidence: Evidence) -> str | None:
        """What went wrong, or None if the gate holds."""
        title, read, unit, metric = self.quantity
        values, gate = read(evidence), f"{self.name}={self.limit:g}"
        known = [value for value in values if value is not None]
        if not known or len(known) < len(values):
            return f"{title} was not measured, so {gate} fails."
        worst = min(known) if self.is_minimum else max(known)
        excess = self.limit - worst if self.is_minimum else worst - self.limit
        if excess <= 0:
            return None
        side = "below" if self.is_minimum else "above"
        if metric:
            got, gap = format_metric(metric, worst), format_metric(metric, excess)
        else:
            got, gap = f"{worst:.5g}{unit}", f"{excess:.3g}"
        return f"{title} was {got}, {gap} {side} {gate}."


def parse_gate(name: str, limit: Any) -> Gate:
    """Raises ValueError."""
    figure, _, side = name.rpartition("_")
    quantity = _hardware_quantity(figure) or _result_quantity(figure)
    if quantity is None or side not in {"min", "max"}:
        known = [f"{each}_{end}" for each in (*CATALOGUE, *_HARDWARE) for end in ("min", "max")]
        hint = did_you_mean(name, EXAMPLES) or did_you_mean(name, known)
        hint = hint or f" Use one such as {', '.join(EXAMPLES)}."
        raise ValueError(f"There is no gate {name!r}.{hint}")
    return Gate(name, _parse_limit(name, limit), side == "min", quantity)


def _parse_limit(name: str, limit: Any) -> float:
    try:
        number = float(_without_unit(name, limit) if isinstance(limit, str) else limit)
    except (ValueError, TypeError):
        number = math.nan
    is_percent = name.startswith("gpu_util_")
    most, wanted = math.inf, "a number from 0 up"
    if is_percent:
        most, wanted = 100, "a percentage from 0 to 100"
    elif "_ratio_" in name:
        most, wanted = 1, "a share from 0 to 1"
    if not 0 <= number <= most or math.isinf(number):
        raise ValueError(f"{name} must be {wanted}, not {limit!r}.")
    if is_percent and 0 < number < 1 and isinstance(limit, str) and "%" not in limit:
        raise ValueError(
            f"{name} is in percent. Write {100 * number:g}, or {limit}% if you mean that little."
        )
    return number


def _without_unit(name: str, text: str) -> str:
    if "_ratio_" in name:
        return as_share(text)
    return in_seconds(text) if "_seconds_" in name else text.removesuffix("%")


def gates_in(thresholds: Mapping[str, Any]) -> list[Gate]:
    """A test suite's other thresholds are ignored, and so is one that is None."""
    return [
        parse_gate(name, limit)
        for name, limit in thresholds.items()
        if limit is not None and _is_hardware_gate(str(name))
    ]


def _is_hardware_gate(name: str) -> bool:
    figure, _, side = name.rpartition("_")
    return name.lower().startswith("gpu_") or (figure in _HARDWARE and side in {"min", "max"})
