"""A GPU's NUMA node, PCIe slot and nearest RDMA adapter, for any vendor."""

import functools
from collections.abc import Iterator
from pathlib import Path

from rigscope_exporter.probes import pci
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.hca.adapters import find_adapters
from rigscope_exporter.probes.readings import Sample, known


def topology_samples(
    settings: ProbeSettings, address: str, fallback_numa_node: int | None = None
) -> list[Sample]:
    """The fallback is for a GPU that sysfs does not list."""
    return _cached(settings, address, fallback_numa_node, find_adapters(settings))


@functools.lru_cache(maxsize=256)
def _cached(
    settings: ProbeSettings, address: str, numa_node: int | None, adapters: tuple[Path, ...]
) -> list[Sample]:
    return list(_samples(settings, address, numa_node, adapters))


def _samples(
    settings: ProbeSettings, address: str, numa_node: int | None, adapters: tuple[Path, ...]
) -> Iterator[Sample]:
    if not pci.ADDRESS.fullmatch(address):
        return
    gpu = pci.place_of(settings.sys_path(f"bus/pci/devices/{address}"))
    if gpu is None:
        if numa_node is None:
            return
        gpu = pci.Place(address, (), numa_node)
    yield from known([("gpu_numa_node", gpu.numa_node)])
    yield from pci.slot_samples("gpu", settings.sysfs, gpu)
    places = {a.name: place for a in adapters if (place := pci.place_of(a / "device"))}
    if found := pci.nearest(gpu, places):
        yield Sample("gpu_nearest_hca_info", 1, {"device": found[0], "shared": found[1]})
