"""Reads and writes Parquet a few rows at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from rigscope_exporter.common.errors import UsageError

_BATCH_ROWS = 100
_ROW_GROUP_BYTES = 4 << 20
_TYPES = {
    type(None): pa.null(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    datetime: pa.timestamp("us", "UTC"),
}


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # By default, all of a file's row groups would be read ahead.
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise UsageError(f"Cannot read {path} as Parquet: {str(error)[:200]}") from None


def rows_in(file: pq.ParquetFile) -> Iterator[dict[str, Any]]:
    names = file.schema_arrow.names
    for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
        rows = zip(*map(_values, batch.columns), strict=True)
        yield from (dict(zip(names, values, strict=True)) for values in rows)


def _values(column: pa.Array) -> list[Any]:
    """A time is stored in UTC. pyarrow would need pandas for nanoseconds, and tzdata for zones."""
    if not pa.types.is_timestamp(column.type):
        return list(column.to_pylist())
    moments = column.cast(pa.timestamp("us"), safe=False).to_pylist()
    return [moment and moment.replace(tzinfo=UTC) for moment in moments]


def write_parquet(
    file: BinaryIO, columns: Mapping[str, type], rows: Iterable[dict[str, Any]]
) -> None:
    schema = pa.schema((name, _TYPES[kind]) for name, kind in columns.items())
    # The footer is in memory until the end, so it has statistics only for what is searched.
    with pq.ParquetWriter(file, schema, write_statistics=["timestamp", "ended_at"]) as writer:
        for batches in _row_groups(iter(rows), schema):
            writer.write_table(pa.Table.from_batches(batches))
            batches.clear()  # or they would stay while the next group is made


def _row_groups(
    rows: Iterator[dict[str, Any]], schema: pa.Schema
) -> Iterator[list[pa.RecordBatch]]:
    batches, size = [], 0
    while some := list(islice(rows, _BATCH_ROWS)):
        batches.append(pa.RecordBatch.from_pylist(some, schema))
        if (size := size + batches[-1].nbytes) >= _ROW_GROUP_BYTES:
            yield batches
            batches, size = [], 0
    if batches:
        yield batches
