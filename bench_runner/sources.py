"""Finds the runs that a user means: by id, tag or host, or in a file, a folder or an exporter."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

import msgspec

from bench_runner import environment
from bench_runner.datasets.reading import TABLE_SUFFIXES, read_table
from bench_runner.delivery import exporter_url
from bench_runner.output.folders import ANALYSIS_FILE, RECORD_FILE, Found, RunFolders, read_records
from exporter.errors import UsageError, did_you_mean
from exporter.results.record import Record

HELP = "a run id, KEY=VALUE, a host, a file, a folder or an exporter's URL"

_FIELDS = ("kind", "subject", "case", "variant", "hostname", "status", "group_id")
_LEAST_ID_PART = 4


class NothingFoundError(UsageError):
    """The words were understood, and no run matches them."""


class Sources:
    def __init__(self, data_dir: Path, warn: Callable[[str], None]) -> None:
        self._folders, self._warn = RunFolders(data_dir), warn

    @cached_property
    def local(self) -> list[Found]:
        return merged(self._in_runs(self._folders))

    def select(self, texts: Iterable[str]) -> list[Found]:
        """Oldest first, each once."""
        return merged(run for text in texts for run in self._select(text))

    def _select(self, text: str) -> list[Found]:
        path, local = Path(text).expanduser(), f"in {self._folders.root}"
        if "://" in text and "=" not in text:
            found, where = self._in_exporter(exporter_url(text)), "there"
        elif _exists(path) and (found := list(self._in_path(path))):
            return found
        elif "=" in text:
            key, _, value = text.partition("=")
            found, where = [run for run in self.local if has(run.record, key, value)], local
        elif "/" in text or path.suffix.lower() in {".json", *TABLE_SUFFIXES}:
            found, where = (
                [],
                "in that file or folder" if _exists(path) else "there: the path does not exist",
            )
        else:
            found = [run for run in self.local if text.lower() == run.record.hostname.lower()]
            found, where = found or self._by_id(text), local
        if not found:
            hint = did_you_mean(text, self._names()) if where == local else ""
            raise NothingFoundError(f"{text}: there is no such run {where}.{hint}")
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
            | {r.hostname for r in records}
            | {f"variant={r.variant}" for r in records if r.variant}
        )

    def _in_path(self, path: Path) -> Iterator[Found]:
        if not path.is_dir():
            if path.suffix.lower() in TABLE_SUFFIXES:
                yield from map(Found, read_table(path, self._warn))
            else:
                folder = path.parent if path.name == RECORD_FILE else None
                yield from (Found(document.record, folder) for document in read_records(path))
        elif own := next(
            (path / n for n in (RECORD_FILE, ANALYSIS_FILE) if _exists(path / n)), None
        ):
            yield from self._in_path(own)
        elif _exists(path / "runs"):
            yield from self._in_runs(RunFolders(path))
        else:
            yield from self._in_runs(RunFolders(path.parent, path))
            for file in sorted(path.glob("[!.]*")):
                if file.suffix.lower() in {".json", *TABLE_SUFFIXES} and file.is_file():
                    try:
                        yield from self._in_path(file)
                    except UsageError as error:
                        self._warn(f"Skipped: {error}")

    def _in_runs(self, folders: RunFolders) -> Iterator[Found]:
        for document in folders.read_newest_first(self._warn):
            yield Found(document.record, folders.root / document.record.run_id)

    def _in_exporter(self, url: str) -> list[Found]:
        from bench_runner.output.push import stored_runs  # noqa: PLC0415 - requests is slow to load

        try:
            return [
                Found(msgspec.convert(run, Record)) for run in stored_runs(url, environment.token())
            ]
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
        return run.folder is not None, run.record.telemetry is not None, named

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
