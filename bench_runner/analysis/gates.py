"""Limits that a run must keep. A gate never passes for want of data."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from bench_runner.telemetry.overall import Recording
from bench_runner.telemetry.tallies import nearest_sample
from exporter.errors import did_you_mean
from exporter.results.catalogue import CATALOGUE
from exporter.results.record import Stat

# Each figure's field of Evidence, its words, and its unit.
_FIGURES = {
    "gpu_util_mean": ("busy_percent", "Mean GPU utilisation", "%"),
    "gpu_memory_peak_mib": ("peak_mebibytes", "Peak GPU memory", " MiB"),
    "gpu_energy_joules": ("joules", "GPU energy", " J"),
    "duration_seconds": ("seconds", "Duration", " s"),
}
_NAME = re.compile(rf"({'|'.join(_FIGURES)}|gpu_util_p(100|\d\d?(?:\.\d+)?))_(min|max)")
_RESULT = re.compile(rf"({'|'.join(CATALOGUE)})(?:_(p50|p90|p95|p99))?_(?:min|max)")
EXAMPLES = (
    "gpu_util_mean_min",
    "gpu_util_p50_min",
    "gpu_memory_peak_mib_max",
    "gpu_energy_joules_max",
    "duration_seconds_max",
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


def evidence_of(recording: Recording, seconds: float | None) -> Evidence:
    ratio, peak_bytes = recording.utilization_ratio, recording.peak_memory_bytes
    return Evidence(
        busy_percent=None if ratio is None else round(100 * ratio, 4),
        busy_percents=recording.busy_percents,
        peak_mebibytes=None if peak_bytes is None else peak_bytes / 2**20,
        joules=recording.energy_joules,
        seconds=seconds,
    )


class Gate(NamedTuple):
    name: str
    limit: float

    def miss(self, evidence: Evidence) -> str | None:
        """What went wrong, or None if the gate holds."""
        figure, _, side = self.name.rpartition("_")
        if figure in _FIGURES:
            field, words, unit = _FIGURES[figure]
            value = getattr(evidence, field)
        elif result := _RESULT.fullmatch(self.name):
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
        return f"{words} was {value:.5g}{unit}, {excess:.3g} {way} {gate}."


def parse_gate(name: str, limit: Any) -> Gate:
    """Raises ValueError."""
    if not (_NAME.fullmatch(name) or _RESULT.fullmatch(name)):
        known = [
            *EXAMPLES,
            *(f"{metric}_{side}" for metric in CATALOGUE for side in ("min", "max")),
        ]
        hint = (
            did_you_mean(name, EXAMPLES)
            or did_you_mean(name, known)
            or f" Use one such as {', '.join(EXAMPLES)}."
        )
        raise ValueError(f"There is no gate {name!r}.{hint}")
    try:
        number = float(limit.removesuffix("%") if isinstance(limit, str) else limit)
    except (ValueError, TypeError):
        number = math.nan
    most: Any = 100 if name.startswith("gpu_util_") else 1 if "_ratio_" in name else math.inf
    if not 0 <= number <= most or math.isinf(number):
        wanted = {100: "a percentage from 0 to 100", 1: "a share from 0 to 1"}.get(
            most, "a number from 0 up"
        )
        raise ValueError(f"{name} must be {wanted}, not {limit!r}.")
    return Gate(name, number)


def gates_in(thresholds: Mapping[str, Any]) -> list[Gate]:
    """A test suite's other thresholds are its own business, and None is one that is not set."""
    return [
        parse_gate(name, limit)
        for name, limit in thresholds.items()
        if limit is not None and (str(name).startswith("gpu_") or _NAME.fullmatch(str(name)))
    ]
