"""Reads the files in which a scheduler says who holds which GPU. docs/usage.md has the format."""

import logging
import math
import os
from contextlib import suppress
from typing import Annotated, NamedTuple

import msgspec

from rigscope_exporter.probes.readings import Holder

_MOST_FILE_BYTES = 1 << 20
_REREAD_SECONDS = 5  # a file that is changed in place leaves the folder's time as it was
_Name = Annotated[str, msgspec.Meta(max_length=253)]
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e11)]  # so that milliseconds are refused

log = logging.getLogger(__name__)


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    gpus: list[_Name | int]
    user: _Name | None = None
    account: _Name | None = None
    slurm_job: _Name | int | None = None
    workload_namespace: _Name | None = None
    workload_pod_name: _Name | None = None
    start: _Seconds | None = None
    end: _Seconds | None = None


class Allocation(NamedTuple):
    holder: Holder
    gpu: str  # as the file names it, in lower case
    start: float  # in seconds since 1970
    end: float


class _File(NamedTuple):
    version: tuple[int, ...]
    entries: list[_Entry] | None  # None if it cannot be read


_Key = tuple[Holder, str, float | None]  # with the start that the file gives


class AllocationFolder:
    def __init__(self, path: str) -> None:
        self._path = path
        self._files: dict[str, _File] = {}
        self._listed: dict[_Key, Allocation] = {}
        self._version: tuple[int, ...] | None = None
        self._read_at = -math.inf
        self._is_denied = False

    @property
    def unreadable(self) -> int:
        return self._is_denied + sum(file.entries is None for file in self._files.values())

    def changes(self, now: float) -> tuple[list[Allocation], list[Allocation]] | None:
        """If the files have changed: what they list, and what has just been removed from them."""
        try:
            version = _version(os.stat(self._path))  # noqa: PTH116 - this runs every second
        except OSError:
            version = None
        if version == self._version and 0 <= now - self._read_at < _REREAD_SECONDS:
            return None
        self._version, self._read_at = version, now
        before, self._files = self._files, self._read_files()
        if self._files == before:
            return None
        earlier, self._listed = self._listed, self._allocations(now)
        removed = (earlier[key] for key in earlier.keys() - self._listed.keys())
        return list(self._listed.values()), [a._replace(end=min(a.end, now)) for a in removed]

    def _read_files(self) -> dict[str, _File]:
        files = {}
        was_denied, self._is_denied = self._is_denied, False
        try:
            with os.scandir(self._path) as listing:
                found = [file for file in listing if file.name.endswith(".json") and file.is_file()]
        except FileNotFoundError:
            return {}
        except OSError as error:
            self._is_denied = True
            if not was_denied:
                log.warning("cannot list the allocations in %s: %s", self._path, error.strerror)
            return {}
        for file in found:
            with suppress(OSError):  # it has just been removed
                version, known = _version(file.stat()), self._files.get(file.name)
                is_same = known and known.version == version
                files[file.name] = known if known and is_same else _File(version, _read(file.path))
        return files

    def _allocations(self, now: float) -> dict[_Key, Allocation]:
        found = {}
        for entry in (entry for file in self._files.values() for entry in file.entries or ()):
            holder = Holder(*(str(getattr(entry, label) or "") for label in Holder._fields))
            end = math.inf if entry.end is None else entry.end
            for gpu in entry.gpus:
                key = (holder, str(gpu).strip().lower(), entry.start)
                known = self._listed.get(key)
                # After a lapse, nothing is known about the time between.
                first_seen = known.start if known and not known.end < now < end else now
                start = first_seen if entry.start is None else entry.start
                found[key] = Allocation(holder, key[1], start, end)
        return found


def _version(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_ctime_ns, status.st_size


def _read(path: str) -> list[_Entry] | None:
    try:
        with open(path, "rb") as file:  # noqa: PTH123
            data = file.read(_MOST_FILE_BYTES + 1)
        if len(data) <= _MOST_FILE_BYTES:
            text = data.decode("utf-8-sig")
            found = msgspec.json.decode(text, type=_Entry | list[_Entry], strict=False)
            return found if isinstance(found, list) else [found]
        reason = "it is larger than 1 MiB"
    except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        reason = str(error)[:200]
    log.warning("the allocation file %s is ignored: %s", path, reason)
    return None
