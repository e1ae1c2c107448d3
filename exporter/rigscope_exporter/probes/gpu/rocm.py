"""The numbers that ROCm gives to AMD GPUs, which often differ from their order on the PCI bus."""

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.sysfs import first_match, list_folder, read_text


def rocm_numbers(settings: ProbeSettings, pci_address: str) -> list[int]:
    """Several for a partitioned GPU, and none for one that this process may not open."""
    slots = []
    for node in list_folder(settings.sys_path("class/kfd/kfd/topology/nodes")):
        # The kernel refuses this file for a GPU outside our cgroup, and ROCm skips that GPU too.
        properties = read_text(node / "properties") or ""
        units, domain, location = (
            int(first_match(rf"^{name} (\d+)$", properties) or 0)
            for name in ("simd_count", "domain", "location_id")
        )
        if units:  # a CPU has none
            slots.append(f"{domain:04x}:{location >> 8:02x}:{location >> 3 & 0x1F:02x}")
    return [number for number, slot in enumerate(slots) if slot == pci_address.partition(".")[0]]
