"""The host: CPU, memory, swap, load, disks and network. Its other parts have their own files."""

import mmap
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import psutil

from rigscope_exporter.probes.base import Device, Probe, ProbeSettings
from rigscope_exporter.probes.filesystems import FILESYSTEM_METRICS, Filesystems
from rigscope_exporter.probes.host_errors import ERROR_METRICS, ErrorCounts
from rigscope_exporter.probes.host_identity import IDENTITY_METRICS, Identity
from rigscope_exporter.probes.host_sensors import SENSOR_METRICS, read_pressure, read_temperatures
from rigscope_exporter.probes.rapl import CpuEnergy
from rigscope_exporter.probes.readings import Metric, Sample

HOST_METRICS = (
    *IDENTITY_METRICS,
    Metric("host_cpus", "Logical CPUs online."),
    Metric("host_cpu_seconds_total", "Time spent in each mode, summed over CPUs.", ("mode",)),
    Metric("host_load1", "Load average over 1 minute."),
    Metric("host_load5", "Load average over 5 minutes."),
    Metric("host_load15", "Load average over 15 minutes."),
    Metric("host_memory_total_bytes", "Memory installed."),
    Metric("host_memory_available_bytes", "Memory that programs can use without swapping."),
    Metric("host_swap_total_bytes", "Total swap space."),
    Metric("host_swap_used_bytes", "Swap space in use."),
    Metric("host_swapped_bytes_total", "Bytes swapped in and out.", ("direction",)),
    Metric("host_cpu_energy_joules_total", "Energy used by the CPU packages, read from RAPL."),
    Metric("host_disk_read_bytes_total", "Bytes read from a disk.", ("device",)),
    Metric("host_disk_written_bytes_total", "Bytes written to a disk.", ("device",)),
    *FILESYSTEM_METRICS,
    Metric("host_network_receive_bytes_total", "Bytes received by an interface.", ("device",)),
    Metric("host_network_transmit_bytes_total", "Bytes sent by an interface.", ("device",)),
    *SENSOR_METRICS,
    *ERROR_METRICS,
)

# Partitions repeat their disk's traffic. Container interfaces repeat the host's, under
# names that keep changing.
_IGNORED_DISK = re.compile(r"(z?ram|loop|fd|sr|(h|s|v|xv)d[a-z]+|(nvme\d+n|mmcblk)\d+p)\d+$")
_IGNORED_INTERFACE = re.compile(r"lo\d*$|veth|cali|lxc|ifb|docker\d|br-[0-9a-f]{12}")
_COUNTED_IN_USER_TIME = {"guest", "guest_nice"}
_PSUTIL_PAGE_BYTES = 4096  # psutil assumes this size, but Grace has 64 KiB pages

_Reader = Callable[[ProbeSettings], Iterator[Sample]]


class HostProbe(Probe):
    name = "host"
    title = "Host"
    lists_readings_on_page = False  # they would bury the devices
    metrics = HOST_METRICS

    def discover(self) -> Sequence[Device]:
        if sys.platform == "linux":
            psutil.PROCFS_PATH = self.settings.procfs  # psutil offers no other way
        parts: list[tuple[str, _Reader | None, _Reader | None]] = [
            ("cpu", _cpu, _load),
            ("memory", _memory, _swap),
            ("errors", None, ErrorCounts().read),
        ]
        if not self.settings.brief:
            parts += [("disks", _disks, read_pressure), ("network", _network, None)]
            parts += [("temperatures", None, read_temperatures)]
        devices: list[Device] = [_Part(self.settings, *part) for part in parts]
        devices.append(Filesystems(self.settings))
        if not self.settings.brief:
            devices.append(Identity(self.settings))
        if (energy := CpuEnergy(self.settings)).packages:
            devices.append(energy)
        return devices


class _Part(Device):
    def __init__(
        self, settings: ProbeSettings, key: str, fast: _Reader | None, slow: _Reader | None
    ) -> None:
        super().__init__(key, {})
        self._settings, self._fast, self._slow = settings, fast, slow

    def read_fast(self) -> Iterator[Sample]:
        return self._fast(self._settings) if self._fast else iter(())

    def read_slow(self) -> Iterator[Sample]:
        return self._slow(self._settings) if self._slow else iter(())


def _cpu(_: ProbeSettings) -> Iterator[Sample]:
    for mode, seconds in psutil.cpu_times()._asdict().items():
        if mode not in _COUNTED_IN_USER_TIME:
            yield Sample("host_cpu_seconds_total", seconds, {"mode": mode})


def _load(_: ProbeSettings) -> Iterator[Sample]:
    if cpus := psutil.cpu_count():
        yield Sample("host_cpus", cpus)
    for minutes, load in zip((1, 5, 15), os.getloadavg(), strict=True):
        yield Sample(f"host_load{minutes}", round(load, 2))


def _memory(_: ProbeSettings) -> Iterator[Sample]:
    memory = psutil.virtual_memory()
    yield Sample("host_memory_total_bytes", memory.total)
    yield Sample("host_memory_available_bytes", memory.available)


def _swap(_: ProbeSettings) -> Iterator[Sample]:
    swap = psutil.swap_memory()
    yield Sample("host_swap_total_bytes", swap.total)
    yield Sample("host_swap_used_bytes", swap.used)
    if sys.platform == "linux":  # on macOS these counters include reads of mapped files
        for direction, count in (("in", swap.sin), ("out", swap.sout)):
            pages = count // _PSUTIL_PAGE_BYTES
            yield Sample(
                "host_swapped_bytes_total", pages * mmap.PAGESIZE, {"direction": direction}
            )


def _disks(_: ProbeSettings) -> Iterator[Sample]:
    for name, disk in psutil.disk_io_counters(perdisk=True, nowrap=False).items():
        if not _IGNORED_DISK.match(name):
            yield Sample("host_disk_read_bytes_total", disk.read_bytes, {"device": name})
            yield Sample("host_disk_written_bytes_total", disk.write_bytes, {"device": name})


def _network(settings: ProbeSettings) -> Iterator[Sample]:
    for name, received, sent in _interface_bytes(settings.procfs):
        if not _IGNORED_INTERFACE.match(name):
            yield Sample("host_network_receive_bytes_total", received, {"device": name})
            yield Sample("host_network_transmit_bytes_total", sent, {"device": name})


def _interface_bytes(procfs: str) -> Iterator[tuple[str, int, int]]:
    if procfs == "/proc":
        for name, nic in psutil.net_io_counters(pernic=True, nowrap=False).items():
            yield name, nic.bytes_recv, nic.bytes_sent
        return
    # Even in the host's /proc, net/ shows the reader's own namespace. Process 1 is in the host's.
    for line in Path(procfs, "1/net/dev").read_text(errors="replace").splitlines()[2:]:
        name, _, counters = line.rpartition(":")
        fields = counters.split()
        yield name.strip(), int(fields[0]), int(fields[8])
