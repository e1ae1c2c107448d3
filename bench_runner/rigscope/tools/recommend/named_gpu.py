"""Finds the GPU that `--gpu` names, in the data or in the table of devices."""

import re
from collections.abc import Mapping, Sequence

from rigscope.speed.devices import DEVICES, Device
from rigscope.speed.peaks import matching_devices
from rigscope.tools.recommend.machines import Bandwidth, Machine
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.records.units import GIBIBYTE

_OFTEN_LEFT_OUT = ("", "RTX", "RX", "GTX", "PRO", "AI PRO")  # as in `--gpu 4090`


def machine_with_gpu(name: str, vram_gib: float | None, machines: Mapping[str, Machine]) -> Machine:
    """A machine with one such GPU. Its `vram_bytes` is 0 if the size is not known."""
    found = (matching_devices(f"{prefix} {name}") for prefix in _OFTEN_LEFT_OUT)
    devices = next(filter(None, found), [])
    devices = [device for device in devices if vram_gib in device.sizes_gib] or devices
    alike = _machines_with(name, devices, machines)
    kinds = sorted({m.kinds["gpu"] for m in alike}) or [device.label for device in devices]
    if len(kinds) > 1:
        raise UsageError(f"The GPU {name!r} matches {'; '.join(kinds)}. Name one of them.")
    if not kinds:
        hint = did_you_mean(name.upper(), [device.name for device in DEVICES])
        raise UsageError(
            f"The GPU {name!r} is not in the data, nor in rigscope's table.{hint} Give --vram and "
            "--gpu-bandwidth, or add --from (with --include-unverified for a plain table)."
        )
    machine = Machine("", "", kinds={"gpu": kinds[0]})
    if len(devices) == 1:
        _fill_from_table(machine, devices[0], name)
    if alike:
        _fill_from_data(machine, alike)
    return machine


def _machines_with(
    name: str, devices: Sequence[Device], machines: Mapping[str, Machine]
) -> list[Machine]:
    # The runs of a machine with several models of GPU show the speed of none of them.
    named = [m for m in machines.values() if ", " not in m.kinds.get("gpu", ", ")]
    if exact := [m for m in named if m.kinds["gpu"].lower() == name.strip().lower()]:
        return exact
    if devices:  # so an RTX 4070 Ti in the data is not taken for an RTX 4070
        return [m for m in named if any(d in devices for d in _devices_of(m))]
    words = re.escape(name.strip())
    for pattern in (rf"(?<![^\W_]){words}(?![^\W_])", rf"(?<!\d){words}(?!\d)"):
        if alike := [m for m in named if re.search(pattern, m.kinds["gpu"], re.IGNORECASE)]:
            return alike
    return []


def _devices_of(machine: Machine) -> list[Device]:
    return matching_devices(machine.kinds["gpu"], _bytes_of_one_gpu(machine))


def _bytes_of_one_gpu(machine: Machine) -> float:
    return machine.vram_bytes / (machine.gpu_count or 1)


def _fill_from_table(machine: Machine, device: Device, name: str) -> None:
    machine.is_unified = device.is_unified
    machine.bandwidths["gpu"] = Bandwidth(device.bytes_per_second, "nominal")
    named = [size for size in device.sizes_gib if re.search(rf"(?i)\b{size} ?gi?b", name)]
    if len(sizes := named or device.sizes_gib) == 1:
        machine.vram_bytes = sizes[0] * GIBIBYTE


def _fill_from_data(machine: Machine, alike: Sequence[Machine]) -> None:
    example = min(alike, key=lambda m: (m.lacks_vram_size, _bytes_of_one_gpu(m)))
    machine.is_unified, machine.ram_bytes = example.is_unified, example.ram_bytes
    machine.vram_bytes = machine.vram_bytes or _bytes_of_one_gpu(example)
    for other in reversed(alike):
        if "gpu" in other.bandwidths:
            machine.bandwidths.setdefault("gpu", other.bandwidths["gpu"])
