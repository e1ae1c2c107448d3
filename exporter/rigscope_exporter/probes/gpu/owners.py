"""Who is using a GPU: processes summed by owner, with no PID or argument in any label."""

import pwd
import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.gpu.metrics import OWNER_LABELS
from rigscope_exporter.probes.gpu.pods import pod_of
from rigscope_exporter.probes.readings import GpuProcess, Holder, Sample, known
from rigscope_exporter.probes.sysfs import read_text

MAX_OWNERS = 16  # on one GPU; the smallest are summed into one

_Owner = tuple[str, ...]  # the values of OWNER_LABELS
_UNKNOWN: _Owner = ("", "(unknown)", "", "", "")
_OTHERS: _Owner = ("", "(other)", "", "", "")
_NAME_WAIT_SECONDS = 0.2

_SLURM_JOB = re.compile(
    r"slurm[^\n]*/(?:job_|(?=s[0-9A-Z]{13}/))(\d+|s[0-9A-Z]{13})"
)  # an id, or a SLUID
_POD_UID = re.compile(r"pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})")
_CONTAINER_ID = re.compile(r"[-/:]([0-9a-f]{12})[0-9a-f]{52}(?![0-9a-f])")


def workload_of(cgroup: str) -> tuple[str, str, str]:
    """The Slurm job, the pod's UID and the container's short id, each empty if there is none."""
    job, pod, container = (
        match[1] if (match := pattern.search(cgroup)) else ""
        for pattern in (_SLURM_JOB, _POD_UID, _CONTAINER_ID)
    )
    return job, pod.replace("_", "-"), container


class GpuOwners:
    def __init__(self, settings: ProbeSettings) -> None:
        self._settings = settings
        self._owners: dict[int, _Owner] = {}
        self._holders: dict[_Owner, Holder] = {}
        self._user_names: dict[int, str] = {}

    def forget(self) -> None:
        """Call this regularly, because a process can be renamed and a PID can be reused."""
        self._owners = {}

    def identify(self, processes: Sequence[GpuProcess]) -> list[GpuProcess]:
        """The processes, each with its holder."""
        self._owners = {p.pid: self._owners.get(p.pid) or self._look_up(p.pid) for p in processes}
        before = self._holders
        self._holders = {o: before.get(o) or self._holder(o) for o in set(self._owners.values())}
        return [replace(p, holder=self._holders[self._owners[p.pid]]) for p in processes]

    def samples(self, processes: Sequence[GpuProcess]) -> Iterator[Sample]:
        """Of the processes that were last identified."""
        groups: dict[_Owner, list[GpuProcess]] = defaultdict(list)
        for process in processes:
            groups[self._owners[process.pid]].append(process)
        if len(groups) > MAX_OWNERS:
            ranked = sorted(groups, key=lambda o: -sum(p.memory_bytes or 0 for p in groups[o]))
            others = [p for owner in ranked[MAX_OWNERS - 1 :] for p in groups.pop(owner)]
            groups[_OTHERS] += others
        for owner, members in groups.items():
            busy = _sum([member.utilization_ratio for member in members])
            values = [
                ("gpu_processes", len(members)),
                ("gpu_process_memory_bytes", _sum([member.memory_bytes for member in members])),
                ("gpu_process_utilization_ratio", busy and min(1.0, round(busy, 4))),
            ]
            yield from known(values, **dict(zip(OWNER_LABELS, owner, strict=True)))

    def _holder(self, owner: _Owner) -> Holder:
        user, _, job, uid, container = owner
        namespace, pod = pod_of(self._settings.rootfs, uid, container) if uid else ("", "")
        if pod:  # a user id inside a pod names nobody on the host
            return Holder(workload_namespace=namespace, workload_pod_name=pod)
        return Holder(user or "(unknown)", slurm_job=job)

    def _look_up(self, pid: int) -> _Owner:
        # Never cmdline: it can hold secrets, and reading it blocks on a process that is stuck.
        folder = Path(self._settings.procfs, str(pid))
        command = read_text(folder / "comm")
        if command is None:
            return _UNKNOWN
        uid = re.search(r"^Uid:\s+(\d+)", read_text(folder / "status") or "", re.MULTILINE)
        user = self._user_name(int(uid[1])) if uid else ""
        return user, command, *workload_of(read_text(folder / "cgroup") or "")

    def _user_name(self, uid: int) -> str:
        if uid not in self._user_names:
            self._user_names[uid] = str(uid)
            # A directory server that is down must not make the GPU look hung.
            finder = threading.Thread(target=self._find_user_name, args=[uid], daemon=True)
            finder.start()
            finder.join(_NAME_WAIT_SECONDS)
        return self._user_names[uid]

    def _find_user_name(self, uid: int) -> None:
        with suppress(KeyError, OSError):
            if self._settings.rootfs == "/":
                self._user_names[uid] = pwd.getpwuid(uid).pw_name
                return
            users = Path(self._settings.rootfs, "etc/passwd").read_text(errors="replace")
            if match := re.search(rf"^([^:\n]+):[^:\n]*:{uid}:", users, re.MULTILINE):
                self._user_names[uid] = match[1]


def _sum(values: Sequence[float | None]) -> float | None:
    """Unknown if any part is."""
    return None if None in values else sum(filter(None, values))
