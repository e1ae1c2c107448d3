"""Keeps critical events in a file, so that they outlast the process that saw them.

The exporter, `rigscope check` and the benchmarks of one node share the file. It is named after
the boot id, so a reboot starts a new one, and nodes that share a folder do not share a file.
"""

import fcntl
import logging
import os
import re
import socket
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import astuple

from rigscope_exporter.health.verdict import Problem
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.sysfs import read_text

log = logging.getLogger(__name__)


class Mark(msgspec.Struct, frozen=True):
    """A point in time, in the kernel log, on the clock and on one component's counter."""

    sequence: int = -1
    wall_time: float = 0.0
    count: int = 0

    def includes(self, other: "Mark") -> bool:
        return self.joined(other) == self

    def joined(self, other: "Mark") -> "Mark":
        return Mark(*map(max, astuple(self), astuple(other)))


class Entry(msgspec.Struct):
    problem: Problem
    newest: Mark
    reset_counters: dict[str, float] = {}


class Events(msgspec.Struct):
    """The keys are `check component`. In `ended`, a check alone stands for all its components."""

    uptime_seconds: float = 0.0
    standing: dict[str, Entry] = {}
    ended: dict[str, Mark] = {}

    def has_ended(self, check: str, component: str, mark: Mark) -> bool:
        ends = (self.ended.get(key) for key in (check, f"{check} {component}"))
        return any(end and end.includes(mark) for end in ends)

    def end(self, key: str, mark: Mark) -> None:
        self.ended[key] = mark.joined(self.ended.get(key, mark))


class Ledger:
    def __init__(self, settings: ProbeSettings) -> None:
        self._settings = settings
        self._seen: tuple[object, ...] = ()
        self._unsaved: list[Callable[[Events], None]] = []
        self._path = ""
        # The events and line numbers of a saved log must not mix with those of the running kernel.
        log_path = os.path.realpath(settings.kmsg)
        is_saved = Path(log_path).is_file()
        self._suffix = f"-{zlib.crc32(os.fsencode(log_path)):08x}" if is_saved else ""
        self._uptime_seconds = 0.0
        self.events = Events()
        self.error: OSError | None = None  # why the last change is not in the file

    def follow_boot(self, uptime_seconds: float | None) -> None:
        boot_id = read_text(f"{self._settings.procfs}/sys/kernel/random/boot_id")
        name = re.sub(r"[^\w.-]", "_", boot_id or socket.gethostname())[:100]
        folder = self._settings.health_dir
        path = f"{folder}/health-{name}{self._suffix}.json" if folder else ""
        went_back = (uptime_seconds or 0) < self._uptime_seconds and uptime_seconds is not None
        if path != self._path or went_back:
            self._path, self._seen, self._unsaved, self.events = path, (), [], Events()
        self._uptime_seconds = uptime_seconds or 0.0
        if self._unsaved:
            self._save()

    def reload(self) -> bool:
        """Reads the file if another process changed it, and says whether it did."""
        try:
            status = os.stat(self._path)  # noqa: PTH116 - this runs every second
            seen: tuple[object, ...] = (status.st_ino, status.st_mtime_ns, status.st_size)
        except OSError:
            seen = ()
        if seen == self._seen:
            return False
        self._seen, self.events = seen, self._read()
        return True

    def change(self, edit: Callable[[Events], None]) -> None:
        """If the file cannot be written, the change holds in memory, and is saved later."""
        edit(self.events)
        if self._path:
            self._unsaved.append(edit)
            self._save()

    def _read(self) -> Events:
        events = Events()
        try:
            events = msgspec.json.decode(Path(self._path).read_bytes(), type=Events)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, msgspec.DecodeError) as error:
            log.warning("Cannot read the stored health events in %s: %s", self._path, error)
        # The other process may have read the uptime a little later than this one.
        if self._uptime_seconds and events.uptime_seconds > self._uptime_seconds + 60:
            events = Events()
        for edit in self._unsaved:
            edit(events)
        return events

    def _save(self) -> None:
        folder = Path(self._path).parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = os.open(folder, os.O_RDONLY)
            try:
                with suppress(OSError):  # NFS cannot lock a folder
                    fcntl.flock(lock, fcntl.LOCK_EX)
                self.events = self._read()
                self.events.uptime_seconds = self._uptime_seconds
                _replace(Path(self._path), msgspec.json.encode(self.events))
            finally:
                os.close(lock)
        except OSError as error:
            if self.error is None:
                log.warning("Cannot store health events in %s: %s", folder, error.strerror)
            self.error = error
        else:
            self._unsaved, self.error = [], None


def _replace(path: Path, data: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".health-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            os.fchmod(descriptor, 0o644)  # root's `rigscope check` writes it for the exporter too
            file.write(data)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
