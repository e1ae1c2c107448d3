"""The host's filesystems: their space and inodes, and whether they answer and accept writes."""

import time
from collections.abc import Iterator

from rigscope_exporter.probes.base import Device, ProbeSettings
from rigscope_exporter.probes.filesystems import mounts
from rigscope_exporter.probes.filesystems.mounts import Mount
from rigscope_exporter.probes.filesystems.usage import Usage, UsageRequest
from rigscope_exporter.probes.readings import Metric, Sample, known

MOST_FILESYSTEMS = 64

_AT = ("mountpoint",)
# fmt: off
FILESYSTEM_METRICS = (
    Metric("host_filesystem_info",
           "A filesystem. `kind` is local, network or memory. `access` is rw, ro if it was mounted "
           "read-only on purpose, or forced_ro if the kernel stopped the writes.",
           (*_AT, "fstype", "kind", "access")),
    Metric("host_filesystem_up", "1 if the filesystem answers. 0 if it hangs or fails.", _AT),
    Metric("host_filesystem_size_bytes", "Size of a filesystem.", _AT),
    Metric("host_filesystem_available_bytes", "Free space for ordinary users.", _AT),
    Metric("host_filesystem_inodes", "How many files the filesystem can hold.", _AT),
    Metric("host_filesystem_free_inodes", "How many more files the filesystem can hold.", _AT),
    Metric("host_filesystems_skipped", f"Filesystems beyond the {MOST_FILESYSTEMS} that are read."),
)
# fmt: on

_LATER_WAIT_SECONDS = 0.2


class Filesystems(Device):
    def __init__(self, settings: ProbeSettings) -> None:
        super().__init__("filesystems", {})
        self._settings = settings
        self._requests: dict[Mount, UsageRequest] = {}
        self._readings: dict[Mount, list[Sample]] = {}
        self._is_first = True

    def read_fast(self) -> Iterator[Sample]:
        return iter(())

    def read_slow(self) -> Iterator[Sample]:
        found = mounts.worth_watching(mounts.host_mounts(self._settings))
        watched = found[:MOST_FILESYSTEMS]
        hidden = mounts.out_of_reach(watched, self._settings)
        self._ask([mount for mount in watched if mount not in hidden])
        self._readings = {mount: self._reading(mount) for mount in self._requests}
        self._is_first = False
        if len(found) > len(watched):
            yield Sample("host_filesystems_skipped", len(found) - len(watched))
        for mount in watched:
            yield _info(mount)
            yield from self._readings.get(mount, ())

    def _ask(self, watched: list[Mount]) -> None:
        """Asks each mount, unless it has yet to answer the last request."""
        pending = {mount: ask for mount, ask in self._requests.items() if ask.is_pending}
        new = {
            mount: UsageRequest(mount, mounts.path_of(mount, self._settings.rootfs))
            for mount in watched
            if mount not in pending
        }
        # `rigscope check` cannot wait for later readings, so the first decides what is hung.
        first_seconds = self._settings.waits.check_answer_seconds
        seconds = first_seconds if self._is_first else _LATER_WAIT_SECONDS
        deadline = time.monotonic() + min(seconds, self._settings.silent_seconds / 2)
        for request in new.values():
            request.wait(deadline)
        for mount, request in self._requests.items():
            if mount in new and new[mount].is_pending:  # a slow mount's answer comes a reading late
                self._readings[mount] = _answer(mount, request)
        self._requests = {mount: pending.get(mount) or new[mount] for mount in watched}

    def _reading(self, mount: Mount) -> list[Sample]:
        request = self._requests[mount]
        if not request.is_pending:
            return _answer(mount, request)
        if self._is_first or time.monotonic() - request.started > self._settings.silent_seconds:
            return [Sample("host_filesystem_up", 0, {"mountpoint": mount.mountpoint})]
        return self._readings.get(mount, [])


def _info(mount: Mount) -> Sample:
    access = "rw" if mount.is_meant_for_writing else "ro"
    labels = {
        "mountpoint": mount.mountpoint,
        "fstype": mount.fstype,
        "kind": mount.kind or "",
        "access": "forced_ro" if mount.refuses_writes else access,
    }
    return Sample("host_filesystem_info", 1, labels)


def _answer(mount: Mount, request: UsageRequest) -> list[Sample]:
    if request.usage:
        return known(_values(request.usage), mountpoint=mount.mountpoint)
    if request.has_failed:
        return [Sample("host_filesystem_up", 0, {"mountpoint": mount.mountpoint})]
    return []


def _values(usage: Usage) -> Iterator[tuple[str, int]]:
    yield "host_filesystem_up", 1
    if usage.blocks:
        yield "host_filesystem_size_bytes", usage.blocks * usage.block_bytes
        yield "host_filesystem_available_bytes", usage.available_blocks * usage.block_bytes
    if 0 <= usage.free_inodes <= usage.inodes and usage.inodes:  # Btrfs has no fixed number
        yield "host_filesystem_inodes", usage.inodes
        yield "host_filesystem_free_inodes", usage.free_inodes
