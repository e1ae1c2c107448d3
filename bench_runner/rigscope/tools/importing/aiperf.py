"""aiperf's `profile_export_aiperf.json`."""

from contextlib import suppress
from typing import Any

from rigscope.system.dates import parse_moment
from rigscope.tools.importing.result import (
    Json,
    Result,
    at,
    distribution,
    epoch,
    figures,
    label,
    number,
    rounded,
    text,
)

# Its inter-token latency is a mean for each request, which is our TPOT.
_DISTRIBUTIONS = {
    "ttft_seconds": "time_to_first_token",
    "tpot_seconds": "inter_token_latency",
    "chunk_gap_seconds": "inter_chunk_latency",
    "e2e_latency_seconds": "request_latency",
    "request_tokens": "input_sequence_length",
    "reply_tokens": "output_sequence_length",
}
_FIGURES = {
    "output_tokens_per_second": "output_token_throughput",
    "requests_per_second": "request_throughput",
    "requests_ok": "request_count",
    "requests_failed": "error_request_count",
    "output_tokens": "total_osl",
    "duration_seconds": "benchmark_duration",
}
_STATS = {"value": "avg", "stdev": "std"}
_STATS |= {name: name for name in ("min", "max", "p50", "p90", "p95", "p99")}
_SCALES = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3}
_SCALES |= dict.fromkeys(("s", "sec", "tokens", "requests", "tokens/sec", "requests/sec"), 1)


def read(item: Json) -> list[Result]:
    if not any(at(item, f"{name}.unit") for name in _FIGURES.values()):
        return []
    values = {metric: _mean(item, name) for metric, name in _FIGURES.items()}
    if (prompts := _mean(item, "total_isl")) and (seconds := values["duration_seconds"]):
        values["input_tokens_per_second"] = prompts / seconds
    if values["requests_failed"] and values["requests_ok"] is None:
        values["requests_ok"] = 0  # it leaves out a count of zero
    config = item.get("input_config")
    streams, rate, arrival = _load(config)
    metrics = figures(
        values | {"offered_concurrency": streams, "offered_requests_per_second": rate}
    )
    for metric, name in _DISTRIBUTIONS.items():
        stats = {ours: at(item, f"{name}.{theirs}") for ours, theirs in _STATS.items()}
        count = None if metric == "chunk_gap_seconds" else values["requests_ok"]
        if stat := distribution(stats, _scale(item, name), count):
            metrics[metric] = stat
    endpoint = text(at(config, "endpoint.type"))
    load = {
        "concurrency": streams,
        "rate": rate,
        "arrival": rate and arrival,
        "endpoint": endpoint != "chat" and endpoint,
        "prompt": rounded(_mean(item, "input_sequence_length")),
        "output": rounded(_mean(item, "output_sequence_length")),
    }
    is_partial = item.get("was_cancelled") is True or item.get("is_complete") is False
    return [
        Result(
            "aiperf",
            text(at(config, "models.items.0.name") or at(config, "endpoint.model_names.0")),
            label(load),
            metrics,
            _ended_at(item),
            {"source_version": text(item.get("aiperf_version"))},
            status="interrupted" if is_partial else "ok",
        )
    ]


def _scale(item: Json, name: str) -> float:
    """The factor to our unit."""
    if at(item, f"{name}.avg") is None:
        return 1
    if (unit := str(at(item, f"{name}.unit")).lower()) not in _SCALES:
        raise ValueError(f"`{name}` has the unknown unit {unit[:20]!r}")
    return _SCALES[unit]


def _mean(item: Json, name: str) -> float | None:
    value = number(at(item, f"{name}.avg"))
    return None if value is None else value * _scale(item, name)


def _load(config: Any) -> tuple[float | None, float | None, str | None]:
    """The concurrency, rate and kind of arrivals of the measured phase."""
    phases = at(config, "phases")
    measured = [
        phase
        for phase in (phases if isinstance(phases, list) else [at(config, "loadgen")])
        if "warmup" not in (at(phase, "kind"), at(phase, "name"))
    ]
    phase = measured[-1] if measured else None
    arrival = at(phase, "type") or at(phase, "arrival_pattern") or at(phase, "request_rate_mode")
    rate = at(phase, "rate") or at(phase, "request_rate")
    return number(at(phase, "concurrency")), number(rate), text(arrival)


def _ended_at(item: Json) -> float | None:
    """`end_time` has no zone, so the last reply's time stamp is better."""
    if seconds := epoch(_mean(item, "max_response_timestamp")):
        return seconds
    with suppress(ValueError):
        return epoch(parse_moment(str(item.get("end_time"))).timestamp())
    return None
