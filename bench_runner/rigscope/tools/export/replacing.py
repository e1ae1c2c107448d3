"""What would be lost if an existing file were replaced by an export."""

import csv
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from rigscope.results.tables.rows import row_of
from rigscope.tools.export.writing import csv_cell
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import MAX_RECORD_BYTES, Record, parse_saved


def count_lost_runs(path: Path, is_kept: Callable[[Record], bool]) -> int | None:
    """None unless the file is an export, and every filled cell still matches its record."""
    suffix, rows, lost = path.suffix.lower(), 0, 0
    try:
        for row in _rows(path, suffix):
            (document,) = parse_saved(row.pop("record").encode())
            expected = row_of(document.record)
            if not all(
                _adds_nothing(cell, expected.get(name), suffix) for name, cell in row.items()
            ):
                return None
            rows += 1
            lost += not is_kept(document.record)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, csv.Error, UsageError):
        return None
    return lost if rows else None


def _adds_nothing(cell: Any, value: Any, suffix: str) -> bool:
    if cell in (None, "", value):
        return True
    if type(value) in {int, float}:  # a column of floats holds integers too
        return float(cell) == float(value)
    return bool(cell == (csv_cell(value) if suffix == ".csv" else msgspec.to_builtins(value)))


def _rows(path: Path, suffix: str) -> Iterator[dict[str, Any]]:
    """Reads only the exact format of an export: a file that was saved again may have edits."""
    if suffix == ".parquet":
        from rigscope.results.tables import parquet  # noqa: PLC0415 - pyarrow is slow to load

        with parquet.open_parquet(path) as table:
            yield from parquet.rows_in(table)
        return
    with path.open(encoding="utf-8-sig", newline="") as file:
        csv.field_size_limit(2 * MAX_RECORD_BYTES)
        yield from map(json.loads, file) if suffix == ".jsonl" else csv.DictReader(file)
