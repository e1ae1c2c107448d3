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
    FoundRun,
    RunFolders,
    read_records,
)
from rigscope.results.tables.reading import TABLE_SUFFIXES, read_table
from rigscope.servers import environment
from rigscope.servers.exporters import exporter_url
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.records.record import Record

SOURCES_HELP = "a run id, KEY=VALUE, a host, a subject, a file, a folder or an exporter's URL"

_FIELDS = ("kind", "subject", "case", "variant", "hostname", "status", "group_id")
_FILE_SUFFIXES = {".json", *TABLE_SUFFIXES}
_OWN_FILES = (RECORD_FILE, SPARE_PREFIX + ANALYSIS_FILE, ANALYSIS_FILE)
_LEAST_ID_PART = 4


class NothingFoundError(UsageError):
    """The text is valid, but no run matches it."""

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
    def _local(self) -> tuple[list[FoundRun], set[Path]]:
        unreadable: set[Path] = set()
        return merge_runs(self._in_runs(self._folders, unreadable)), unreadable

    @property
    def local(self) -> list[FoundRun]:
        return self._local[0]

    def select_all(self) -> list[FoundRun]:
        self.unreadable.update(self._local[1])
        return self.local

    def select(self, texts: Iterable[str]) -> list[FoundRun]:
        """The runs that the texts name, oldest first and each only once."""
        return merge_runs(run for text in texts for run in self.stream(text))

    def stream(self, text: str) -> Iterator[FoundRun]:
        """Reads the runs one by one, so that a caller can stop early. They are not sorted."""
        path = Path(text).expanduser()
        is_address = re.fullmatch(r"[\w.-]+:\d{4,5}", text) and not self._by_name(text, "subject")
        is_url = is_address or ("://" in text and "=" not in text)
        runs: Iterator[FoundRun] = iter(())
        if is_url:
            runs = self._in_exporter(exporter_url(text))
        elif _exists(path):
            runs = self._in_path(path)
        if first := next(runs, None):
            yield first
            yield from runs
        elif is_url:
            raise NothingFoundError(f"{text} holds no run.")
        else:
            yield from self._in_data_folder(text, path)

    def _in_data_folder(self, text: str, path: Path) -> list[FoundRun]:
        if "=" not in text and ("/" in text or path.suffix.lower() in _FILE_SUFFIXES):
            if found := self._by_name(text, "subject"):  # a model's name may contain a slash
                return found
            problem = "holds no run" if _exists(path) else "does not exist"
            raise NothingFoundError(f"{text} {problem}.")
        if found := self._by_words(text):
            return found
        raise NothingFoundError(
            f"{text} is not a file, and matches no run in {self._folders.root}.",
            did_you_mean(text, self._names()),
        )

    def _by_words(self, text: str) -> list[FoundRun]:
        key, equals, value = text.partition("=")
        if equals:
            return [run for run in self.select_all() if has_value(run.record, key, value)]
        return (
            self._by_name(text, "hostname") or self._by_id(text) or self._by_name(text, "subject")
        )

    def _by_name(self, text: str, field: str) -> list[FoundRun]:
        found = [run for run in self.local if text.lower() == getattr(run.record, field).lower()]
        if found:
            self.unreadable.update(self._local[1])
        return found

    def _by_id(self, text: str) -> list[FoundRun]:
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

    def _in_path(self, path: Path) -> Iterator[FoundRun]:
        if not path.is_dir():
            if path.suffix.lower() in TABLE_SUFFIXES:
                yield from map(FoundRun, read_table(path, self._warn))
            else:
                folder = path.parent if path.name == RECORD_FILE else None
                yield from (FoundRun(document.record, folder) for document in read_records(path))
        elif own := next((path / name for name in _OWN_FILES if _exists(path / name)), None):
            yield from self._in_path(own)
        elif _exists(path / "runs"):
            yield from self._in_runs(RunFolders(path), self.unreadable)
        else:
            yield from self._in_runs(RunFolders(path.parent, path), self.unreadable)
            yield from self._in_files(path)

    def _in_files(self, folder: Path) -> Iterator[FoundRun]:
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

    def _in_runs(self, folders: RunFolders, unreadable: set[Path]) -> Iterator[FoundRun]:
        """Adds the folders that have no valid record to `unreadable`."""
        readable = set()
        for run_id in folders.run_ids():
            try:
                yield FoundRun(folders.read(run_id).record, folders.root / run_id)
                readable.add(run_id)
            except UsageError as error:
                self._warn(f"Skipped: {error}")
        unreadable.update(folders.without_record(readable))

    def _in_exporter(self, url: str) -> Iterator[FoundRun]:
        from rigscope.results.push import stored_runs  # noqa: PLC0415 - requests is slow to load

        token = environment.token_for(url, environment.push_url(None), self._token_variable)
        try:
            for run in stored_runs(url, token):
                yield FoundRun(msgspec.convert(run, Record))
        except msgspec.ValidationError as error:
            raise UsageError(
                f"{url} gave a run that cannot be read ({error}). Upgrade rigscope."
            ) from None


def has_value(record: Record, key: str, value: str) -> bool:
    """`key` is a tag, or else a field such as `variant`."""
    if key in (record.tags or {}):
        return str((record.tags or {})[key]) == value
    key = {"host": "hostname", "group": "group_id"}.get(key, key)
    return key in _FIELDS and (getattr(record, key) or "") == value


def merge_runs(runs: Iterable[FoundRun]) -> list[FoundRun]:
    """Oldest first. Keeps the most complete copy of each run, since an export lacks parts."""

    def completeness(run: FoundRun) -> tuple[bool, ...]:
        named = "hostname" in (run.record.inventory or {})
        is_accepted = bool(run.record.accepted_as_base)
        return run.folder is not None, is_accepted, run.record.telemetry is not None, named

    kept: dict[str, FoundRun] = {}
    for run in runs:
        if (other := kept.get(run.record.run_id)) is None or completeness(run) > completeness(
            other
        ):
            kept[run.record.run_id] = run
    return sorted(kept.values(), key=lambda run: (run.record.ended_at, run.record.run_id))


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a name too long to be a path's, or a folder that is not ours
        return False
