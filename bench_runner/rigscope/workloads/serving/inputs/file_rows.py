"""Reads a JSON, CSV or Parquet file as a stream of rows."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import msgspec

from rigscope.system.input_files import json_items_in, open_bytes, open_text
from rigscope.system.table_files import csv_table, open_parquet
from rigscope.workloads.serving.inputs.fields import Columns, is_header, listed, plain_name
from rigscope_exporter.common.errors import UsageError

Row = dict[str, Any]  # without the fields that are null, or empty cells
Container = Literal["JSON", "CSV", "Parquet"]

_PARQUET_START = b"PAR1"
_START_CHARACTERS = 1 << 16
_PARQUET_BATCH_BYTES, _MOST_BATCH_ROWS = 1 << 20, 256


class Source(NamedTuple):
    path: Path  # as the user named it
    stored_at: Path  # a copy, if the file itself can be read only once or only in order
    container: Container


def find_source(path: Path) -> Source:
    stored_at = path
    with open_bytes(path) as (file, _):
        is_parquet = file.peek(4)[:4] == _PARQUET_START
        is_zipped = not hasattr(file, "raw")
        if not path.is_file() or (is_parquet and is_zipped):
            stored_at = _temporary_copy(file, path.name)
    return Source(path, stored_at, "Parquet" if is_parquet else _text_container(stored_at))


def _temporary_copy(file: IO[bytes], name: str) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="rigscope-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with (folder / name).open("wb") as copy:
        shutil.copyfileobj(file, copy)
    return folder / name


def _text_container(path: Path) -> Container:
    with open_text(path) as file:
        start = file.read(_START_CHARACTERS).lstrip()
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not start or start.startswith("{") or suffix in {".json", ".jsonl", ".ndjson"}:
        return "JSON"
    if suffix in {".csv", ".tsv"}:
        return "CSV"
    with suppress(ValueError, RecursionError):  # a prompt in quotes on each line
        msgspec.json.decode(start.partition("\n")[0], type=str)
        return "JSON"
    return "JSON" if start.startswith("[") else "CSV"


class FileRows:
    """One pass over a file."""

    def __init__(self, source: Source, columns: Columns) -> None:
        self._source, self._columns = source, columns
        self.share_read: Callable[[], float] = lambda: 0  # valid until the pass ends

    def __iter__(self) -> Iterator[tuple[int, Row]]:
        """Each row with its line, or in Parquet its number."""
        path = self._source.stored_at
        if self._source.container == "Parquet":
            yield from self._parquet_rows(path)
            return
        with open_text(path) as file:
            self.share_read = lambda: (
                os.lseek(file.fileno(), 0, os.SEEK_CUR) / os.fstat(file.fileno()).st_size
            )
            if self._source.container == "CSV":
                yield from self._csv_rows(file)
            else:
                for line, item in json_items_in(file, self._source.path):
                    yield line, self._json_row(line, item)

    def _json_row(self, line: int, item: Any) -> Row:
        if isinstance(item, dict):
            return without_nulls(item)
        if isinstance(item, str | list):
            return {"prompt" if isinstance(item, str) else "messages": item}
        raise row_error(self._source, line, 'write an object, such as {"prompt": "..."}')

    def _csv_rows(self, file: IO[str]) -> Iterator[tuple[int, Row]]:
        path, start = self._source.path, file.readline(_START_CHARACTERS).strip()
        file.seek(0)
        table = csv_table(file, path, lambda titles: is_header(titles, self._columns), strict=True)
        if not table:
            raise UsageError(
                f"{path} is not JSON, and has no CSV header with a column such as prompt or "
                f"prompt_tokens. Its first line is {start[:120]!r}. "
                "Name the column with --column prompt=NAME."
            )
        titles = [title.strip() for title in table.titles]
        names = [plain_name(title) for title in titles]
        if twice := {
            t: None for t, n in zip(titles, names, strict=True) if n and names.count(n) > 1
        }:
            raise UsageError(f"{path} has the column {listed(twice)} twice. Rename one.")
        while not titles[-1]:
            titles.pop()
        for line, cells in table.rows:
            if len(cells) > len(titles) and any(map(str.strip, cells[len(titles) :])):
                fault = "it has more values than the header has columns. Put text in double quotes"
                raise row_error(self._source, line, fault)
            # Files that were joined repeat their header, and copied text may end in a code fence.
            if cells not in (table.titles, ["```"]):
                values = zip(titles, map(str.strip, cells), strict=False)
                yield line, {title: value for title, value in values if value and title}

    def _parquet_rows(self, path: Path) -> Iterator[tuple[int, Row]]:
        number = 0
        with open_parquet(path) as file:
            rows = max(1, file.metadata.num_rows)
            self.share_read = lambda: number / rows
            size = min(_MOST_BATCH_ROWS, 1 + _PARQUET_BATCH_BYTES * rows // path.stat().st_size)
            for batch in file.iter_batches(size, use_threads=False):
                for row in batch.to_pylist():
                    number += 1
                    if filled := _without_nested_nulls(row):
                        yield number, filled


def row_error(source: Source, line: int, fault: object) -> UsageError:
    unit = "row" if source.container == "Parquet" else "line"
    return UsageError(f"{source.path}, {unit} {line}: {fault}.")


def without_nulls(item: dict[str, Any]) -> Row:
    return {k: v for k, v in item.items() if v is not None} if None in item.values() else item


def _without_nested_nulls(value: Any) -> Any:
    """Parquet gives each object every field that any object in its column has."""
    if isinstance(value, dict):
        return {k: _without_nested_nulls(v) for k, v in value.items() if v is not None}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return list(map(_without_nested_nulls, value))
    return value
