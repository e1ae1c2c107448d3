"""The host's mount table, and which of its filesystems are worth watching."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

from rigscope_exporter.probes.base import ProbeSettings

Kind = Literal["local", "network", "memory"]

_IMAGES = {"squashfs", "iso9660", "erofs", "udf", "cramfs", "fuse.snapfuse", "fuse.squashfuse"}
_NETWORK = {
    *("nfs", "nfs4", "cifs", "smb3", "ceph", "lustre", "gpfs", "beegfs", "wekafs", "panfs"),
    *("glusterfs", "9p", "virtiofs"),
}
_MEMORY_MOUNTPOINTS = {"/", "/tmp", "/dev/shm"}  # noqa: S108 - the ones that jobs write to
# Mounts that come and go with containers, under names that never repeat.
_TRANSIENT = re.compile(
    r"/(proc|sys|snap|run(?!/media/))/"
    r"|/var/lib/(docker|containerd|containers|lxcfs)/.*[0-9a-f]{32}|/var/lib/lxcfs"
    r"|.*/(pods/[0-9a-f-]{32,36}|plugins/kubernetes\.io)/"
)
_REMOUNTED_ON_ERRORS = {"ext2", "ext3", "ext4", "btrfs", "xfs", "f2fs"}
# Since Linux 6.15, ext4 stays `rw` after an error and shows one of these.
_STOPPED = {"emergency_ro", "shutdown"}


class Mount(NamedTuple):
    mountpoint: str
    device: str  # the same for every mount of one filesystem
    source: str
    fstype: str
    options: frozenset[str]  # of the filesystem, which all of its mounts share
    is_meant_for_writing: bool

    @property
    def refuses_writes(self) -> bool:
        return self.is_meant_for_writing and not self.options.isdisjoint({"ro", *_STOPPED})

    @property
    def kind(self) -> Kind | None:
        """None for a filesystem that holds no files of users, or that is always full."""
        if self.fstype in _IMAGES:
            return None
        if self.fstype in _NETWORK:
            return "network"
        if self.fstype.partition(".")[0] == "fuse":  # a user's own mount refuses other users
            is_private = "allow_other" not in self.options and "user_id=0" not in self.options
            return None if is_private else "network"
        if self.fstype == "tmpfs":
            return "memory" if self.mountpoint in _MEMORY_MOUNTPOINTS else None
        is_disk = self.source.startswith("/dev/") or self.fstype == "zfs"
        return "local" if is_disk or self.mountpoint == "/" else None


def parse_mountinfo(text: str) -> list[Mount]:
    """After an error the kernel marks the filesystem `ro`, and leaves its mounts `rw`."""
    mounts = []
    for line in text.split("\n"):
        match [part.split(" ") for part in line.rstrip("\r").split(" - ", 1)]:
            case [[_, _, device, _, mountpoint, flags, *_], [fstype, source, options, *_]]:
                is_rw = "rw" in flags.split(",")
                shared = frozenset(options.split(","))
                mounts.append(Mount(_unescape(mountpoint), device, source, fstype, shared, is_rw))
    return mounts


def parse_mounts(text: str) -> list[Mount]:
    """The older table, which has one `ro` for both the mount and the filesystem."""
    rows = (line.rstrip("\r").split(" ") for line in text.split("\n"))
    return [_from_row(row[0], _unescape(row[1]), row[2], row[3]) for row in rows if row[3:]]


def _from_row(source: str, mountpoint: str, fstype: str, options: str) -> Mount:
    flags = frozenset(options.split(","))
    was_remounted = fstype in _REMOUNTED_ON_ERRORS and (
        mountpoint == "/" or "errors=remount-ro" in flags
    )
    device = mountpoint if fstype == "tmpfs" else source
    return Mount(mountpoint, device, source, fstype, flags, "ro" not in flags or was_remounted)


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-3][0-7]{2})", lambda code: chr(int(code[1], 8)), path)


def _read(procfs: str, name: str) -> str:
    try:
        return Path(procfs, name).read_bytes().decode(errors="replace")
    except OSError:
        return ""


def host_mounts(settings: ProbeSettings) -> list[Mount]:
    """Process 1's table, because a sandbox or a container changes our own."""
    if sys.platform != "linux":
        rows = psutil.disk_partitions()
        return [_from_row(row.device, row.mountpoint, row.fstype, row.opts) for row in rows]
    procfs = settings.procfs
    mounts = parse_mountinfo(_read(procfs, "1/mountinfo")) or parse_mounts(
        _read(procfs, "1/mounts")
    )
    if not mounts and settings.rootfs == "/":  # procfs may hide other users' processes
        return parse_mountinfo(_read(procfs, "self/mountinfo"))
    return mounts


def path_of(mount: Mount, rootfs: str) -> str:
    return (rootfs.rstrip("/") + mount.mountpoint).rstrip("/") or "/"


def out_of_reach(mounts: Iterable[Mount], settings: ProbeSettings) -> set[Mount]:
    """The mounts whose path leads this process to another filesystem, as a private /tmp does."""
    own = {
        m.mountpoint: m.device for m in parse_mountinfo(_read(settings.procfs, "self/mountinfo"))
    }
    if (settings.rootfs.rstrip("/") or "/") not in own:
        return set()
    return {mount for mount in mounts if own.get(path_of(mount, settings.rootfs)) != mount.device}


def worth_watching(table: list[Mount]) -> list[Mount]:
    """One mount of each filesystem, shortest path first."""
    # Asking about a folder that is mounted on demand would keep it mounted for ever.
    on_demand = tuple(f"{mount.mountpoint}/" for mount in table if mount.fstype == "autofs")
    on_top = {mount.mountpoint: mount for mount in table}.values()
    lasting = [
        mount
        for mount in on_top
        if mount.kind
        and not _TRANSIENT.match(mount.mountpoint)
        and not (mount.kind == "network" and mount.mountpoint.startswith(on_demand))
    ]
    chosen: dict[str, Mount] = {}
    for mount in sorted(lasting, key=lambda m: (not m.is_meant_for_writing, len(m.mountpoint))):
        chosen.setdefault(mount.device, mount)
    return sorted(chosen.values(), key=lambda mount: len(mount.mountpoint))
