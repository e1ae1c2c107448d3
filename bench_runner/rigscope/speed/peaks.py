"""A device's nominal memory bandwidth and arithmetic speed, found by its name."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from rigscope.speed.devices import DEVICES, Device

# These words say nothing about the speed. Any other word must be part of the device's name, so
# an RTX 4090 Laptop GPU, an RTX 4090 D, a MIG slice or a virtual GPU never gets a full card's peak.
_IGNORED_WORDS = {
    *("nvidia", "geforce", "tesla", "amd", "ati", "radeon", "instinct", "apple", "gpu"),
    *("graphics", "generation", "edition", "oam", "lhr", "hbm2", "hbm2e", "hbm3e"),
}
_SPELLINGS = (
    (r"\((r|tm)\)", " "),
    (r"\bsxm\d\b", "sxm"),
    (r"(\d) ?gi?b\b", r"\1gb"),
    (r"(\d)[ -]cores?\b", r"\1core"),
    (r"\b(rtx|gtx|rx)(\d)", r"\1 \2"),
    (r"(\d{4})(ti|super|xtx|xt)\b", r"\1 \2"),
)
_MEMORY_TOLERANCE = 0.15  # drivers and ECC reserve up to an eighth of the memory
_PRECISION_NAMES = {
    "float32": "fp32",
    "f32": "fp32",
    "float16": "fp16",
    "f16": "fp16",
    "half": "fp16",
    "bfloat16": "bf16",
}


class Peak(NamedTuple):
    """Nominal figures of one device. No program reaches them."""

    name: str
    bytes_per_second: float | None
    flops_per_second: Mapping[str, float]  # dense, by fp32, tf32, fp16, bf16, fp8 and fp4
    source: str  # of the bandwidth: "memory bus" or "table"

    def flops(self, precision: str) -> float | None:
        """`precision` may also be PyTorch's name, such as bfloat16."""
        name = precision.lower().removeprefix("torch.")
        return self.flops_per_second.get(_PRECISION_NAMES.get(name, name))


def nominal_peak(
    name: str | None,
    bus_bytes_per_second: float | None = None,
    memory_bytes: float | None = None,
) -> Peak | None:
    """Takes the `model`, bandwidth and memory of a GPU in the inventory.

    If the name fits several variants, only the figures on which they agree are given.
    """
    variants = matching_devices(name or "", memory_bytes)
    if bus_bytes_per_second:
        variants = [
            device
            for device in variants
            if abs(device.bytes_per_second / bus_bytes_per_second - 1) < 0.1
        ] or variants
    bandwidths = {device.bytes_per_second for device in variants}
    listed = bandwidths.pop() if len(bandwidths) == 1 else None
    flops = {
        precision: value
        for precision, value in (variants[0].flops_per_second.items() if variants else ())
        if all(device.flops_per_second.get(precision) == value for device in variants)
    }
    # The bus formula is known to hold for HBM and GDDR6. The table wins where it is far off.
    if bus_bytes_per_second and not (listed and abs(bus_bytes_per_second / listed - 1) > 0.3):
        return Peak(name or "GPU", bus_bytes_per_second, flops, "memory bus")
    return Peak(name or "GPU", listed, flops, "table") if listed or flops else None


def matching_devices(name: str, memory_bytes: float | None = None) -> list[Device]:
    """The rows that the name can mean: one for `H100 PCIe`, three for `H100`, none if unknown."""
    found = list(_devices_with(_words(name)))
    if memory_bytes:
        found = [device for device in found if _has_memory(device, memory_bytes)]
    return found


@functools.lru_cache(1024)
def _devices_with(words: frozenset[str]) -> tuple[Device, ...]:
    return tuple(device for device in DEVICES if _words(device.name) <= words <= _all_words(device))


def _has_memory(device: Device, memory_bytes: float) -> bool:
    if device.is_unified:
        return True
    return any(
        abs(memory_bytes / (size << 30) - 1) < _MEMORY_TOLERANCE for size in device.sizes_gib
    )


def _all_words(device: Device) -> frozenset[str]:
    sizes = {f"{size}gb" for size in device.sizes_gib}
    return _words(f"{device.name} {device.variant}") | sizes


@functools.lru_cache(1024)
def _words(name: str) -> frozenset[str]:
    text = name.lower()
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return frozenset(re.findall(r"[a-z0-9]+", text)) - _IGNORED_WORDS
