"""What would be lost if an existing file were replaced by an export."""

import csv
import json
from collections.abc import Iterator, Sequence
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from rigscope.tools.export.writing import table_bytes
from rigscope_exporter.records.record import MAX_RECORD_BYTES, Record, parse_saved


def exported_records(path: Path) -> list[Record] | None:
    """None unless the file is an export, and every filled cell still matches its records."""
    suffix, records = path.suffix.lower(), []
    try:
        with path.open("rb") as file:
            for row in _rows(file, suffix):
                (document,) = parse_saved(row["record"].encode())
                records.append(document.record)
            if not records:
                return None
            file.seek(0)
            expected = _rows(BytesIO(table_bytes(records, suffix)), suffix)
            is_unchanged = all(map(_adds_nothing, _rows(file, suffix), expected))
    except (OSError, ValueError, KeyError, TypeError, AttributeError, csv.Error, pa.ArrowException):
        return None
    return records if is_unchanged else None


def lost_runs(old: Sequence[Record], new: Sequence[Record], *, is_anonymous: bool) -> int:
    """A run is also lost in part when an anonymous copy takes its place."""
    by_id = {record.run_id: msgspec.structs.replace(record, telemetry=None) for record in new}
    if is_anonymous:
        return sum(by_id.get(record.run_id) != record for record in old)
    return sum(record.run_id not in by_id for record in old)


def _adds_nothing(row: dict[str, Any], expected: dict[str, Any]) -> bool:
    return all(
        name == "record" or value in (None, "", expected.get(name)) for name, value in row.items()
    )


def _rows(file: IO[bytes], suffix: str) -> Iterator[dict[str, Any]]:
    """Reads only the exact format of an export: a file that was saved again may have edits."""
    if suffix == ".parquet":
        for batch in pq.ParquetFile(file).iter_batches(1000):
            yield from batch.to_pylist()
    elif suffix == ".jsonl":
        yield from map(json.loads, file)
    else:
        csv.field_size_limit(2 * MAX_RECORD_BYTES)
        text = TextIOWrapper(file, "utf-8-sig", newline="")
        try:
            yield from csv.DictReader(text)
        finally:
            if not file.closed:
                text.detach()  # or it would close the file
