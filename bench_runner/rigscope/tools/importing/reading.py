"""Finds out which tool wrote a file, and makes a record of each result in it."""

import hashlib
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from rigscope.system.input_files import json_items
from rigscope.tools.importing import aiperf, bench_serving, guidellm, llama_bench
from rigscope.tools.importing.result import Result
from rigscope_exporter import __version__
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import SCHEMA_VERSION, Record, Stat
from rigscope_exporter.records.validation import MAX_LABEL_CHARACTERS

MOST_FILE_BYTES = 64 << 20

_READERS = (guidellm.read, aiperf.read, llama_bench.read, bench_serving.read)
_FORMATS = (
    "rigscope imports the JSON of `vllm bench serve --save-result`, SGLang's `bench_serving`, "
    "guidellm's benchmarks.json, profile_export_aiperf.json, and `llama-bench -o json`."
)


def read_runs(path: Path) -> list[Record]:
    """Results with no time are put one after another, so that the last ends at the file's time."""
    results = _read_results(path)
    records, latest = [], path.stat().st_mtime // 1
    for result in reversed(results):
        records.append(_record(result, path, latest))
        latest = records[-1].started_at.timestamp()
    return records[::-1]


def _read_results(path: Path) -> list[Result]:
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name the result files in it.")
    if path.is_file() and path.stat().st_size > MOST_FILE_BYTES:
        raise UsageError(
            f"{path} is over {MOST_FILE_BYTES >> 20} MiB. Remove its lists of single requests, "
            "as `jq 'del(.benchmarks[].requests)'` does for guidellm."
        )

    def refuse(line: int, fault: str) -> None:
        advice = "Fix or remove that line." if results else _FORMATS
        raise UsageError(f"{path}, line {line}: {fault}. {advice}")

    results: list[Result] = []
    for line, item in json_items(path, refuse):
        try:
            results += _results_in(item)
        except ValueError as error:
            refuse(line, str(error))
    if not results:
        raise UsageError(f"{path} has no results. {_FORMATS}")
    return results


def _results_in(item: Any) -> list[Result]:
    if isinstance(item, list):  # files that were joined
        return [result for part in item for result in _results_in(part)]
    fields = {key.strip().lower(): v for key, v in item.items()} if isinstance(item, dict) else {}
    for read in _READERS:
        if results := read(fields):
            return results
    if "run_id" in fields and "schema_version" in fields:
        raise ValueError("it is rigscope's own record, which `rigscope push` and `report` read")
    raise ValueError("it is no benchmark result")


def _record(result: Result, path: Path, assumed_end: float) -> Record:
    """The id ends in a digest of the result alone, so a copy of the file gives the same end."""
    digest = hashlib.sha256(msgspec.json.encode(result, order="sorted")).hexdigest()
    end = max(result.ended_at or assumed_end, 0)
    start = max(end - result.metrics.get("duration_seconds", Stat(0)).value, 0)
    started_at = datetime.fromtimestamp(start, UTC)
    has_failed = result.status == "ok" and result.metrics.get("requests_ok") == Stat(0)
    params = result.params | {
        "source": result.source,
        "file": path.name,
        "dated_by_file": result.ended_at is None,
        "rigscope_version": __version__,
    }
    return Record(
        schema_version=SCHEMA_VERSION,
        run_id=f"{started_at:%Y%m%dT%H%M%S}-{digest[:12]}",
        kind=result.kind,
        subject=result.subject or "unknown",
        case=result.case,
        # Another client measures differently, so its runs are no repeats of ours.
        variant=result.variant or result.source,
        hostname=_unknown_host(result),
        status="failed" if has_failed else result.status,
        error="No request was completed." if has_failed else None,
        started_at=started_at,
        ended_at=datetime.fromtimestamp(end, UTC),
        metrics=_only_counts(result.metrics) if has_failed else result.metrics,
        params={name: value for name, value in params.items() if value},
        tags={"source": result.source},
        inventory=result.inventory,
    )


def _only_counts(metrics: dict[str, Stat]) -> dict[str, Stat]:
    """The tools write a speed of 0 for a run that measured nothing."""
    return {name: stat for name, stat in metrics.items() if stat.value or name == "requests_ok"}


def _unknown_host(result: Result) -> str:
    """No file names its host. Results from different hardware must not count as repeats."""
    if not result.inventory:
        return "unknown"
    gpus = Counter(gpu["model"] for gpu in result.inventory["gpus"])
    name = (
        ", ".join(f"{n} x {model}" for model, n in gpus.items()) or result.inventory["cpu"]["brand"]
    )
    return f"unknown ({name})"[:MAX_LABEL_CHARACTERS] if name else "unknown"
