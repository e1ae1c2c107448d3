"""The workload's processes."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from rigscope.telemetry.table import SOURCES, ProcessLine, TreeLine
from rigscope.telemetry.visibility import gpu_variables_of
from rigscope_exporter.probes.gpu.owners import workload_of
from rigscope_exporter.probes.readings import GpuProcess
from rigscope_exporter.probes.sysfs import read_text

_HOST_PID_NAMESPACE = 0xEFFFFFFC  # the kernel's constant for the first one
_MOST_VARIABLE_SETS = 64


def sees_host_pids() -> bool:
    """NVML's PIDs are the host's. In another namespace the same numbers are other processes."""
    try:
        return Path("/proc/self/ns/pid").stat().st_ino == _HOST_PID_NAMESPACE
    except OSError:
        return False


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


class ProcessTree:
    """Some processes and their descendants. A descendant stays a member when its parent ends."""

    def __init__(self, parent_pid: int) -> None:
        self.roots: list[psutil.Process] = []
        self._members: dict[int, psutil.Process] = {}
        self._seen: set[int] = set()
        self._parent = psutil.Process(parent_pid)
        self._observers = [psutil.Process(), *psutil.Process().children()]
        self._container = workload_of(read_text("/proc/self/cgroup") or "")[2]
        self._is_following = False
        self._gpu_variables: list[dict[str, str]] = []
        self._looked_at: set[int] = set()

    def follow(self, pids: Iterable[int]) -> None:
        self._is_following = True
        for pid in pids:
            with suppress(psutil.Error):
                self._members[pid] = psutil.Process(pid)
                self.roots.append(self._members[pid])
        self._seen = {observer.pid for observer in self._observers}

    def read(self) -> TreeLine | None:
        if not self._is_following:
            return None
        self._update()
        self._note_gpu_variables()
        # An ended process's CPU time goes to whichever waited for it: a member or the runner.
        cpu_seconds, rss_bytes, observer_seconds = 0.0, 0, 0.0
        for process in self._members.values():
            with suppress(psutil.Error):
                cpu_seconds += sum(process.cpu_times()[:4])
                rss_bytes += process.memory_info().rss
        if self._parent.pid not in self._members:
            with suppress(psutil.Error):
                times = self._parent.cpu_times()
                cpu_seconds += times.children_user + times.children_system
                observer_seconds += times.user + times.system
        for observer in self._observers:
            with suppress(psutil.Error):
                observer_seconds += sum(observer.cpu_times()[:2])
        return TreeLine(
            round(cpu_seconds, 2), round(observer_seconds, 2), rss_bytes, self._gpu_variables
        )

    def describe(self, process: GpuProcess) -> ProcessLine:
        line = ProcessLine(process.pid, "unknown")
        if process.pid in self._members:
            line.owner = "workload"
        elif self._is_following and (command := read_text(f"/proc/{process.pid}/comm")):
            line.command = command
            container = workload_of(read_text(f"/proc/{process.pid}/cgroup") or "")[2]
            line.owner = "other" if container in {"", self._container} else "container"
        sources = SOURCES[ProcessLine]
        line.memory_mib = sources["memory_mib"].stored(process.memory_bytes)
        line.util_pct = sources["util_pct"].stored(process.utilization_ratio)
        return line

    def _note_gpu_variables(self) -> None:
        known = self._gpu_variables
        for pid in self._members.keys() - self._looked_at:
            variables = gpu_variables_of(pid, inherited={})
            if variables and variables not in known and len(known) < _MOST_VARIABLE_SETS:
                known.append(variables)
        self._looked_at = set(self._members)

    def _update(self) -> None:
        """Looks only at new PIDs: asking psutil for children would read all of /proc each time."""
        pids = set(psutil.pids())
        self._members = {pid: process for pid, process in self._members.items() if pid in pids}
        parents = {}
        for pid in pids - self._seen - self._members.keys() - {os.getpid()}:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                parents[process] = process.ppid()
        self._seen = pids
        while children := [child for child, parent in parents.items() if parent in self._members]:
            for child in children:
                self._members[child.pid] = child
                del parents[child]
