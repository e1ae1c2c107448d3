"""Temperatures, clocks and throttle reasons."""

import functools
from collections.abc import Iterator
from typing import Any

import pynvml

from rigscope_exporter.probes.gpu.nvidia.calls import (
    field_values,
    first_of,
    memory_info,
    optional,
    scaled,
)
from rigscope_exporter.probes.readings import Sample, known

_CLOCKS = (
    (pynvml.NVML_CLOCK_GRAPHICS, {"clock": "graphics"}),
    (pynvml.NVML_CLOCK_SM, {"clock": "sm"}),
    (pynvml.NVML_CLOCK_MEM, {"clock": "memory"}),
)
# 0x1, "idle", is what every healthy GPU at rest reports.
_THROTTLE_BITS = {
    "application_clocks": 0x2,
    "sw_power_cap": 0x4,
    "hw_slowdown": 0x8,
    "sync_boost": 0x10,
    "sw_thermal": 0x20,
    "hw_thermal": 0x40,
    "power_brake": 0x80,
    "display_clocks": 0x100,
}
_VIOLATIONS = {
    "sw_power_cap": pynvml.NVML_PERF_POLICY_POWER,
    "thermal": pynvml.NVML_PERF_POLICY_THERMAL,
    "sync_boost": pynvml.NVML_PERF_POLICY_SYNC_BOOST,
}
# The second of each pair is for older drivers.
_TEMPERATURE = (pynvml.nvmlDeviceGetTemperatureV, pynvml.nvmlDeviceGetTemperature)
_REASONS = (
    pynvml.nvmlDeviceGetCurrentClocksEventReasons,
    pynvml.nvmlDeviceGetCurrentClocksThrottleReasons,
)


def read_sensors(handle: Any) -> Iterator[Sample]:
    if (celsius := first_of(_TEMPERATURE, handle, pynvml.NVML_TEMPERATURE_GPU)) is not None:
        yield Sample("gpu_temperature_celsius", celsius)
    yield from _clocks("gpu_clock_hertz", pynvml.nvmlDeviceGetClockInfo, handle)
    if (bits := first_of(_REASONS, handle)) is not None:
        yield from _throttle_samples(bits)


def read_limits(handle: Any) -> Iterator[Sample]:
    """The limits, and the sensors that matter less from one second to the next."""
    (memory_celsius,) = field_values(handle, [pynvml.NVML_FI_DEV_MEMORY_TEMP])
    state = optional(pynvml.nvmlDeviceGetPerformanceState, handle)
    slowdown = pynvml.NVML_TEMPERATURE_THRESHOLD_SLOWDOWN
    slowdown_celsius = optional(pynvml.nvmlDeviceGetTemperatureThreshold, handle, slowdown)
    limit_milliwatts = optional(pynvml.nvmlDeviceGetEnforcedPowerLimit, handle)
    default_milliwatts = optional(pynvml.nvmlDeviceGetPowerManagementDefaultLimit, handle)
    allowed = optional(pynvml.nvmlDeviceGetPowerManagementLimitConstraints, handle) or (None, None)
    bus_bits = optional(pynvml.nvmlDeviceGetMemoryBusWidth, handle)
    yield from known(
        [
            ("gpu_memory_temperature_celsius", memory_celsius or None),  # 0 is "no sensor"
            ("gpu_slowdown_temperature_celsius", slowdown_celsius),
            ("gpu_power_limit_watts", scaled(limit_milliwatts, 1000)),
            ("gpu_power_default_limit_watts", scaled(default_milliwatts, 1000)),
            ("gpu_power_max_limit_watts", scaled(allowed[1], 1000)),
            ("gpu_fan_speed_ratio", scaled(optional(pynvml.nvmlDeviceGetFanSpeed, handle), 100)),
            ("gpu_memory_reserved_bytes", getattr(memory_info(handle), "reserved", None)),
            ("gpu_memory_bus_bytes", scaled(bus_bits or None, 8)),
            ("gpu_performance_state", None if state == pynvml.NVML_PSTATE_UNKNOWN else state),
        ]
    )
    yield from _clocks("gpu_clock_max_hertz", pynvml.nvmlDeviceGetMaxClockInfo, handle)
    for name in ("Encoder", "Decoder"):
        if answer := optional(getattr(pynvml, f"nvmlDeviceGet{name}Utilization"), handle):
            yield Sample(f"gpu_{name.lower()}_utilization_ratio", answer[0] / 100)
    # Not the newer fields 74 and 269 to 271: sources disagree on whether those count ns or µs.
    for reason, policy in _VIOLATIONS.items():
        if answer := optional(pynvml.nvmlDeviceGetViolationStatus, handle, policy):
            yield Sample(
                "gpu_throttled_seconds_total", answer.violationTime / 1e9, {"reason": reason}
            )


def _clocks(metric: str, read: Any, handle: Any) -> Iterator[Sample]:
    for clock, labels in _CLOCKS:
        if (megahertz := optional(read, handle, clock)) is not None:
            yield Sample(metric, megahertz * 10**6, labels)


@functools.lru_cache(maxsize=64)
def _throttle_samples(bits: int) -> tuple[Sample, ...]:
    return tuple(
        Sample("gpu_throttled", int(bool(bits & bit)), {"reason": reason})
        for reason, bit in _THROTTLE_BITS.items()
    )
