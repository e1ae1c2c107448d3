"""Reads an export back, or a table of Ollama results from elsewhere."""

import csv
import functools
import itertools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rigscope.results.tables.plain_rows import PlainRows, Row
from rigscope.system.input_files import json_items, open_text
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.text import valid_text
from rigscope_exporter.records.record import MAX_RECORD_BYTES, Record, parse_records, parse_saved
from rigscope_exporter.records.validation import RecordError

TABLE_SUFFIXES = (".parquet", ".csv", ".jsonl", ".tsv", ".gz")
MOST_ROWS = 1_000_000

_MOST_WARNINGS = 5
_HEADER_WITHIN_LINES = 20
_STYLE_WITHIN_ROWS = 1000
_NEEDED = {"model_id", "tokens_per_second"}

_Rows = Iterator[tuple[int, Row]]


def read_table(path: Path, warn: Callable[[str], None]) -> Iterator[Record]:
    """A bad row is skipped with a warning."""
    skipped = 0

    def skip(line: int, why: str) -> None:
        nonlocal skipped
        if (skipped := skipped + 1) <= _MOST_WARNINGS:
            warn(f"Skipped {path}, row {line}: {why}.")

    rows = _rows(path, skip)
    first = list(itertools.islice(rows, _STYLE_WITHIN_ROWS))
    plain = PlainRows(row for _, row in first)
    for count, (line, row) in enumerate(itertools.chain(first, rows), 1):
        _check_count(path, count)  # a pipe cannot be counted beforehand
        try:
            yield _record(row, plain)
        except (RecordError, ValueError, OverflowError) as error:
            skip(line, str(error))
    if skipped > _MOST_WARNINGS:
        warn(f"Skipped {skipped:,} rows of {path} in all.")


def _rows(path: Path, skip: Callable[[int, str], None]) -> _Rows:
    """Counts the rows first, which is quick, so that a table over the limit is refused early."""
    name = path.name.lower().removesuffix(".gz")
    if name.endswith(".parquet"):
        return _parquet(path)
    is_json = name.endswith((".jsonl", ".json"))
    if path.is_file():
        counted = _json_lines(path) if is_json else _csv(path)
        _check_count(path, sum(1 for _ in itertools.islice(counted, MOST_ROWS + 1)))
    if is_json:
        return ((line, _named(item)) for line, item in json_items(path, skip))
    return ((line, _cells(names, cells)) for line, names, cells in _csv(path))


def _check_count(path: Path, rows: int) -> None:
    if rows > MOST_ROWS:
        raise UsageError(f"{path} has over {MOST_ROWS:,} rows. Split it.")


def _json_lines(path: Path) -> Iterator[object]:
    damaged = itertools.count(1)
    return json_items(path, lambda *_: _check_count(path, next(damaged)))


def _record(row: Row, plain: PlainRows) -> Record:
    if "schema_version" in row:  # a record itself
        return parse_records(json.dumps(row).encode())[0].record
    if isinstance(text := row.get("record"), str) and text.strip():
        if len(documents := parse_saved(valid_text(text).encode())) != 1:
            raise ValueError("the column record must hold one record")
        return documents[0].record
    return plain.record(row)


@functools.lru_cache(maxsize=4096)
def _name(title: str) -> str:
    return re.sub(r"[\s-]+", "_", title.strip().lower())


def _named(item: Any) -> Row:
    return {_name(key): value for key, value in item.items()} if isinstance(item, dict) else {}


def _is_header(names: set[str]) -> bool:
    return "record" in names or names >= _NEEDED


def _not_a_table_of_runs(path: Path) -> UsageError:
    return UsageError(
        f"{path} is not a table of runs. It needs the column record, or "
        f"{' and '.join(sorted(_NEEDED))}."
    )


def _parquet(path: Path) -> _Rows:
    from rigscope.results.tables import parquet  # noqa: PLC0415 - pyarrow is slow to load

    with parquet.open_parquet(path) as file:
        if not _is_header(set(map(_name, file.schema_arrow.names))):
            raise _not_a_table_of_runs(path)
        _check_count(path, file.metadata.num_rows)
        yield from enumerate(map(_named, parquet.rows_in(file)), 1)


def _csv(path: Path) -> Iterator[tuple[int, list[str], list[str]]]:
    """Each row's line, column names and cells. The header tells which separator is used."""
    csv.field_size_limit(2 * MAX_RECORD_BYTES)
    with open_text(path) as file:
        try:
            for skipped in range(1, _HEADER_WITHIN_LINES + 1):  # it may follow a title
                line = file.readline(MAX_RECORD_BYTES)
                for separator in ",;\t|":
                    titles = csv.reader([line], delimiter=separator, skipinitialspace=True)
                    names = list(map(_name, next(titles, [])))
                    if _is_header(set(names)):
                        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
                        filled = (cells for cells in reader if any(map(str.strip, cells)))
                        yield from ((skipped + reader.line_num, names, cells) for cells in filled)
                        return
        except csv.Error as error:
            raise UsageError(f"Cannot read {path} as CSV: {error}.") from None
    raise _not_a_table_of_runs(path)


def _cells(names: list[str], cells: list[str]) -> Row:
    if any(map(str.strip, cells[len(names) :])):  # the row has more values than columns
        return {}
    return dict(zip(names, (cell.strip().removeprefix("'") for cell in cells), strict=False))
