"""Reads an export back, or a table of Ollama results from elsewhere."""

import csv
import itertools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench_runner.datasets.plain_rows import record_from_columns
from bench_runner.input_files import json_items, open_text
from exporter.errors import UsageError
from exporter.results.checks import RecordError
from exporter.results.record import MAX_RECORD_BYTES, Record, parse_records, parse_saved

TABLE_SUFFIXES = (".parquet", ".csv", ".jsonl", ".tsv")

_MOST_ROWS, _MOST_WARNINGS = 1_000_000, 5
_HEADER_WITHIN_LINES = 20
_NEEDED = {"model_id", "tokens_per_second"}

_Rows = Iterator[tuple[int, dict[str, Any]]]


def read_table(path: Path, warn: Callable[[str], None]) -> Iterator[Record]:
    """A bad row costs only that row."""
    skipped = 0

    def skip(line: int, why: str) -> None:
        nonlocal skipped
        if (skipped := skipped + 1) <= _MOST_WARNINGS:
            warn(f"Skipped {path}, row {line}: {why}.")

    readers = {".parquet": _parquet(path), ".jsonl": _jsonl(path, skip)}
    rows = readers.get(path.suffix.lower(), _csv(path))
    for count, (line, row) in enumerate(rows):
        if count == _MOST_ROWS:
            raise UsageError(f"{path} has over {_MOST_ROWS:,} rows. Split it.")
        try:
            yield _record(row)
        except (RecordError, ValueError, OverflowError) as error:
            skip(line, str(error))
    if skipped > _MOST_WARNINGS:
        warn(f"Skipped {skipped:,} rows of {path} in all.")


def _record(row: dict[str, Any]) -> Record:
    if "schema_version" in row:  # a record itself
        return parse_records(json.dumps(row).encode())[0].record
    if isinstance(text := row.get("record"), str) and text.strip():
        return parse_saved(text.encode(errors="replace"))[0].record
    return record_from_columns(row)


def _name(title: object) -> str:
    return re.sub(r"[\s-]+", "_", str(title).strip().lower())


def _is_header(names: set[str]) -> bool:
    return "record" in names or names >= _NEEDED


def _not_ours(path: Path) -> UsageError:
    return UsageError(
        f"{path} is no table of runs. It needs the column record, or "
        f"{' and '.join(sorted(_NEEDED))}."
    )


def _jsonl(path: Path, skip: Callable[[int, str], None]) -> _Rows:
    for line, item in json_items(path, skip):
        yield (
            line,
            {_name(key): value for key, value in item.items()} if isinstance(item, dict) else {},
        )


def _parquet(path: Path) -> _Rows:
    import pyarrow as pa  # noqa: PLC0415 - slow to load
    import pyarrow.parquet as pq  # noqa: PLC0415

    try:
        with pq.ParquetFile(path) as file:
            if not _is_header(set(map(_name, file.schema_arrow.names))):
                raise _not_ours(path)
            rows = itertools.chain.from_iterable(
                batch.to_pylist() for batch in file.iter_batches(1000)
            )
            for number, row in enumerate(rows, 1):
                yield number, {_name(key): value for key, value in row.items()}
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path} as Parquet: {str(error)[:200]}") from None


def _csv(path: Path) -> _Rows:
    """The header may follow a title, and tells which separator the spreadsheet chose."""
    csv.field_size_limit(2 * MAX_RECORD_BYTES)
    with open_text(path) as file:
        try:
            for skipped in range(1, _HEADER_WITHIN_LINES + 1):
                line = file.readline(MAX_RECORD_BYTES)
                for separator in ",;\t|":
                    titles = csv.reader([line], delimiter=separator, skipinitialspace=True)
                    names = list(map(_name, next(titles, [])))
                    if _is_header(set(names)):
                        reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
                        filled = (cells for cells in reader if any(map(str.strip, cells)))
                        yield from (
                            (skipped + reader.line_num, _cells(names, cells, separator))
                            for cells in filled
                        )
                        return
        except csv.Error as error:
            raise UsageError(f"Cannot read {path} as CSV: {error}.") from None
    raise _not_ours(path)


def _cells(names: list[str], cells: list[str], separator: str) -> dict[str, Any]:
    if any(map(str.strip, cells[len(names) :])):  # its values have slipped out of their columns
        return {}
    row = dict(zip(names, (cell.strip().removeprefix("'") for cell in cells), strict=False))
    has_comma = any(re.fullmatch(r"[\d.]+,\d+", value) for value in row.values())
    return row | {"decimal_comma": separator == ";" and has_comma}
