"""The exporter's limits on a reading, for recordings and for other nodes' readings."""

from rigscope_exporter.probes.ranges import RANGES, Range
from rigscope_exporter.records.units import MEBIBYTE

# Each stored field's metric, and how many of the metric's units make one of the field's.
_METRICS = {
    "gpu_util_pct": ("gpu_utilization_ratio", 0.01),
    "memory_used_mib": ("gpu_memory_used_bytes", MEBIBYTE),
    "memory_total_mib": ("gpu_memory_total_bytes", MEBIBYTE),
    "power_w": ("gpu_power_watts", 1),
    "power_limit_w": ("gpu_power_limit_watts", 1),
    "energy_j": ("gpu_energy_joules_total", 1),
    "temperature_c": ("gpu_temperature_celsius", 1),
    "sm_clock_mhz": ("gpu_clock_hertz", 1e6),
    "max_sm_clock_mhz": ("gpu_clock_max_hertz", 1e6),
    "pcie_gen": ("gpu_pcie_generation", 1),
    "pcie_max_gen": ("gpu_pcie_max_generation", 1),
    "pcie_width": ("gpu_pcie_width", 1),
    "pcie_max_width": ("gpu_pcie_max_width", 1),
    "ecc_uncorrected": ("gpu_ecc_errors_total", 1),
}
GPU_RANGES: dict[str, Range] = {
    field: (RANGES[metric][0] / unit, RANGES[metric][1] / unit)
    for field, (metric, unit) in _METRICS.items()
}
PROCESS_RANGES = {
    "memory_mib": GPU_RANGES["memory_used_mib"],
    "util_pct": GPU_RANGES["gpu_util_pct"],
}


def drop_impossible(line: object, ranges: dict[str, Range]) -> None:
    for field, (least, most) in ranges.items():
        value = getattr(line, field)
        if value is not None and not least <= value <= most:
            setattr(line, field, None)
