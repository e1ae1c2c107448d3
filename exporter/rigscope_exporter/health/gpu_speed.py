"""Checks of what lowers the GPUs' clocks."""

from collections.abc import Iterator

from rigscope_exporter.health.base import Check, Verdict
from rigscope_exporter.health.devices import fault_of, is_laptop, reporting
from rigscope_exporter.health.look import Look
from rigscope_exporter.probes.readings import Reading
from rigscope_exporter.probes.registry import GPU_PROBES

_THERMAL = frozenset({"sw_thermal", "hw_thermal"})
_CAPPED_CLOCK = 0.9  # a busy GPU often touches its power limit and loses nothing
_WATCHES = ("gpu_throttled",)


def _reasons(look: Look) -> Iterator[tuple[Reading, set[str]]]:
    for gpu in reporting(look, "gpu_throttled", "throttling"):
        yield gpu, {s.labels["reason"] for s in look.samples(gpu, "gpu_throttled") if s.value}


def _now_or_often(look: Look, gpu: Reading, name: str, *, holds: bool) -> bool:
    return look.is_frequent((name, *gpu.labels.values()), holds=holds) or holds


def _clocks(look: Look, gpu: Reading) -> tuple[float, float] | None:
    for clock in ("sm", "graphics"):
        now = look.value(gpu, "gpu_clock_hertz", clock=clock)
        if now and (most := look.value(gpu, "gpu_clock_max_hertz", clock=clock)):
            return now, most
    return None


def _clock_text(look: Look, gpu: Reading) -> str:
    clocks = _clocks(look, gpu)
    return f" ({clocks[0] / 1e6:.0f} of {clocks[1] / 1e6:.0f} MHz)" if clocks else ""


def _thermal(look: Look) -> Iterator[Verdict]:
    for gpu, reasons in _reasons(look):
        if _now_or_often(look, gpu, "thermal", holds=bool(reasons & _THERMAL)):
            celsius = look.value(gpu, "gpu_temperature_celsius")
            heat = "" if celsius is None else f" at {celsius:.0f} °C"
            yield fault_of(gpu, f"is thermally throttled{heat}{_clock_text(look, gpu)}.")


def _brake(look: Look) -> Iterator[Verdict]:
    for gpu, reasons in _reasons(look):
        if _now_or_often(look, gpu, "brake", holds="power_brake" in reasons):
            yield fault_of(gpu, f"is throttled by the power brake{_clock_text(look, gpu)}.")


def _slowdown(look: Look) -> Iterator[Verdict]:
    """The flag also appears for a moment when the clocks change, so one look is not enough."""
    for gpu, reasons in _reasons(look):
        holds = "hw_slowdown" in reasons and not reasons & {"hw_thermal", "power_brake"}
        key = ("slowdown", *gpu.labels.values())
        first_read = look.memory.setdefault(key, gpu.monotonic)
        if not holds:
            del look.memory[key]
        if look.is_frequent(key, holds=holds) or (holds and gpu.monotonic > first_read):
            yield fault_of(gpu, f"is slowed down by its hardware{_clock_text(look, gpu)}.")


def _power_capped(look: Look) -> Iterator[Verdict]:
    for gpu in reporting(look, "gpu_power_default_limit_watts", "its default power limit"):
        default = look.value(gpu, "gpu_power_default_limit_watts") or 0
        limit = look.value(gpu, "gpu_power_limit_watts")
        if limit is None or limit >= default:
            continue
        # A laptop's firmware sets the limit, and `nvidia-smi -pl` cannot change it.
        clocks = None if is_laptop(look, gpu) else _clocks(look, gpu)
        is_slow = clocks is not None and clocks[0] <= _CAPPED_CLOCK * clocks[1]
        is_capped = bool(look.value(gpu, "gpu_throttled", reason="sw_power_cap"))
        if _now_or_often(look, gpu, "capped", holds=is_capped and is_slow):
            what = f"is throttled by a power limit of {limit:.0f} W{_clock_text(look, gpu)}."
            yield fault_of(gpu, f"{what} Its default limit is {default:.0f} W.")


# fmt: off
CHECKS = (
    Check("gpu_thermal_throttle", "warning", "A GPU is thermally throttled",
          "The GPU lowers its clocks because it is too hot, now or for half of the last minute.",
          "Check the fans, the filters and the inlet temperature. If only one GPU is hot, suspect "
          "its heat sink.",
          _thermal, "RigscopeGpuThermalThrottling", "1m", probes=GPU_PROBES, watches=_WATCHES),
    Check("gpu_power_brake", "warning", "The power brake throttles a GPU",
          "The server signals that its power supplies cannot deliver enough, so the GPU runs at a "
          "fraction of its clocks.",
          "Check the power supplies, their cables and the BMC's event log. A higher power limit "
          "does not help.",
          _brake, "RigscopeGpuPowerBrake", "1m", probes=GPU_PROBES, watches=_WATCHES),
    Check("gpu_hardware_slowdown", "warning", "A GPU's hardware keeps lowering its clocks",
          "The GPU reports a hardware slowdown in successive readings, and names neither heat nor "
          "the power brake as the cause.",
          "Check the GPU's power cables, the power supplies and the cooling.",
          _slowdown, "RigscopeGpuHardwareSlowdown", "5m", probes=GPU_PROBES, watches=_WATCHES),
    Check("gpu_power_capped", "warning", "A lowered power limit throttles a GPU",
          "The power limit is below the GPU's default, and keeps its clocks below "
          f"{_CAPPED_CLOCK:.0%} of their maximum.",
          "Unless the limit was lowered on purpose, restore the default with `nvidia-smi -pl`.",
          _power_capped, "RigscopeGpuPowerCapped", "15m", probes=GPU_PROBES, watches=_WATCHES),
)
# fmt: on
