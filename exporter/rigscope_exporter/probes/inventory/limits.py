"""The limits that cgroups and CPU affinity put on this process. psutil ignores cgroups."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.inventory.model import Limits
from rigscope_exporter.probes.sysfs import read_count, read_text


def read_limits(settings: ProbeSettings, host_cpus: int | None, host_memory_bytes: int) -> Limits:
    cpus = [quota for folder in _folders(settings, "cpu") if (quota := _cpu_quota(folder))]
    if hasattr(os, "sched_getaffinity"):
        cpus.append(len(os.sched_getaffinity(0)))
    memory = [
        limit
        for folder in _folders(settings, "memory")
        for name in ("memory.max", "memory.limit_in_bytes")
        if (limit := read_count(folder / name)) is not None
    ]
    # Version 1 spells "no limit" as a huge number, which this drops too.
    return Limits(
        cpus=min((limit for limit in cpus if host_cpus and limit < host_cpus), default=None),
        memory_bytes=min((limit for limit in memory if limit < host_memory_bytes), default=None),
    )


def _folders(settings: ProbeSettings, controller: str) -> Iterator[Path]:
    """Our own cgroup and its ancestors, any of which may hold the tightest limit."""
    # A container's own /sys has its cgroup at the root. The host's, if mounted, has it elsewhere.
    is_host_mount = settings.sysfs != "/sys" and settings.rootfs != "/"
    root = Path("/sys" if is_host_mount else settings.sysfs, "fs/cgroup")
    for line in (read_text(Path(settings.procfs, "self/cgroup")) or "").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own = PurePosixPath(path.lstrip("/"))
            if ".." not in own.parts:
                yield from (root / controllers / folder for folder in (own, *own.parents))


def _cpu_quota(folder: Path) -> float | None:
    version_1 = (read_text(folder / f"cpu.cfs_{name}_us") or "" for name in ("quota", "period"))
    quota, _, period = (read_text(folder / "cpu.max") or " ".join(version_1)).partition(" ")
    valid = quota.isdecimal() and period.isdecimal() and int(period)
    return int(quota) / int(period) if valid else None
