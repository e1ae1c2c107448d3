"""The possible range of each reading. Drivers can return garbage, or "unknown" as a huge number."""

import sys
from collections.abc import Iterable, Mapping

from rigscope_exporter.probes.gpu.metrics import GPU_METRICS
from rigscope_exporter.probes.readings import Metric, Sample

Range = tuple[float, float]  # the lowest and the highest possible value

MOST_GPU_WATTS = 5000

_ANY: Range = (0, sys.float_info.max)
_MOST_GPU_BYTES = 2**43
# By the end of a GPU metric's name; the longest match counts. Each limit is well above any real
# device, and below the all-ones values of 8, 16, 32 or 64 bits that mean "unknown".
_BY_ENDING: dict[str, Range] = {
    "fan_speed_ratio": (0, 2),
    "_ratio": (0, 1),
    "_watts": (0, MOST_GPU_WATTS),
    "_celsius": (-60, 150),
    "_hertz": (0, 30e9),
    "_total_bytes": (1, _MOST_GPU_BYTES),
    "memory_bus_bytes": (1, 2**16),
    "_bytes": (0, _MOST_GPU_BYTES),
    "_bytes_per_second": (0, 2e12),
    "_generation": (1, 15),
    "_width": (1, 32),
    "_joules_total": (0, 1e13),
    "_seconds_total": (0, 5e9),
    "_total": (0, 2**62),
    "remapped_rows": (0, 2**16 - 2),
    "numa_node": (0, 2**16 - 2),
    "performance_state": (0, 15),
    "recovery_action": (0, 254),
}


def _range_by_ending(name: str) -> Range:
    endings = [ending for ending in _BY_ENDING if name.endswith(ending)]
    return _BY_ENDING[max(endings, key=len)] if endings else _ANY


RANGES: dict[str, Range] = {metric.name: _range_by_ending(metric.name) for metric in GPU_METRICS}
# A part cannot be larger than its whole.
_WHOLES = {
    "gpu_memory_used_bytes": "gpu_memory_total_bytes",
    "gpu_mig_memory_used_bytes": "gpu_mig_memory_total_bytes",
    "host_memory_available_bytes": "host_memory_total_bytes",
    "host_swap_used_bytes": "host_swap_total_bytes",
}


def if_possible(metric: str, value: float | None) -> float | None:
    least, most = RANGES[metric]
    return value if value is not None and least <= value <= most else None


def ranges_of(metrics: Iterable[Metric]) -> dict[str, Range]:
    """The ranges for one probe. A metric that has none may be any number from zero up."""
    return RANGES | {metric.name: metric.possible for metric in metrics if metric.possible}


def possible_samples(
    samples: Iterable[Sample], ranges: Mapping[str, Range] = RANGES
) -> list[Sample]:
    """One device's samples, without those that cannot be true."""
    kept, parts = [], []
    for sample in samples:
        least, most = ranges.get(sample.metric, _ANY)
        if least <= sample.value <= most:
            kept.append(sample)
            if sample.metric in _WHOLES:
                parts.append(sample)
    for part in parts:
        whole = _WHOLES[part.metric]
        for sample in kept:
            if sample.metric == whole and sample.labels == part.labels:
                if part.value > sample.value:
                    kept.remove(part)
                break
    return kept
