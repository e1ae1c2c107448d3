"""guidellm's `benchmarks.json`, in the layout of 2025 and in the later one."""

from typing import Any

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

# Each metric's name there, and the factor to our unit. Its `time_per_output_token_ms` includes
# the first token, so our TPOT is its inter-token latency, which is a mean for each request.
_DISTRIBUTIONS = {
    "ttft_seconds": ("time_to_first_token_ms", 1e-3),
    "tpot_seconds": ("inter_token_latency_ms", 1e-3),
    "e2e_latency_seconds": ("request_latency", 1),
    "request_tokens": ("prompt_token_count", 1),
    "reply_tokens": ("output_token_count", 1),
}
_STATS = {"value": "mean", "min": "min", "max": "max", "stdev": "std_dev", "p50": "median"}
_STATS |= {name: f"percentiles.{name}" for name in ("p90", "p95", "p99")}
_COUNTS = ("metrics.request_totals", "request_totals", "run_stats.requests_made")


def read(item: Json) -> list[Result]:
    benchmarks = item.get("benchmarks")
    version = text(at(item, "metadata.guidellm_version"))
    return [
        _result(benchmark, version)
        for benchmark in (benchmarks if isinstance(benchmarks, list) else ())
        if at(benchmark, "metrics.request_latency.successful")
    ]


def _first(benchmark: Json, *paths: str) -> Any:
    return next(filter(None, (at(benchmark, path) for path in paths)), None)


def _result(benchmark: Json, version: str | None) -> Result:
    def successful(name: str, stat: str) -> Any:
        return at(benchmark, f"metrics.{name}.successful.{stat}")

    strategy = _first(benchmark, "config.strategy", "args.strategy")
    kind, rate = text(at(strategy, "type_")), number(at(strategy, "rate"))
    streams = number(at(strategy, "streams") or at(strategy, "max_concurrency"))
    streams = 1 if kind == "synchronous" else streams
    completed = successful("request_latency", "count")
    metrics = figures(
        {
            "output_tokens_per_second": successful("output_tokens_per_second", "mean"),
            "input_tokens_per_second": successful("prompt_tokens_per_second", "mean"),
            "requests_per_second": successful("requests_per_second", "mean"),
            "requests_ok": completed,
            # Its incomplete requests were only cut off by the end of the run.
            "requests_failed": at(_first(benchmark, *_COUNTS), "errored"),
            "output_tokens": successful("output_token_count", "total_sum"),
            "offered_concurrency": streams,
            "offered_requests_per_second": rate,
            "duration_seconds": benchmark.get("duration"),
        }
    )
    for metric, (name, scale) in _DISTRIBUTIONS.items():
        stats = {ours: successful(name, theirs) for ours, theirs in _STATS.items()}
        if stat := distribution(stats, scale, completed):
            metrics[metric] = stat
    load = {
        "concurrency": streams,
        "rate": "inf" if kind == "throughput" else rate and float(f"{rate:.4g}"),
        "arrival": kind if rate or kind == "trace" else None,
        "prompt": rounded(number(successful("prompt_token_count", "mean"))),
        "output": rounded(number(successful("output_token_count", "mean"))),
    }
    return Result(
        "guidellm",
        text(_first(benchmark, "config.backend.model", "worker.backend_model")),
        label(load),
        metrics,
        epoch(_first(benchmark, "end_time", "run_stats.end_time")),
        {"source_version": version},
    )
