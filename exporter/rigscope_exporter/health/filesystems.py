"""Checks of the host's filesystems."""

from collections.abc import Iterator
from typing import NamedTuple

from rigscope_exporter.health.base import Check, Fault, Unchecked, Verdict
from rigscope_exporter.health.look import CannotCheckError, Look
from rigscope_exporter.probes.readings import Labels, Reading

_GIB = 2**30
_NOT_FOR_JOBS = ("/boot/", "/efi/", "/media/", "/run/media/")
_METRICS = ("up", "size_bytes", "available_bytes", "inodes", "free_inodes")


class _Limit(NamedTuple):
    """What is free must be below both the share and the amount: 4% of 100 TB is plenty."""

    share: float
    free_bytes: int
    free_inodes: int


_FULL = _Limit(0.01, _GIB, 1000)
_NEARLY_FULL = _Limit(0.05, 50 * _GIB, 1_000_000)


class _Filesystem(NamedTuple):
    info: Labels
    values: dict[str, float]  # by the names in _METRICS

    def fault(self, what: str) -> Fault:
        path = self.info["mountpoint"]
        return Fault(path, f"The filesystem {path} {what}.", {"mountpoint": path})

    def shortage(self, limit: _Limit) -> str | None:
        size, free = self.values.get("size_bytes"), self.values.get("available_bytes", 0)
        if size and free < min(limit.share * size, limit.free_bytes):
            return f"has {free / _GIB:,.1f} of {size / _GIB:,.1f} GiB free"
        inodes, free = self.values.get("inodes"), self.values.get("free_inodes", 0)
        if inodes and free < min(limit.share * inodes, limit.free_inodes):
            return f"has {free:,.0f} of {inodes:,.0f} inodes free"
        return None

    @property
    def stops_jobs_here(self) -> bool:
        """A shared filesystem is as full on every node, and tmpfs is often filled by one job."""
        return self.info["kind"] == "local" and self.shortage(_FULL) is not None


def _device(look: Look) -> Reading:
    for device in look.report("host").devices:
        if look.samples(device, "host_filesystem_info"):
            return device
    raise CannotCheckError(f"The host's mount table was not read from {look.settings.procfs}.")


def _filesystems(look: Look) -> list[_Filesystem]:
    device = _device(look)
    infos = look.samples(device, "host_filesystem_info")
    found = {info.labels["mountpoint"]: _Filesystem(info.labels, {}) for info in infos}
    for name in _METRICS:
        for sample in look.samples(device, f"host_filesystem_{name}"):
            found[sample.labels["mountpoint"]].values[name] = sample.value
    return [each for path, each in found.items() if not f"{path}/".startswith(_NOT_FOR_JOBS)]


def _written_to(look: Look) -> list[_Filesystem]:
    found = [each for each in _filesystems(look) if each.info["access"] == "rw"]
    if not any(each.values for each in found):
        raise CannotCheckError(
            f"No writable filesystem could be read under {look.settings.rootfs}."
        )
    return found


def _full(look: Look) -> Iterator[Verdict]:
    for each in _written_to(look):
        if each.stops_jobs_here:
            yield each.fault(f"is full: it {each.shortage(_FULL)}")
        elif not each.values:
            yield Unchecked(each.info["mountpoint"], "This process cannot reach the filesystem.")


def _nearly_full(look: Look) -> Iterator[Verdict]:
    for each in _written_to(look):
        if (shortage := each.shortage(_NEARLY_FULL)) and not each.stops_jobs_here:
            yield each.fault(shortage)


def _read_only(look: Look) -> Iterator[Verdict]:
    for each in _filesystems(look):
        if each.info["access"] == "forced_ro":
            yield each.fault("is meant to be written, but has become read-only")


def _hung(look: Look) -> Iterator[Verdict]:
    for each in _filesystems(look):
        if each.values.get("up") == 0:
            yield each.fault(f"({each.info['fstype']}) does not answer, or answers with an error")
    if skipped := look.value(_device(look), "host_filesystems_skipped"):
        yield Unchecked("other filesystems", f"{skipped:.0f} are beyond the limit and not read.")


def _limit_text(limit: _Limit) -> str:
    return (
        f"less than {limit.share:.0%} and less than {limit.free_bytes // _GIB} GiB free, or less "
        f"than {limit.share:.0%} and fewer than {limit.free_inodes:,} of its inodes free"
    )


_FREE_SPACE = "Delete files. `df -h` and `df -i` show whether space or inodes have run out."

CHECKS = (
    Check(
        code="filesystem_full",
        severity="critical",
        title="A local filesystem is full",
        cause=f"A writable local filesystem has {_limit_text(_FULL)}.",
        fix=_FREE_SPACE,
        judge=_full,
        alert="RigscopeFilesystemFull",
        probes=("host",),
    ),
    Check(
        code="filesystem_nearly_full",
        severity="warning",
        title="A filesystem is running out of space",
        cause=f"A writable filesystem has {_limit_text(_NEARLY_FULL)}. A full network filesystem "
        "or tmpfs is also reported here.",
        fix=_FREE_SPACE,
        judge=_nearly_full,
        alert="RigscopeFilesystemNearlyFull",
        alert_for="5m",
        probes=("host",),
    ),
    Check(
        code="filesystem_read_only",
        severity="critical",
        title="A filesystem has become read-only",
        cause="The kernel stopped the writes to a filesystem that was mounted for writing.",
        fix="Drain the node. Look for disk errors in `dmesg`, repair the filesystem with `fsck`, "
        "and mount it again.",
        judge=_read_only,
        alert="RigscopeFilesystemReadOnly",
        probes=("host",),
    ),
    Check(
        code="filesystem_hung",
        severity="critical",
        title="A filesystem does not answer",
        cause="A filesystem did not report its free space in time, or gave an error such as "
        "`Stale file handle`.",
        fix="Check the file server and the network, or the disk. Then mount the filesystem again.",
        judge=_hung,
        alert="RigscopeFilesystemHung",
        alert_for="1m",
        probes=("host",),
    ),
)
