"""The results of `vllm bench serve` and of SGLang's `bench_serving`, which share a layout."""

import math
from contextlib import suppress
from datetime import datetime

from rigscope.tools.importing.result import (
    Json,
    Result,
    at,
    epoch,
    figures,
    label,
    number,
    rounded,
    text,
)
from rigscope_exporter.records.record import Stat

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
_METRICS = {
    "output_tokens_per_second": "output_throughput",
    "input_tokens_per_second": "input_throughput",
    "requests_per_second": "request_throughput",
    "requests_ok": "completed",
    "requests_failed": "failed",
    "output_tokens": "total_output_tokens",
    "offered_concurrency": "max_concurrency",
    "offered_requests_per_second": "request_rate",
    "accept_length": "accept_length",
    "duration_seconds": "duration",
}
_ONLY_SGLANG = ("total_output_tokens_retokenized", "server_info", "random_range_ratio")


def read(item: Json) -> list[Result]:
    if (fields := fields_of(item)) is None:
        return []
    is_sglang = any(key in item for key in _ONLY_SGLANG) and "model_id" not in item
    served = at(item, "server_info.served_model_name") or at(item, "server_info.model_path")
    return [
        Result(
            "sglang" if is_sglang else "vllm",
            fields["model_id"] or text(served),
            case_of(fields),
            _derived(fields) | metrics_of(fields),
            ended_at(item),
            {"backend": fields["backend"]},
        )
    ]


def fields_of(item: Json) -> Json | None:
    """Its figures and settings under SGLang's names, or None if it has no result."""
    fields: Json = {name: number(item.get(name)) for name in _FIGURES}
    for latency in LATENCIES:
        for stat in STATS:
            key = f"{stat}_{latency}_ms"
            vllms = key.replace("e2e_latency", "e2el")
            value = item.get(key, item.get(vllms, item.get(vllms.replace("median", "p50"))))
            fields[key] = number(value) or None  # with no samples, the clients write 0
    if all(fields[key] is None for key in _RESULTS):
        return None
    fields |= {name: number(item.get(name)) for name in _LOAD_NUMBERS}
    if (rate := str(item.get("request_rate")).lower()) in {"inf", "infinity", "trace"}:
        fields["request_rate"] = rate.removesuffix("inity")
    return fields | {name: text(item.get(name)) for name in ("backend", "dataset_name", "model_id")}


def ended_at(item: Json) -> float | None:
    """A vLLM result has its end time, with no zone. An SGLang result has no time."""
    with suppress(ValueError, OverflowError):
        return epoch(datetime.strptime(f"{item.get('date')}Z", "%Y%m%d-%H%M%S%z").timestamp())
    return None


def metrics_of(fields: Json) -> dict[str, Stat]:
    metrics = figures({metric: fields[key] for metric, key in _METRICS.items()})
    for latency in LATENCIES:
        stats = {ours: fields[f"{theirs}_{latency}_ms"] for theirs, ours in STATS.items()}
        seconds = {stat: ms / 1000 for stat, ms in stats.items() if ms}
        name = "chunk_gap" if latency == "itl" else latency  # their ITL is per chunk
        if "value" in seconds:
            metrics[f"{name}_seconds"] = Stat(**seconds)
        else:  # a distribution's value is its mean, so each percentile is a figure of its own
            seconds.pop("stdev", None)
            metrics |= {f"{name}_{stat}_seconds": Stat(value) for stat, value in seconds.items()}
    return metrics


def case_of(fields: Json) -> str:
    """The load's settings. If the file has none, the number of requests is used."""
    parts = {
        "concurrency": fields["max_concurrency"],
        "rate": fields["request_rate"],
        "dataset": fields["dataset_name"],
    }
    parts["burstiness"] = fields["burstiness"] != 1 and fields["burstiness"]
    if any(parts.values()) and fields["dataset_name"] in {None, "random", "random-ids"}:
        for side, key in (("input", "prompt"), ("output", "output")):
            mean = (fields[f"total_{side}_tokens"] or 0) / (fields["completed"] or math.inf)
            parts[key] = fields[f"random_{side}_len"] or rounded(mean)
        parts["range"] = fields["random_range_ratio"]
    if not any(parts.values()):
        parts["requests"] = fields["num_prompts"] or fields["completed"]
    return label(parts)


def _derived(fields: Json) -> dict[str, Stat]:
    """What older versions do not write, but which follows from their counts."""
    asked, completed, seconds = fields["num_prompts"], fields["completed"], fields["duration"]
    counts = {
        "requests_per_second": completed,
        "input_tokens_per_second": fields["total_input_tokens"],
    }
    rates = {metric: count / seconds for metric, count in counts.items() if count and seconds}
    failed = asked - completed if asked and completed is not None else None
    return figures(rates | {"requests_failed": failed})
