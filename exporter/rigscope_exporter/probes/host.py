"""The host: CPU, memory, swap, load, disks and network. Its other parts have their own files."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence

import psutil

from rigscope_exporter.probes import host_procfs
from rigscope_exporter.probes.base import Device, Probe, ProbeSettings
from rigscope_exporter.probes.filesystems import FILESYSTEM_METRICS, Filesystems
from rigscope_exporter.probes.host_errors import ERROR_METRICS, ErrorCounts
from rigscope_exporter.probes.host_identity import IDENTITY_METRICS, Identity
from rigscope_exporter.probes.host_sensors import SENSOR_METRICS, read_pressure, read_temperatures
from rigscope_exporter.probes.rapl import CpuEnergy
from rigscope_exporter.probes.readings import Metric, Sample, known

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
_IS_LINUX = sys.platform == "linux"

_Reader = Callable[[ProbeSettings], Iterator[Sample]]


class HostProbe(Probe):
    name = "host"
    title = "Host"
    lists_readings_on_page = False  # they would bury the devices
    metrics = HOST_METRICS

    def discover(self) -> Sequence[Device]:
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


def _cpu(settings: ProbeSettings) -> Iterator[Sample]:
    times = host_procfs.cpu_seconds(settings.procfs) if _IS_LINUX else psutil.cpu_times()._asdict()
    for mode, seconds in times.items():
        yield Sample("host_cpu_seconds_total", seconds, {"mode": mode})


def _load(_: ProbeSettings) -> Iterator[Sample]:
    if cpus := os.cpu_count():
        yield Sample("host_cpus", cpus)
    for minutes, load in zip((1, 5, 15), os.getloadavg(), strict=True):
        yield Sample(f"host_load{minutes}", round(load, 2))


def _memory(settings: ProbeSettings) -> Iterator[Sample]:
    if _IS_LINUX:
        sizes = host_procfs.memory_bytes(settings.procfs)
        total, available = sizes.get("MemTotal"), sizes.get("MemAvailable")
    else:
        total, available = psutil.virtual_memory()[:2]
    yield from known(
        [("host_memory_total_bytes", total), ("host_memory_available_bytes", available)]
    )


def _swap(settings: ProbeSettings) -> Iterator[Sample]:
    if not _IS_LINUX:  # macOS's counts of swapped pages include reads of mapped files
        swap = psutil.swap_memory()
        yield Sample("host_swap_total_bytes", swap.total)
        yield Sample("host_swap_used_bytes", swap.used)
        return
    sizes = host_procfs.memory_bytes(settings.procfs)
    if {"SwapTotal", "SwapFree"} <= sizes.keys():
        yield Sample("host_swap_total_bytes", sizes["SwapTotal"])
        yield Sample("host_swap_used_bytes", sizes["SwapTotal"] - sizes["SwapFree"])
    for direction, count in host_procfs.swapped_bytes(settings.procfs).items():
        yield Sample("host_swapped_bytes_total", count, {"direction": direction})


def _disks(settings: ProbeSettings) -> Iterator[Sample]:
    disks = host_procfs.disk_bytes(settings.procfs) if _IS_LINUX else _disk_bytes_elsewhere()
    for name, read, written in disks:
        if not _IGNORED_DISK.match(name):
            yield Sample("host_disk_read_bytes_total", read, {"device": name})
            yield Sample("host_disk_written_bytes_total", written, {"device": name})


def _network(settings: ProbeSettings) -> Iterator[Sample]:
    nics = host_procfs.interface_bytes(settings.procfs) if _IS_LINUX else _nic_bytes_elsewhere()
    for name, received, sent in nics:
        if not _IGNORED_INTERFACE.match(name):
            yield Sample("host_network_receive_bytes_total", received, {"device": name})
            yield Sample("host_network_transmit_bytes_total", sent, {"device": name})


def _disk_bytes_elsewhere() -> Iterator[host_procfs.Traffic]:
    for name, disk in psutil.disk_io_counters(perdisk=True, nowrap=False).items():
        yield name, disk.read_bytes, disk.write_bytes


def _nic_bytes_elsewhere() -> Iterator[host_procfs.Traffic]:
    for name, nic in psutil.net_io_counters(pernic=True, nowrap=False).items():
        yield name, nic.bytes_recv, nic.bytes_sent
