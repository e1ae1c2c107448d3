"""Runs as Parquet, CSV or JSON lines, written a row at a time."""

import codecs
import csv
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from decimal import Decimal
from types import NoneType
from typing import Any, BinaryIO, NamedTuple

import msgspec

from rigscope.results.tables.rows import row_of
from rigscope.results.tables.spreadsheets import as_text
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Record

MOST_COLUMNS = 5000

_LARGEST_EXACT_INTEGER = 2**53  # in a float

_Row = dict[str, Any]


class _Layout(NamedTuple):
    columns: dict[str, type]
    is_ascii: bool


def write_table(file: BinaryIO, records: Callable[[], Iterable[Record]], suffix: str) -> None:
    """A table's header depends on all its rows, so `records` is called twice for it."""
    if suffix == ".jsonl":
        file.writelines(msgspec.json.encode(row_of(record)) + b"\n" for record in records())
        return
    columns, is_ascii = _layout(map(_table_row, records()))
    rows = map(_table_row, records())
    if suffix == ".parquet":
        from rigscope.results.tables.parquet import write_parquet  # noqa: PLC0415 - slow to load

        write_parquet(file, columns, rows)
        return
    text = codecs.getwriter("utf-8" if is_ascii else "utf-8-sig")(file)  # Excel needs the BOM
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([csv_cell(row.get(name)) for name in columns] for row in rows)


def csv_cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
    if isinstance(value, str):
        return as_text(value)
    return "" if value is None else str(value)


def _table_row(record: Record) -> _Row:
    row = row_of(record)
    for name, value in row.items():
        if type(value) is int and abs(value) > _LARGEST_EXACT_INTEGER:
            row[name] = float(Decimal(value))  # unlike float(value), this cannot overflow
    return row


def _layout(rows: Iterable[_Row]) -> _Layout:
    columns: dict[str, type] = {}
    is_ascii = True
    for row in rows:
        is_ascii = is_ascii and row["record"].isascii()  # it has all the texts of its row
        for name, value in row.items():
            known = columns.setdefault(name, type(value))
            if known is NoneType or (known is int and value is not None):
                columns[name] = type(value)
        if len(columns) > MOST_COLUMNS:
            raise UsageError(
                f"The runs' metrics and tags need over {MOST_COLUMNS:,} columns. "
                "Choose fewer runs, or write a .jsonl file."
            )
    columns["record"] = columns.pop("record")  # the long one comes last
    return _Layout(columns, is_ascii)
