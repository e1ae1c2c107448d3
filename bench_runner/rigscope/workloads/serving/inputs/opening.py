"""Opens a user's data set: describes it, and then reads it as often as a run needs."""

import functools
import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rigscope.workloads.serving.inputs.entries import Entry, EntryReader
from rigscope.workloads.serving.inputs.field_values import UNIT_NAMES
from rigscope.workloads.serving.inputs.fields import listed
from rigscope.workloads.serving.inputs.file_rows import FileRows, Source, find_source
from rigscope.workloads.serving.inputs.formats import Choices, Layout, recognise
from rigscope.workloads.serving.inputs.grouping import Amount, Grouper, size_of
from rigscope.workloads.serving.inputs.identity import (
    MOST_HASHED_BYTES,
    identity_of_file,
    identity_of_load,
)
from rigscope.workloads.serving.inputs.row_images import has_image
from rigscope.workloads.serving.inputs.turns import Description, Session, Totals
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.units import format_quantity

CHECKED_WHOLE = Amount(200_000, 32 << 20)  # a file up to this size is read through when opened
WINDOW = Amount(20_000, 24 << 20)  # how far a larger file is read ahead
KEPT_IN_MEMORY = Amount(1000, 4 << 20)  # a short file may be sent thousands of times a second

_RECOGNISED_WITHIN = Amount(1000, 8 << 20)
_MOST_CHECKED_FILE_BYTES = 256 << 20
_NO_WINDOW, _WHOLE_FILE = Amount(0, 0), Amount(sys.maxsize, sys.maxsize)


@dataclass(frozen=True)
class Dataset:
    """It can be pickled, so that another process need not open the file again."""

    description: Description
    _source: Source
    _layout: Layout
    _window: Amount
    _version: tuple[int, int] | None
    _kept: list[Session] | None

    def sessions(self, share: int = 0, shares: int = 1) -> Iterator[Session]:
        """One pass over every `shares`-th session. A bad row raises UsageError."""
        sessions = self._read() if self._kept is None else self._kept
        return itertools.islice(sessions, share, None, shares)

    def _read(self) -> Iterator[Session]:
        source, layout = self._source, self._layout
        self._check_unchanged()
        entries = EntryReader(source, layout).read(FileRows(source, layout.columns))
        yield from Grouper(source, self._window, is_trace=layout.is_trace).sessions(entries)
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        if _version_of(self._source.stored_at) != self._version:
            raise UsageError(f"{self._source.path} changed during the run. Run again with a copy.")


