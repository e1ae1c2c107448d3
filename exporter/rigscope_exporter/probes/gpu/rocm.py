"""The numbers that ROCm gives to AMD GPUs, which often differ from their order on the PCI bus."""

from collections.abc import Iterator
from pathlib import Path

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.sysfs import first_match, list_folder, read_text


def rocm_numbers(settings: ProbeSettings, pci_address: str) -> list[int]:
    """Several for a partitioned GPU, and none for one that this process may not open."""
    return [number for number, _ in _nodes_of(settings, pci_address)]


def kfd_ids(settings: ProbeSettings, pci_address: str) -> list[str]:
    """The ids under which the kernel lists each process's use of this GPU."""
    ids = (read_text(node / "gpu_id") for _, node in _nodes_of(settings, pci_address))
    return [gpu_id for gpu_id in ids if gpu_id]


def _nodes_of(settings: ProbeSettings, pci_address: str) -> Iterator[tuple[int, Path]]:
    for number, (slot, node) in enumerate(_gpu_nodes(settings)):
        if slot == pci_address.partition(".")[0]:
            yield number, node


def _gpu_nodes(settings: ProbeSettings) -> Iterator[tuple[str, Path]]:
    for node in list_folder(settings.sys_path("class/kfd/kfd/topology/nodes")):
        # The kernel refuses this file for a GPU outside our cgroup, and ROCm skips that GPU too.
        properties = read_text(node / "properties") or ""
        units, domain, location = (
            int(first_match(rf"^{name} (\d+)$", properties) or 0)
            for name in ("simd_count", "domain", "location_id")
        )
        if units:  # a CPU has none
            yield f"{domain:04x}:{location >> 8:02x}:{location >> 3 & 0x1F:02x}", node
