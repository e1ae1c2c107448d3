"""The kernel's counts of errors in the host's memory (EDAC) and on PCIe links (AER)."""

import os
import re
from collections.abc import Iterator

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.hca.adapters import find_adapters
from rigscope_exporter.probes.readings import Metric, Sample, known
from rigscope_exporter.probes.sysfs import list_names, read_count, read_text

# fmt: off
ERROR_METRICS = (
    Metric("host_memory_errors_total", "Corrected and uncorrected errors in the host's memory.",
           ("controller", "type")),
    Metric("host_pcie_errors_total",
           "Correctable, nonfatal and fatal PCIe errors. Only devices that had one are listed.",
           ("device", "type")),
    Metric("host_pcie_monitored_devices", "PCIe devices and ports that count their errors."),
)
# fmt: on

_MEMORY_FILES = {"corrected": "ce_count", "uncorrected": "ue_count"}
_PCIE_TYPES = ("correctable", "nonfatal", "fatal")
_PCIE_TOTAL = re.compile(r"TOTAL_ERR_[A-Z]+ ([0-9]{1,19})")
_READINGS_PER_SEARCH = 6  # most of a server's hundreds of PCI functions count nothing


class ErrorCounts:
    def __init__(self) -> None:
        self._addresses: list[str] = []
        self._readings = 0

    def read(self, settings: ProbeSettings) -> Iterator[Sample]:
        yield from _memory_errors(f"{settings.sysfs}/devices/system/edac/mc")
        folder = f"{settings.sysfs}/bus/pci/devices"
        if self._readings % _READINGS_PER_SEARCH == 0:
            self._addresses = [
                address
                for address in list_names(folder)
                if any(os.access(f"{folder}/{address}/aer_dev_{t}", os.R_OK) for t in _PCIE_TYPES)
                and not is_excluded_adapter(settings, address)
            ]
        self._readings += 1
        if self._addresses:
            yield Sample("host_pcie_monitored_devices", len(self._addresses))
        for address in self._addresses:
            yield from _pcie_errors(folder, address)


def _memory_errors(folder: str) -> Iterator[Sample]:
    for name in list_names(folder):
        if re.fullmatch(r"mc\d+", name):
            for kind, file in _MEMORY_FILES.items():
                count = read_count(f"{folder}/{name}/{file}")
                yield from known([("host_memory_errors_total", count)], controller=name, type=kind)


def _pcie_errors(folder: str, address: str) -> Iterator[Sample]:
    counts = {
        kind: int(total[1])
        for kind in _PCIE_TYPES
        if (total := _PCIE_TOTAL.search(read_text(f"{folder}/{address}/aer_dev_{kind}") or ""))
    }
    if any(counts.values()):
        for kind, count in counts.items():
            yield Sample("host_pcie_errors_total", count, {"device": address, "type": kind})


def is_excluded_adapter(settings: ProbeSettings, pci_address: str) -> bool:
    """Whether the settings leave out the RDMA adapter at this address."""
    names = list_names(f"{settings.sysfs}/bus/pci/devices/{pci_address}/infiniband")
    return bool(names) and not any(adapter.name in names for adapter in find_adapters(settings))
