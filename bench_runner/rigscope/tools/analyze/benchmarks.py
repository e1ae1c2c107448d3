"""Reads the result files of SGLang's and vLLM's benchmark clients."""

import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from rigscope.system.input_files import json_items
from rigscope.tools.analyze.common import Json, Warnings
from rigscope.tools.analyze.server_args import allowed_args
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact_text

LATENCIES = ("ttft", "tpot", "itl", "e2e_latency")
STATS = {"mean": "value", "median": "p50", "std": "stdev", "p90": "p90", "p95": "p95", "p99": "p99"}

_FIGURES = (
    *("duration", "completed", "failed", "total_input_tokens", "total_output_tokens"),
    *("request_throughput", "input_throughput", "output_throughput", "accept_length"),
)
_LOAD_NUMBERS = (
    *("request_rate", "burstiness", "max_concurrency", "num_prompts"),
    *("random_input_len", "random_output_len", "random_range_ratio", "sharegpt_output_len"),
)
_RESULTS = (
    *("completed", "output_throughput"),
    *(f"{stat}_{latency}_ms" for latency in LATENCIES for stat in STATS),
)
_TEXTS = ("backend", "dataset_name", "model_id")
_MOST_CHARACTERS, _LARGEST = 120, 1e18


class Benchmark(NamedTuple):
    name: str
    fields: Json
    ended_at: float  # from the file's contents, or else its modification time


def read_benchmarks(path: Path, name: str, warnings: Warnings) -> Iterator[Benchmark]:
    count = 0
    try:
        for line, item in json_items(path, lambda line, _: warnings.at(name, line, "not JSON")):
            run = (
                {key.strip().lower(): v for key, v in item.items()}
                if isinstance(item, dict)
                else {}
            )
            fields = _fields(run)
            if all(fields[key] is None for key in _RESULTS):
                warnings.at(name, line, "no benchmark result")
                continue
            count += 1
            yield Benchmark(name if count == 1 else f"{name}#{count}", fields, _date(run, path))
    except UsageError as error:
        warnings.add(str(error))


def _fields(run: Json) -> Json:
    fields: Json = {name: _number(run.get(name)) for name in _FIGURES}
    for latency in LATENCIES:
        for stat in STATS:
            key = f"{stat}_{latency}_ms"
            vllms = key.replace("e2e_latency", "e2el")
            value = run.get(key, run.get(vllms, run.get(vllms.replace("median", "p50"))))
            fields[key] = _number(value) or None  # with no samples, the clients write 0
    fields |= {name: _number(run.get(name)) for name in _LOAD_NUMBERS}
    if (rate := str(run.get("request_rate")).lower()) in {"inf", "infinity", "trace"}:
        fields["request_rate"] = rate.removesuffix("inity")
    for name in _TEXTS:
        text = run.get(name)
        printable = "".join(filter(str.isprintable, text)) if isinstance(text, str) else ""
        fields[name] = redact_text(printable)[:_MOST_CHARACTERS] or None
    return fields | {"server": allowed_args(run.get("server_info"))}


def _number(value: Any) -> float | None:
    with suppress(ValueError, TypeError, OverflowError):
        if not isinstance(value, bool) and 0 <= (number := float(value)) < _LARGEST:
            return int(number) if number.is_integer() else number
    return None


def _date(run: Json, path: Path) -> float:
    """A vLLM result has its end time, with no zone. An SGLang result has no time."""
    with suppress(ValueError, OverflowError):
        ended_at = datetime.strptime(f"{run.get('date')}Z", "%Y%m%d-%H%M%S%z").timestamp()
        if 0 < ended_at < 1e10:
            return ended_at
    return math.floor(path.stat().st_mtime)
