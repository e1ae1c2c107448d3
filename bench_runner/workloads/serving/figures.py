"""From the rows of a run to its figures."""

import math
import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from bench_runner.analysis.distributions import distribution
from bench_runner.workloads.base import Measurement
from bench_runner.workloads.serving.replies import TOKEN_SOURCES, Replies, Row

_PER_REQUEST = {
    "ttft_seconds": "ttft_seconds",
    "tpot_seconds": "tpot_seconds",
    "e2e_latency_seconds": "e2e_latency_seconds",
    "request_tokens": "prompt_tokens",
    "reply_tokens": "output_tokens",
}
_FROM_TOKEN_COUNTS = (
    "output_tokens_per_second",
    "output_tokens",
    "reply_tokens",
    "tpot_seconds",
    "itl_seconds",
)
_MOST_TOKENS_IN_A_STEP = 8  # of speculative decoding


def add_figures(run: Measurement, replies: Replies, slo: Mapping[str, float], unsent: int) -> None:
    rows = sorted(replies.rows, key=lambda row: row.request)
    good = [row for row in rows if row.outcome == "ok"]
    if not rows:
        return
    seconds = max(row.ended_at for row in rows)
    if good:
        run.output_tokens = replies.output_tokens
        run.figures["output_tokens_per_second"] = replies.output_tokens / seconds
        run.figures["requests_per_second"] = len(good) / seconds
        _add_lengths(run, good, seconds)
    if slo:
        met = sum(meets(row, slo) for row in good)
        run.figures["goodput_requests_per_second"] = met / seconds
        run.figures["slo_attainment_ratio"] = met / (len(rows) + unsent)
    run.figures |= {
        "requests_ok": len(good),
        "requests_failed": len(rows) - len(good),
        "output_tokens": replies.output_tokens,
        "peak_concurrency": peak_concurrency(rows),
    } | ({"requests_unsent": unsent} if unsent else {})
    series = {metric: [getattr(row, name) for row in good] for metric, name in _PER_REQUEST.items()}
    series["client_queue_seconds"] = [row.client_queue_seconds for row in rows]
    for metric, values in series.items():
        if known := [value for value in values if value is not None]:
            run.distributions[metric] = distribution(known)
    gaps = {
        "itl_seconds": replies.token_gaps.stat(),
        "chunk_gap_seconds": replies.chunk_gaps.stat(),
    }
    run.distributions |= {metric: stat for metric, stat in gaps.items() if stat}
    if used := {row.counted_by for row in good}:
        weakest = next(source for source in reversed(TOKEN_SOURCES) if source in used)
        present = run.figures.keys() | run.distributions.keys()
        run.sources |= {metric: weakest for metric in _FROM_TOKEN_COUNTS if metric in present}
        run.params["tokens_counted_by"] = weakest
    if buffered := sum(map(_is_buffered, good)):
        run.params["replies_in_one_chunk"] = buffered
    run.params["measured_seconds"] = seconds


def meets(row: Row, slo: Mapping[str, float]) -> bool:
    """Timed from when it was due: a user waits through the client's queue as well."""
    if row.ttft_seconds is None or row.e2e_latency_seconds is None:
        return False
    waited = row.client_queue_seconds or 0
    took = {"ttft": waited + row.ttft_seconds, "e2e": waited + row.e2e_latency_seconds}
    took["tpot"] = math.inf if _is_buffered(row) else row.tpot_seconds or 0
    return all(took[name] <= limit for name, limit in slo.items())


def _is_buffered(row: Row) -> bool:
    return row.chunks == 1 and (row.output_tokens or 0) > _MOST_TOKENS_IN_A_STEP


def peak_concurrency(rows: Sequence[Row]) -> int:
    sent = np.sort([row.sent_at for row in rows if row.sent_at is not None])
    ended = np.sort([row.ended_at for row in rows if row.sent_at is not None])
    in_flight = np.arange(1, len(sent) + 1) - np.searchsorted(ended, sent, side="right")
    return int(in_flight.max(initial=0))


def _add_lengths(run: Measurement, good: Sequence[Row], seconds: float) -> None:
    prompt_tokens = sum(row.prompt_tokens or 0 for row in good)
    if all(row.prompt_tokens for row in good):
        run.figures["input_tokens_per_second"] = prompt_tokens / seconds
        if any(row.cached_tokens is not None for row in good):
            cached = sum(row.cached_tokens or 0 for row in good)
            run.figures["cached_prompt_ratio"] = cached / prompt_tokens
    if all(row.asked_prompt_tokens for row in good):
        run.params["asked_prompt_tokens"] = statistics.fmean(
            r.asked_prompt_tokens or 0 for r in good
        )
    run.params["asked_output_tokens"] = statistics.fmean(row.asked_output_tokens for row in good)
