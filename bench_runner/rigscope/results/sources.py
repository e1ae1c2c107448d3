"""Finds the runs that a user means: by id, tag or host, or in a file, a folder or an exporter."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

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
from rigscope.servers.exporters import exporter_url, is_address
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
        self,
        data_dir: Path,
        warn: Callable[[str], None],
        token_variable: str | None = None,
        *,
        holds_local: bool = True,
    ) -> None:
        """Without `holds_local`, `stream` reads the data folder anew, and keeps none of it."""
        self._folders, self._warn, self._token_variable = RunFolders(data_dir), warn, token_variable
        self._holds_local = holds_local
        # Run folders and files that might have been selected, had they been readable.
        self.unreadable: set[Path] = set()
        self._unreadable_local: set[Path] = set()

    @cached_property
    def local(self) -> list[FoundRun]:
        return merge_runs(self._in_runs(self._folders, self._unreadable_local))

    def each_local(self) -> Iterator[FoundRun]:
        if self._holds_local:
            return iter(self.local)
        return self._in_runs(self._folders, self._unreadable_local)

    def select_all(self) -> list[FoundRun]:
        runs = self.local
        self.unreadable |= self._unreadable_local
        return runs

    def select(self, texts: Iterable[str]) -> list[FoundRun]:
        """The runs that the texts name, oldest first and each only once."""
        return merge_runs(run for text in texts for run in self.stream(text))

    def stream(self, text: str) -> Iterator[FoundRun]:
        """Reads the runs one by one, so that a caller can stop early. They are not sorted."""
        path = Path(text).expanduser()
        is_url = is_address(text) and ("://" in text or not self._is_subject(text))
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

    def _is_subject(self, text: str) -> bool:
        return any(run.record.subject.lower() == text.lower() for run in self.each_local())

    def _in_data_folder(self, text: str, path: Path) -> Iterator[FoundRun]:
        is_path = "=" not in text and ("/" in text or path.suffix.lower() in _FILE_SUFFIXES)
        meanings = _meanings(text)
        if is_path:  # a model's name may contain a slash
            meanings = {"subject": meanings["subject"]}
        counts = Counter(
            name for run in self.each_local() for name, fits in meanings.items() if fits(run.record)
        )
        meaning = next((name for name in meanings if counts[name]), None)
        if meaning in {"value", "hostname", "subject"} or "=" in text:
            self.unreadable |= self._unreadable_local
        if meaning == "part of an id" and counts[meaning] > 1:
            raise UsageError(f"{counts[meaning]} runs match {text!r}. Give more of the id.")
        if meaning:
            return (run for run in self.each_local() if meanings[meaning](run.record))
        if is_path:
            problem = "holds no run" if _exists(path) else "does not exist"
            raise NothingFoundError(f"{text} {problem}.")
        raise NothingFoundError(
            f"{text} is not a file, and matches no run in {self._folders.root}.",
            did_you_mean(text, self._names()),
        )

    def _names(self) -> set[str]:
        names = set()
        for record, _ in self.each_local():
            names |= {record.hostname, record.subject}
            names |= {f"{key}={value}" for key, value in (record.tags or {}).items()}
            if record.variant:
                names.add(f"variant={record.variant}")
        return names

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
        for name in folders.each_started():
            if (folder := folders.root / name) in unreadable:
                continue
            try:
                yield FoundRun(folders.read(name).record, folder)
            except UsageError as error:
                unreadable.add(folder)
                if folders.has_record(name):
                    self._warn(f"Skipped: {error}")

    def _in_exporter(self, url: str) -> Iterator[FoundRun]:
        from rigscope.results.stored_runs import StoredRuns  # noqa: PLC0415 - requests loads slowly

        token = environment.token_for(url, environment.push_url(None), self._token_variable)
        return (FoundRun(document.record) for document in StoredRuns(url, token).newest_first())


def _meanings(text: str) -> dict[str, Callable[[Record], bool]]:
    """What a word may say about a run. The first meaning that fits any run is taken."""
    key, equals, value = text.partition("=")
    if equals:
        return {"value": lambda record: has_value(record, key, value)}
    return {
        "hostname": lambda record: record.hostname.lower() == text.lower(),
        "id": lambda record: text in {record.run_id, record.group_id},
        "part of an id": lambda record: (
            len(text) >= _LEAST_ID_PART
            and (record.run_id.startswith(text) or record.run_id.endswith(text))
        ),
        "subject": lambda record: record.subject.lower() == text.lower(),
    }


def has_value(record: Record, key: str, value: str) -> bool:
    """`key` is a tag, or else a field such as `variant`."""
    if key in (record.tags or {}):
        return str((record.tags or {})[key]) == value
    key = {"host": "hostname", "group": "group_id"}.get(key, key)
    return key in _FIELDS and (getattr(record, key) or "") == value


def completeness(run: FoundRun) -> int:
    """Ranks the copies of one run, since an export lacks parts."""
    least_important_first = (
        "hostname" in (run.record.inventory or {}),
        run.record.telemetry is not None,
        bool(run.record.accepted_as_base),
        run.folder is not None,
    )
    return sum(has << place for place, has in enumerate(least_important_first))


def merge_runs(runs: Iterable[FoundRun]) -> list[FoundRun]:
    """Oldest first. Keeps the most complete copy of each run."""
    kept: dict[str, FoundRun] = {}
    for run in runs:
        other = kept.get(run.record.run_id)
        if other is None or completeness(run) > completeness(other):
            kept[run.record.run_id] = run
    return sorted(kept.values(), key=lambda run: (run.record.ended_at, run.record.run_id))


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # a name too long to be a path's, or a folder that is not ours
        return False
