"""Rows as Parquet, CSV or JSON lines."""

from collections.abc import Sequence

import msgspec
import pandas as pd

from rigscope.results.tables.rows import row_of
from rigscope.results.tables.spreadsheets import as_text
from rigscope_exporter.records.record import Record


def table_bytes(records: Sequence[Record], suffix: str) -> bytes:
    rows = list(map(row_of, records))
    if suffix == ".jsonl":  # pandas would round the figures, and pad each row with every column
        return msgspec.json.Encoder().encode_lines(rows)
    frame = pd.DataFrame(rows)
    frame = frame[[*frame.columns.drop("record"), "record"]]
    for column in ("timestamp", "ended_at"):
        frame[column] = pd.to_datetime(frame[column], utc=True)
    for column in frame.columns:
        if column.endswith("_n") and column.removesuffix("_n") in frame and column[:4] != "tag_":
            frame[column] = frame[
                column
            ].convert_dtypes()  # counts stay integers beside empty cells
    if suffix == ".parquet":
        return frame.to_parquet(index=False)
    for column in frame.select_dtypes(["object", "string"]).columns:
        frame[column] = frame[column].map(
            lambda value: as_text(value) if isinstance(value, str) else value
        )
    text = frame.to_csv(index=False, lineterminator="\r\n", date_format="%Y-%m-%dT%H:%M:%S.%fZ")
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")  # Excel needs the BOM
