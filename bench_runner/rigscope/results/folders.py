"""Run folders: `runs/<run_id>/` with `run.json` and the raw samples."""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rigscope.system.files import write_all, write_atomically
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact
from rigscope_exporter.records.record import Document, Record, parse_records, parse_saved
from rigscope_exporter.records.validation import RecordError

RECORD_FILE = "run.json"
ANALYSIS_FILE = "records.json"  # beside the summary of an analysed experiment
SAMPLES_FILE = "samples.jsonl"
TELEMETRY_FILE = "telemetry.jsonl"
SPARE_PREFIX = "rigscope-"  # for an output file whose usual name is taken by a user's file

_USUAL_FILE_BYTES, _MAX_FILE_BYTES = 64 << 10, 32 << 20
_FIRST_LINES_BYTES = 512
_GROWING_SECONDS = 120


class FoundRun(NamedTuple):
    record: Record
    folder: Path | None = None  # the run's folder, which has its raw samples


def read_records(path: Path) -> list[Document]:
    """Reads a run folder, or a file with one record or an array of them, as --json prints."""
    path = path / RECORD_FILE if path.is_dir() else path
    try:
        with path.open("rb") as file:
            # Reading up to the limit at once would allocate 32 MiB for every small file.
            data = file.read(_USUAL_FILE_BYTES)
            if len(data) == _USUAL_FILE_BYTES:
                data += file.read(_MAX_FILE_BYTES)
        if len(data) > _MAX_FILE_BYTES:
            raise UsageError(f"{path} is over {_MAX_FILE_BYTES >> 20} MiB. Split it.")
        return parse_saved(data) if path.name == RECORD_FILE else parse_records(data)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except RecordError as error:
        raise UsageError(f"{path} is not a valid record: {error}.") from None


def ids_matching(text: str, run_ids: Iterable[str]) -> list[str]:
    """The only id that begins or ends with the text, if there is one."""
    matches = [name for name in run_ids if name.startswith(text) or name.endswith(text)]
    if len(matches) > 1:
        raise UsageError(f"{len(matches)} runs match {text!r}. Give more of the id.")
    return matches


class RunFolders:
    def __init__(self, data_dir: Path, root: Path | None = None) -> None:
        self.data_dir = data_dir
        self.root = root or data_dir / "runs"

    @contextmanager
    def start(
        self, run_id: str, warn: Callable[[str], None]
    ) -> Iterator[Callable[[Sequence[dict[str, Any]]], None]]:
        """Creates the folder before measuring starts. Yields a function that appends samples."""
        folder = self.root / run_id
        try:
            folder.mkdir(parents=True)
            (folder / TELEMETRY_FILE).write_bytes(b"\n")  # an empty file fits on a full disk
            (folder / TELEMETRY_FILE).write_bytes(b"")
            file = (folder / SAMPLES_FILE).open("ab", buffering=0)
        except OSError as error:
            with suppress(OSError):
                (folder / TELEMETRY_FILE).unlink()
                folder.rmdir()
            raise UsageError(self._cannot_write(error)) from None

        def keep_samples(samples: Sequence[dict[str, Any]]) -> None:
            try:
                if not file.closed:
                    write_all(file, msgspec.json.Encoder().encode_lines(redact(list(samples))))
            except (
                OSError
            ) as error:  # the results are still valid, and may still be saved or pushed
                file.close()
                warn(f"The raw samples end here. {self._cannot_write(error)}")

        with file:
            yield keep_samples

    def save(self, document: Document, folder_name: str | None = None) -> None:
        path = self.root / (folder_name or document.record.run_id) / RECORD_FILE
        try:
            write_atomically(path, msgspec.json.format(document.json) + b"\n")
        except OSError as error:
            raise UsageError(f"The run is not saved. {self._cannot_write(error)}") from None

    def remove(self, name: str) -> None:
        """Of a link, only the link. The record goes last, or the rest would look like a crash."""
        folder = self.root / name
        try:
            if folder.is_symlink():
                folder.unlink()
                return
            for file in (SAMPLES_FILE, TELEMETRY_FILE):
                (folder / file).unlink(missing_ok=True)
            shutil.rmtree(folder)
        except OSError as error:
            raise UsageError(f"Cannot delete {folder}: {error.strerror}.") from None

    def run_ids(self) -> list[str]:
        """The finished runs, oldest first: an id begins with its time."""
        return list(filter(self.has_record, sorted(self._names())))

    def each_started(self) -> Iterator[str]:
        """In no order, and with the runs that were killed or are still running."""
        return filter(self.has_started, self._names())

    def has_started(self, name: str) -> bool:
        is_name = name not in {"", ".", ".."} and "/" not in name
        files = (RECORD_FILE, SAMPLES_FILE, TELEMETRY_FILE)
        return is_name and any(self._holds(name, file) for file in files)

    def has_record(self, name: str) -> bool:
        return self._holds(name, RECORD_FILE)

    def is_growing(self, name: str) -> bool:
        """Whether the run has no record yet, and has lately added to its samples."""
        changes = (file.lstat().st_mtime for file in (self.root / name).glob("*.jsonl"))
        return (
            not self.has_record(name) and max(changes, default=0) > time.time() - _GROWING_SECONDS
        )

    def _names(self) -> Iterator[str]:
        try:
            with os.scandir(self.root) as entries:
                yield from (entry.name for entry in entries)
        except FileNotFoundError:
            return
        except OSError as error:
            raise UsageError(
                f"Cannot read {self.root}: {error.strerror}. "
                "Fix that, or choose another --data-dir."
            ) from None

    def _holds(self, name: str, file: str) -> bool:
        # Unlike Path.exists, this returns False for another user's private folder.
        return os.path.exists(self.root / name / file)  # noqa: PTH110

    def read(self, run_id: str) -> Document:
        documents = read_records(self.root / run_id / RECORD_FILE)
        if len(documents) != 1:
            raise UsageError(f"{self.root / run_id / RECORD_FILE} must hold one record.")
        return documents[0]

    def read_newest_first(self, warn: Callable[[str], None]) -> Iterator[Document]:
        for run_id in reversed(self.run_ids()):
            try:
                yield self.read(run_id)
            except UsageError as error:
                warn(f"Skipped: {error}")

    def read_kind_newest_first(self, kind: str) -> Iterator[Record]:
        """Much quicker than reading every run: a record names its kind in its first lines."""
        for name in sorted(self._names(), reverse=True):
            with suppress(OSError, UsageError):
                with (self.root / name / RECORD_FILE).open("rb", buffering=0) as file:
                    may_match = f'"{kind}"'.encode() in file.read(_FIRST_LINES_BYTES)
                if may_match and (record := self.read(name).record).kind == kind:
                    yield record

    def find(self, text: str) -> Document:
        """The run with this id, or the only one whose id begins or ends with it."""
        run_ids = self.run_ids()
        matches = [text] if text in run_ids else ids_matching(text, run_ids)
        if not matches:
            raise UsageError(
                f"There is no run {text!r} in {self.root}. `rigscope runs` lists them."
            )
        return self.read(matches[0])

    def _cannot_write(self, error: OSError) -> str:
        return (
            f"Cannot write to {self.root}: {error.strerror}. "
            "Fix that, or choose another --data-dir."
        )
