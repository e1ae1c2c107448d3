"""Where a device sits on the PCI tree, and how good its link is."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rigscope_exporter.probes.readings import Sample, known
from rigscope_exporter.probes.sysfs import list_names, read_count, read_text

ADDRESS = re.compile(r"([0-9a-f]{4,}):([0-9a-f]{2}):[0-9a-f]{2}\.[0-7]")

_GENERATIONS = {"2.5": 1, "5": 2, "8": 3, "16": 4, "32": 5, "64": 6}  # by GT/s
_NO_LINK_WIDTHS = {0, 255}
# From near to far.
_SHARED = ("pcie_switch", "host_bridge", "numa_node", "machine")


class Place(NamedTuple):
    address: str
    upstream: tuple[str, ...]  # the host bridge, then each bridge down to the device
    numa_node: int | None


class PciScan:
    """Says whether a kind of card is plugged in. A server has hundreds, so each is read once."""

    def __init__(self, sysfs: str) -> None:
        self._folder = f"{sysfs}/bus/pci/devices"
        self._cards: dict[str, tuple[str | None, str]] = {}  # address: vendor, class

    def finds(self, vendor: str, classes: tuple[str, ...] = ("0x",)) -> bool:
        self._cards = {a: self._cards.get(a) or self._read(a) for a in list_names(self._folder)}
        return any(v == vendor and kind.startswith(classes) for v, kind in self._cards.values())

    def _read(self, address: str) -> tuple[str | None, str]:
        device = f"{self._folder}/{address}"
        return read_text(f"{device}/vendor"), read_text(f"{device}/class") or "0x"


def place_of(device: Path) -> Place | None:
    """None for a device that is missing, or not on PCI, as a software adapter is."""
    real = Path(os.path.realpath(device))
    if not (ADDRESS.fullmatch(real.name) and real.is_dir()):
        return None
    upstream = [p for p in real.parent.parts if ADDRESS.fullmatch(p) or re.match(r"pci\w+:", p)]
    return Place(real.name, tuple(upstream), read_count(real / "numa_node"))


def nearest(place: Place, others: dict[str, Place]) -> tuple[str, str] | None:
    """The name of the closest other device, and the nearest component that the two share."""

    def distance(name: str) -> tuple[int, int, int]:
        other = others[name]
        depth = len(os.path.commonprefix([place.upstream, other.upstream]))  # noqa: RUF071
        nodes = {place.numa_node, other.numa_node}
        same_node, other_node = (None not in nodes and len(nodes) == count for count in (1, 2))
        shares = (depth > 1, depth == 1 and not other_node, same_node, True)
        # Firmware numbers buses in the order of the slots, which settles a tie.
        return shares.index(True), -depth, abs(_bus(place.address) - _bus(other.address))

    name = min(others, key=distance, default=None)
    return None if name is None else (name, _SHARED[distance(name)[0]])


def link_samples(prefix: str, device: Path | str) -> Iterator[Sample]:
    yield from _link(f"{prefix}_pcie", f"{device}/current")
    yield from _link(f"{prefix}_pcie_max", f"{device}/max")


def slot_samples(prefix: str, sysfs: str, place: Place) -> list[Sample]:
    """The best link that the port above the device offers. Most VMs show no such port."""
    if not (place.upstream and ADDRESS.fullmatch(place.upstream[-1])):
        return []
    return _link(f"{prefix}_pcie_slot", f"{sysfs}/bus/pci/devices/{place.upstream[-1]}/max")


def _link(metric: str, files: str) -> list[Sample]:
    speed = (read_text(f"{files}_link_speed") or "").partition(" ")[0]
    width = read_count(f"{files}_link_width")
    values = {
        f"{metric}_generation": _GENERATIONS.get(speed.removesuffix(".0")),
        f"{metric}_width": None if width in _NO_LINK_WIDTHS else width,
    }
    return known(values.items())


def _bus(address: str) -> int:
    domain, bus, _ = address.split(":")
    return int(domain + bus, 16)
