"""Finds the runs that a user means: by id, tag or host, or in a file, a folder or an exporter."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from rigscope.results.folders import (
    ANALYSIS_FILE,
    RECORD_FILE,
    SPARE_PREFIX,
    Found,
    RunFolders,
    read_records,
)
from rigscope.results.tables.reading import TABLE_SUFFIXES, read_table
from rigscope.servers import environment
from rigscope.servers.exporters import exporter_url
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.records.record import Record

HELP = "a run id, KEY=VALUE, a host, a subject, a file, a folder or an exporter's URL"

_FIELDS = ("kind", "subject", "case", "variant", "hostname", "status", "group_id")
_FILE_SUFFIXES = {".json", *TABLE_SUFFIXES}
_OWN_FILES = (RECORD_FILE, SPARE_PREFIX + ANALYSIS_FILE, ANALYSIS_FILE)
_LEAST_ID_PART = 4


class NothingFoundError(UsageError):
    """The words were understood, and no run matches them."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message + hint)
        self.hint = hint


class Sources:
    def __init__(
        self, data_dir: Path, warn: Callable[[str], None], token_variable: str | None = None
    ) -> None:
        self._folders, self._warn, self._token_variable = RunFolders(data_dir), warn, token_variable
        # Run folders and files that might have been selected, had they been readable.
        self.unreadable: set[Path] = set()

    @cached_property
    def _local(self) -> tuple[list[Found], list[Path]]:
        return self._read(self._folders)

    @property
    def local(self) -> list[Found]:
        return self._local[0]

    def select_all(self) -> list[Found]:
        self.unreadable.update(self._local[1])
        return self.local

    def select(self, texts: Iterable[str]) -> list[Found]:
        """Oldest first, each once."""
        return merged(run for text in texts for run in self._select(text))

    def _select(self, text: str) -> list[Found]:
        path = Path(text).expanduser()
        is_address = re.fullmatch(r"[\w.-]+:\d{4,5}", text) and not self._by_name(text, "subject")
        if is_address or ("://" in text and "=" not in text):
            found, why = self._in_exporter(exporter_url(text)), "holds no run"
        elif _exists(path) and (found := list(self._in_path(path))):
            return found
        elif "=" not in text and ("/" in text or path.suffix.lower() in _FILE_SUFFIXES):
            found = self._by_name(text, "subject")  # a model's may have a slash
            why = "holds no run" if _exists(path) else "does not exist"
        elif found := self._by_words(text):
            return found
        else:
            hint = did_you_mean(text, self._names())
            raise NothingFoundError(f"{text} is no file, and no run in {self._folders.root}.", hint)
        if not found:
            raise NothingFoundError(f"{text} {why}.")
        return found

    def _by_words(self, text: str) -> list[Found]:
        key, equals, value = text.partition("=")
        if equals:
            return [run for run in self.select_all() if has(run.record, key, value)]
        return (
            self._by_name(text, "hostname") or self._by_id(text) or self._by_name(text, "subject")
        )

    def _by_name(self, text: str, field: str) -> list[Found]:
        found = [run for run in self.local if text.lower() == getattr(run.record, field).lower()]
        if found:
            self.unreadable.update(self._local[1])
        return found

    def _by_id(self, text: str) -> list[Found]:
        exact = [run for run in self.local if text in {run.record.run_id, run.record.group_id}]
        ids = ((run, run.record.run_id) for run in self.local)
        partial = [run for run, name in ids if name.startswith(text) or name.endswith(text)]
        if not exact and len(partial) > 1 and len(text) >= _LEAST_ID_PART:
            raise UsageError(f"{len(partial)} runs match {text!r}. Give more of the id.")
        return exact or (partial if len(text) >= _LEAST_ID_PART else [])

    def _names(self) -> set[str]:
        records = [run.record for run in self.local]
        tags = {f"{key}={value}" for r in records for key, value in (r.tags or {}).items()}
        return (
            tags
            | {name for r in records for name in (r.hostname, r.subject)}
            | {f"variant={r.variant}" for r in records if r.variant}
        )

    def _in_path(self, path: Path) -> Iterator[Found]:
        if not path.is_dir():
            if path.suffix.lower() in TABLE_SUFFIXES:
                yield from map(Found, read_table(path, self._warn))
            else:
                folder = path.parent if path.name == RECORD_FILE else None
                yield from (Found(document.record, folder) for document in read_records(path))
        elif own := next((path / name for name in _OWN_FILES if _exists(path / name)), None):
            yield from self._in_path(own)
        elif _exists(path / "runs"):
            yield from self._in_runs(RunFolders(path))
        else:
            yield from self._in_runs(RunFolders(path.parent, path))
            yield from self._in_files(path)

    def _in_files(self, folder: Path) -> Iterator[Found]:
        names = sorted(folder.glob("[!.]*"))
        files = [file for file in names if file.suffix.lower() in _FILE_SUFFIXES and file.is_file()]
        newest = max(reversed(files), key=lambda file: file.stat().st_mtime, default=None)
        for file in files:
            try:
                yield from self._in_path(file)
            except UsageError as error:
                self._warn(f"Skipped: {error}")
                if file == newest:
                    self.unreadable.add(file)

    def _in_runs(self, folders: RunFolders) -> list[Found]:
        found, unreadable = self._read(folders)
        self.unreadable.update(unreadable)
        return found

    def _read(self, folders: RunFolders) -> tuple[list[Found], list[Path]]:
        found = []
        for run_id in folders.run_ids():
            try:
                found.append(Found(folders.read(run_id).record, folders.root / run_id))
            except UsageError as error:
                self._warn(f"Skipped: {error}")
        readable = {run.folder.name for run in found if run.folder}
        return merged(found), folders.without_record(readable)

    def _in_exporter(self, url: str) -> list[Found]:
        from rigscope.results.push import stored_runs  # noqa: PLC0415 - requests is slow to load

        token = environment.token_for(url, environment.push_url(None), self._token_variable)
        try:
            return [Found(msgspec.convert(run, Record)) for run in stored_runs(url, token)]
        except msgspec.ValidationError as error:
            raise UsageError(
                f"{url} gave a run that cannot be read ({error}). Is it newer?"
            ) from None


def has(record: Record, key: str, value: str) -> bool:
    """A tag, or else a field such as `variant`."""
    if key in (record.tags or {}):
        return str((record.tags or {})[key]) == value
    key = {"host": "hostname", "group": "group_id"}.get(key, key)
    return key in _FIELDS and (getattr(record, key) or "") == value


def merged(runs: Iterable[Found]) -> list[Found]:
    """A run's fullest copy is kept: an export lacks its telemetry, and perhaps its names."""

    def fullness(run: Found) -> tuple[bool, ...]:
        named = "hostname" in (run.record.inventory or {})
        is_accepted = bool(run.record.accepted_as_base)
        return run.folder is not None, is_accepted, run.record.telemetry is not None, named

    kept: dict[str, Found] = {}
    for run in runs:
        if (other := kept.get(run.record.run_id)) is None or fullness(run) > fullness(other):
            kept[run.record.run_id] = run
    return sorted(kept.values(), key=lambda run: (run.record.ended_at, run.record.run_id))


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a name too long to be a path's, or a folder that is not ours
        return False