def _version_of(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@functools.lru_cache(maxsize=32)
def open_dataset(name: str, choices: Choices) -> Dataset:
    source = find_source(Path(name).expanduser())
    version, rows = _version_of(source.stored_at), FileRows(source, choices.columns)
    layout = _recognised(source, choices)
    reader = EntryReader(source, layout)
    entries, size, is_whole = _first_entries(reader.read(rows), rows, source)
    if not entries:
        raise _no_prompt(source)
    window = _window_for(entries, layout, is_whole=is_whole)
    sessions = list(Grouper(source, window, is_trace=layout.is_trace).sessions(entries))
    description = _described(sessions, source, layout, reader, is_whole=is_whole)
    is_short = len(entries) <= KEPT_IN_MEMORY.rows and size <= KEPT_IN_MEMORY.bytes
    kept = sessions if is_whole and is_short else None
    return Dataset(description, source, layout, window, version, kept)


def _no_prompt(source: Source) -> UsageError:
    return UsageError(
        f'{source.path} holds no prompt. Write one on each line: {{"prompt": "..."}}.'
    )


def _recognised(source: Source, choices: Choices) -> Layout:
    first_rows, size = [], 0
    for line, row in FileRows(source, choices.columns):
        first_rows.append((line, row))
        size += len(str(row))
        if len(first_rows) == _RECOGNISED_WITHIN.rows or size > _RECOGNISED_WITHIN.bytes:
            break
    if not first_rows:
        raise _no_prompt(source)
    return recognise(source, first_rows, choices)


def _first_entries(
    entries: Iterator[Entry], rows: FileRows, source: Source
) -> tuple[list[Entry], int, bool]:
    """The entries, their size, and whether they are all. It stops early in a very large file."""
    found: list[Entry] = []
    size, past_window = 0, WINDOW.rows + WINDOW.rows // 10
    for entry in entries:
        if len(found) == CHECKED_WHOLE.rows or size > CHECKED_WHOLE.bytes:
            return found, size, False
        if len(found) == past_window and (
            len(found) > 2 * CHECKED_WHOLE.rows * rows.share_read()
            or source.stored_at.stat().st_size > _MOST_CHECKED_FILE_BYTES
        ):
            return found, size, False
        found.append(entry)
        size += size_of(entry.turns)
    return found, size, True


def _window_for(entries: list[Entry], layout: Layout, *, is_whole: bool) -> Amount:
    has_ids = any(entry.own_id for entry in entries)
    if not is_whole:
        return WINDOW if has_ids or layout.is_trace else _RECOGNISED_WITHIN
    times = [entry.turns[0].at_seconds or 0 for entry in entries]
    return _WHOLE_FILE if has_ids or times != sorted(times) else _NO_WINDOW


def _described(
    sessions: list[Session], source: Source, layout: Layout, reader: EntryReader, *, is_whole: bool
) -> Description:
    turns = [turn for session in sessions for turn in session.turns]
    has_sessions = len(turns) > len(sessions)
    seconds = max(turn.at_seconds or 0 for turn in turns) if layout.is_trace else None
    checked = Totals(len(sessions), len(turns), seconds)
    totals, identity = (checked, identity_of_load(sessions)) if is_whole else (None, "")
    lengths = [turn.output_tokens for turn in turns if turn.output_tokens]
    unused = tuple(title for title in reader.titles if title not in reader.used_titles)
    notes = [_summary(source, layout, totals), *_notes(layout, reader, unused, is_whole=is_whole)]
    if not is_whole:
        identity = identity_of_file(source.stored_at, sessions[: KEPT_IN_MEMORY.rows])
        notes += _notes_on_large_file(source, has_sessions=has_sessions)
    return Description(
        format=layout.format.name,
        identity=identity,
        unused_fields=unused,
        is_trace=layout.is_trace,
        has_sessions=has_sessions,
        has_texts=any(turn.prompt_tokens is None for turn in turns),
        has_messages=any(turn.messages for turn in turns),
        has_images=any(has_image(message) for turn in turns for message in turn.messages),
        has_documents=any(turn.documents for turn in turns),
        models=tuple(dict.fromkeys(turn.model for turn in turns if turn.model)),
        has_rows_without_model=not all(turn.model for turn in turns),
        checked=checked,
        mean_output_tokens=sum(lengths) / len(lengths) if lengths else None,
        totals=totals,
        notes=tuple(notes),
    )


def _summary(source: Source, layout: Layout, totals: Totals | None) -> str:
    text = f"Reading {source.path.name} as {layout.format.name}"
    if totals:
        text += f": {_counted(totals.requests, 'request')}"
        if totals.sessions < totals.requests:
            text += f" in {_counted(totals.sessions, 'session')}"
        if totals.seconds is not None:
            text += f" over {format_quantity(totals.seconds, 'seconds')}"
    return f"{text}."


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _notes(
    layout: Layout, reader: EntryReader, unused: tuple[str, ...], *, is_whole: bool
) -> Iterator[str]:
    if layout.is_trace:
        yield "Requests are sent at the file's times. To ignore those, add --column timestamp=."
    if reader.time_unit:
        yield f"The times in the file are read as {UNIT_NAMES[reader.time_unit]}."
    if unused:
        yield f"These fields are not used: {listed(unused)}."
    if layout.log_dates:
        yield (
            "The file looks like a chat log, so its dates are not replayed. "
            f"To replay them, add --column timestamp={listed([layout.log_dates])}."
        )
    for rows, count in reader.skipped.items():
        yield f"Skipping {rows}: {count:,}" + ("." if is_whole else " so far.")


def _notes_on_large_file(source: Source, *, has_sessions: bool) -> Iterator[str]:
    yield "The file is large, so only its start was checked. The rest is read during the run."
    if has_sessions:
        yield f"The rows of a session are joined if they lie within {WINDOW.rows:,} rows."
    if source.stored_at.stat().st_size > MOST_HASHED_BYTES:
        yield (
            "The case depends on the file's modification time. "
            "To compare machines, copy the file with `cp -p` or `rsync -t`."
        )
