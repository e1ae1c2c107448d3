"""Writes the output files of `analyze`, without replacing a user's file of the same name."""

import csv
import io
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rigscope.results.folders import ANALYSIS_FILE, SPARE_PREFIX, read_records
from rigscope.results.tables.spreadsheets import as_text
from rigscope.system.files import write_output
from rigscope.tools.analyze.common import Json
from rigscope_exporter.common.errors import UsageError

_COLUMNS = {
    "input_tps": "input_throughput",
    "output_tps": "output_throughput",
    "ttft_mean_ms": "mean_ttft_ms",
    "ttft_p95_ms": "p95_ttft_ms",
    "tpot_mean_ms": "mean_tpot_ms",
    "e2e_mean_ms": "mean_e2e_latency_ms",
    "accept_length": "accept_length",
    "ttft_median_ms": "median_ttft_ms",
    "tpot_median_ms": "median_tpot_ms",
    "e2e_median_ms": "median_e2e_latency_ms",
    "ttft_p99_ms": "p99_ttft_ms",
}
_SUMMARY_START = b'{\n  "run_id": '
_SUMMARY_PARTS = {
    *("run_id", "benchmarks", "request_stages", "left_out", "loads", "server_args", "nodes"),
    *("attribution", "warnings", "findings"),
}
_RECORDS_START = b'[{"schema_version":'
_LONGEST_HEADER_BYTES = 1000


class Outputs(NamedTuple):
    summary: Path
    table: Path
    records: Path

    def message(self) -> str:
        summary, table, records = (path.name for path in self)
        text = f"Wrote {summary}, {table} and {records} in {self.summary.parent}."
        if any(path.name.startswith(SPARE_PREFIX) for path in self):
            text += f" A name begins with {SPARE_PREFIX} so that a file of yours is not replaced."
        return text


def choose_outputs(folder: Path, summary: Json) -> Outputs:
    """Chooses paths that are free, or that hold the output of an earlier analysis."""
    summary_path = _place(folder / "summary.json", lambda path: bool(_own_summary(path)))
    summaries = [summary]
    with suppress(OSError, ValueError):
        summaries += filter(None, [_own_summary(summary_path)])
    return Outputs(
        summary_path,
        _place(folder / "summary.csv", lambda path: _is_table_of(summaries, path)),
        _place(folder / ANALYSIS_FILE, _holds_own_records),
    )


def write_summary(outputs: Outputs, summary: Json) -> None:
    try:
        write_output(outputs.summary, msgspec.json.format(msgspec.json.encode(summary)) + b"\n")
        write_output(outputs.table, _table(summary, _COLUMNS))
    except UsageError as error:
        raise UsageError(f"{str(error).removesuffix('.')} with --output-dir.") from None


def _place(usual: Path, is_own: Callable[[Path], bool]) -> Path:
    def holds_own(path: Path) -> bool:
        try:
            return path.is_file() and is_own(path)
        except (OSError, ValueError, TypeError, AttributeError, RecursionError, UsageError):
            return False

    spare = usual.with_name(SPARE_PREFIX + usual.name)
    if holds_own(spare):  # readers prefer it, so it must not go stale
        return spare
    if not os.path.lexists(usual) or holds_own(usual):
        return usual
    if os.path.lexists(spare):
        raise UsageError(
            f"{usual} and {spare.name} are not as rigscope wrote them, so neither is replaced. "
            "Move one away, or choose another --output-dir."
        )
    return spare


def _start_of(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _own_summary(path: Path) -> Json | None:
    if not path.is_file() or _start_of(path, len(_SUMMARY_START)) != _SUMMARY_START:
        return None
    found: Json = json.loads(path.read_bytes())
    return found if found.keys() == _SUMMARY_PARTS else None


def _is_table_of(summaries: list[Json], path: Path) -> bool:
    """Compares all of the file: a user's script may write the same header, or add rows."""
    header = _start_of(path, _LONGEST_HEADER_BYTES).partition(b"\n")[0].decode().split(",")
    columns = {name: key for name, key in _COLUMNS.items() if name in header}
    tables = (_table(summary, columns) for summary in summaries)
    return any(_start_of(path, len(table) + 1) == table for table in tables)


def _holds_own_records(path: Path) -> bool:
    start = _start_of(path, len(_RECORDS_START))
    if start != _RECORDS_START:
        return start == b"[]"
    roots = {(document.record.params or {}).get("result_root") for document in read_records(path)}
    return len(roots) == 1 and None not in roots


def _table(summary: Json, columns: Mapping[str, str]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["file", *columns])
    benchmarks: dict[str, Any] = summary["benchmarks"]
    for name, fields in benchmarks.items():
        writer.writerow([as_text(name), *map(fields.get, columns.values())])
    return text.getvalue().encode()
