"""The processes on an AMD GPU.

ROCm programs are listed in sysfs, for anyone to read. Vulkan and graphics programs show only in
their own /proc/PID/fdinfo, which only the same user or root may read.
"""

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.gpu.rocm import kfd_ids
from rigscope_exporter.probes.readings import GpuProcess
from rigscope_exporter.probes.sysfs import list_names, read_count, read_text

_UNIT_BYTES = {"": 1, "KiB": 2**10, "MiB": 2**20}
_FIELD = re.compile(r"^(drm-[\w-]+):\s*(\S+) ?(\w*)", re.MULTILINE)
# Going through a process's open files is slow, and most open the GPU soon after they start. So an
# old process is searched less often.
_SEARCHES_WHILE_NEW = 2
_SEARCHES_PER_ROUND = 6


class _Client(NamedTuple):
    pci_address: str
    id: str  # the same for every descriptor of one open file, in any process
    memory_bytes: int | None
    engine_nanoseconds: dict[str, int]


def _read_client(path: str) -> _Client | None:
    fields = {name: (value, unit) for name, value, unit in _FIELD.findall(read_text(path) or "")}
    if "drm-pdev" not in fields:
        return None
    numbers = {
        name: int(value) * _UNIT_BYTES.get(unit, 1)
        for name, (value, unit) in fields.items()
        if value.isascii() and value.isdigit()
    }
    return _Client(
        fields["drm-pdev"][0],
        str(numbers.get("drm-client-id", path)),
        numbers.get("drm-resident-vram", numbers.get("drm-memory-vram")),
        {name: numbers.get(f"drm-engine-{name}", 0) for name in ("gfx", "compute")},
    )


class DrmClients:
    """Finds the open GPU files of all processes. The GPUs share one search."""

    def __init__(self, settings: ProbeSettings) -> None:
        self._procfs = settings.procfs
        self._least_seconds = min(settings.waits.slow_intervals * settings.interval_seconds, 10) / 2
        self._lock = threading.Lock()
        self._searched_at = float("-inf")
        self._searches = 0
        self._first_seen: dict[int, int] = {}
        self._found: dict[int, list[tuple[str, str]]] = {}  # pid: PCI address and fdinfo file

    def files_of(self, pci_address: str) -> list[tuple[int, str]]:
        if self._lock.acquire(timeout=0.2):  # a search that hangs must not stop the other GPUs
            try:
                if time.monotonic() - self._searched_at >= self._least_seconds:
                    self._search()
            finally:
                self._lock.release()
        found = sorted(self._found.items())
        return [(pid, path) for pid, files in found for at, path in files if at == pci_address]

    def _search(self) -> None:
        self._searches += 1
        pids = [int(name) for name in list_names(self._procfs) if name.isdigit()]
        self._first_seen = {pid: self._first_seen.get(pid, self._searches) for pid in pids}
        self._found = {
            pid: list(self._open_files(pid)) if self._is_due(pid) else self._found[pid]
            for pid in pids
        }
        self._searched_at = time.monotonic()

    def _is_due(self, pid: int) -> bool:
        is_new = self._searches - self._first_seen[pid] < _SEARCHES_WHILE_NEW
        return is_new or (self._searches + pid) % _SEARCHES_PER_ROUND == 0

    def _open_files(self, pid: int) -> Iterator[tuple[str, str]]:
        folder = f"{self._procfs}/{pid}"
        for number in list_names(f"{folder}/fdinfo"):
            path = f"{folder}/fdinfo/{number}"
            if _may_be_gpu(f"{folder}/fd/{number}") and (client := _read_client(path)):
                yield client.pci_address, path


def _may_be_gpu(descriptor: str) -> bool:
    """Reading the link is much faster than reading fdinfo."""
    try:
        return "/dri/" in os.readlink(descriptor)  # noqa: PTH115 - a Path costs more than the call
    except OSError:
        return True


class AmdProcesses:
    def __init__(self, settings: ProbeSettings, pci_address: str, clients: DrmClients) -> None:
        self._settings, self._pci_address, self._clients = settings, pci_address, clients
        self._files: list[tuple[int, str]] = []
        self._kfd_ids: list[str] = []
        self._last: dict[str, _Client] = {}
        self._last_read = 0.0

    def search(self) -> None:
        self._files = self._clients.files_of(self._pci_address)
        self._kfd_ids = kfd_ids(self._settings, self._pci_address)

    def read(self) -> list[GpuProcess]:
        processes = {process.pid: process for process in self._drm_processes()}
        for pid, used_bytes in self._rocm_memory():
            # fdinfo counts the same memory again, and leaves ROCm's work out of its engine times.
            drm_bytes = processes[pid].memory_bytes if pid in processes else None
            processes[pid] = GpuProcess(pid, max(used_bytes, drm_bytes or 0))
        return list(processes.values())

    def _rocm_memory(self) -> Iterator[tuple[int, int]]:
        folder = f"{self._settings.sysfs}/class/kfd/kfd/proc"
        for pid in filter(str.isdigit, list_names(folder)):
            # A ROCm program opens every GPU, but has memory only on those that it uses.
            if used := sum(read_count(f"{folder}/{pid}/vram_{id_}") or 0 for id_ in self._kfd_ids):
                yield int(pid), used

    def _drm_processes(self) -> Iterator[GpuProcess]:
        clients: dict[str, _Client] = {}
        by_pid = defaultdict(list)
        for pid, path in self._files:
            client = _read_client(path)
            if client and client.pci_address == self._pci_address and client.id not in clients:
                clients[client.id] = client
                by_pid[pid].append(client)
        now = time.monotonic()
        for pid, own in by_pid.items():
            if memory := sum(client.memory_bytes or 0 for client in own):
                yield GpuProcess(pid, memory, self._utilization(own, now - self._last_read))
        self._last, self._last_read = clients, now

    def _utilization(self, clients: list[_Client], seconds: float) -> float | None:
        """The share of the time for which the busier engine worked for these clients."""
        if any(client.id not in self._last for client in clients):
            return None
        nanoseconds = max(
            sum(c.engine_nanoseconds[e] - self._last[c.id].engine_nanoseconds[e] for c in clients)
            for e in ("gfx", "compute")
        )
        return min(1.0, max(0.0, nanoseconds / 1e9 / seconds))
