"""Reads CSV and Parquet files row by row."""

import csv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from rigscope_exporter.common.errors import UsageError

_HEADER_WITHIN_LINES = 20
_MOST_HEADER_CHARACTERS = 1 << 20
_MOST_CELL_CHARACTERS = 64 << 20
_PARQUET_BUFFER_BYTES = 1 << 20


class CsvTable(NamedTuple):
    titles: list[str]
    rows: Iterator[tuple[int, list[str]]]  # the line and the cells of each row that is not empty


def csv_table(
    file: IO[str], path: Path, is_header: Callable[[list[str]], bool], *, strict: bool = False
) -> CsvTable | None:
    """None if there is no header. It may follow a title, and it tells which separator is used.

    With `strict`, a quote that is never closed is an error, and not one long cell.
    """
    csv.field_size_limit(_MOST_CELL_CHARACTERS)
    for header_line in range(1, _HEADER_WITHIN_LINES + 1):
        line = file.readline(_MOST_HEADER_CHARACTERS).replace("\0", "")
        splits = {
            separator: next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            for separator in ",;\t|"
        }
        if fitting := [separator for separator, titles in splits.items() if is_header(titles)]:
            separator = max(fitting, key=lambda separator: len(splits[separator]))
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=strict)
            return CsvTable(splits[separator], _filled_rows(reader, path, header_line))
    return None


def _filled_rows(reader: Any, path: Path, header_line: int) -> Iterator[tuple[int, list[str]]]:
    line = header_line + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(
            f"{path}, line {line}: it is not CSV ({error}). Check the quotes in this row."
        ) from None


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """A pyarrow ParquetFile that reads a page at a time, however large its row groups are."""
    import pyarrow as pa  # noqa: PLC0415 - slow to load
    import pyarrow.parquet as pq  # noqa: PLC0415

    try:
        with pq.ParquetFile(path, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path} as Parquet: {str(error)[:200]}") from None
