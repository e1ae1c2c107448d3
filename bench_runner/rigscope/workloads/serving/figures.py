"""Computes a run's figures from the result of its load."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from rigscope.run.results import Results
from rigscope.stats.distributions import distribution
from rigscope.workloads.serving.endpoints.timing import BUFFERED, HIDDEN_TOKENS, UNCOUNTED
from rigscope.workloads.serving.load.result import LoadResult
from rigscope.workloads.serving.rows import TOKEN_SOURCES, Row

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
_BETWEEN_TOKENS = ("tpot_seconds", "itl_seconds", "chunk_gap_seconds")


def add_figures(
    results: Results, load: LoadResult, slo: Mapping[str, float], least_seconds: float = 0.0
) -> None:
    """`least_seconds` is how long the run lasted if it ended while streams waited to send."""
    rows = sorted(load.rows, key=lambda row: row.request)
    good = [row for row in rows if row.outcome == "ok"]
    if not rows:
        return
    seconds = max(least_seconds, *(row.ended_at for row in rows))
    if good:
        results.output_tokens = load.output_tokens
        results.add({"output_tokens_per_second": load.output_tokens / seconds})
        results.add({"requests_per_second": len(good) / seconds})
        _add_lengths(results, good, seconds)
    counts = {
        "requests_ok": len(good),
        "requests_failed": len(rows) - len(good),
        "output_tokens": load.output_tokens,
        "peak_concurrency": peak_concurrency(rows),
    }
    results.add(counts)
    if load.unsent:
        results.add({"requests_unsent": load.unsent})
    _add_distributions(results, load, rows, good)
    _remove_unknown(results, good)
    if slo:
        can_meet = "tpot" not in slo or "tpot_seconds" in results.metrics
        met = sum(meets(row, slo) for row in good) if can_meet else 0
        results.add({"goodput_requests_per_second": met / seconds})
        results.add({"slo_attainment_ratio": met / (len(rows) + load.unsent)})
    _add_token_source(results, good)
    results.params["measured_seconds"] = seconds


def _add_distributions(
    results: Results, load: LoadResult, rows: Sequence[Row], good: Sequence[Row]
) -> None:
    series = {metric: [getattr(row, name) for row in good] for metric, name in _PER_REQUEST.items()}
    series["client_queue_seconds"] = [row.client_queue_seconds for row in rows]
    for metric, values in series.items():
        if known := [value for value in values if value is not None]:
            results.add({metric: distribution(known)})
    gaps = {"itl_seconds": load.token_gaps.stat(), "chunk_gap_seconds": load.chunk_gaps.stat()}
    results.add({metric: stat for metric, stat in gaps.items() if stat})


def _add_token_source(results: Results, good: Sequence[Row]) -> None:
    if (used := {row.counted_by for row in good} - {None}) and "output_tokens" in results.metrics:
        least_exact = next(source for source in reversed(TOKEN_SOURCES) if source in used)
        results.sources |= {m: least_exact for m in _FROM_TOKEN_COUNTS if m in results.metrics}
        results.params["tokens_counted_by"] = least_exact


def _remove_unknown(results: Results, good: Sequence[Row]) -> None:
    """Removes the figures that cannot be known. Findings explain why, from `doubtful_replies`."""
    doubts = Counter(row.doubt for row in good if row.doubt)
    if not doubts:
        return
    results.params["doubtful_replies"] = dict(doubts)
    # This is decided for the whole run. Leaving out only the late replies would lower the TTFT.
    if doubts[BUFFERED] + doubts[HIDDEN_TOKENS] > len(good) / 2:
        results.add({"first_output_seconds": results.metrics.pop("ttft_seconds")})
    unknown: list[str] = []
    timed = sum(row.tpot_seconds is not None for row in good)
    if sum(bool(row.doubt) and row.tpot_seconds is None for row in good) > timed:
        unknown += _BETWEEN_TOKENS
    if doubts[UNCOUNTED]:
        unknown += _FROM_TOKEN_COUNTS
        results.output_tokens = 0
    for metric in unknown:
        results.remove(metric)


def meets(row: Row, slo: Mapping[str, float]) -> bool:
    """Times count from when the request was due, because a user also waits in that queue."""
    if row.ttft_seconds is None or row.e2e_latency_seconds is None:
        return False
    waited = row.client_queue_seconds or 0
    took = {"ttft": waited + row.ttft_seconds, "e2e": waited + row.e2e_latency_seconds}
    took["tpot"] = row.tpot_seconds or (0 if row.output_tokens == 1 else math.inf)
    return all(took[name] <= limit for name, limit in slo.items())


def peak_concurrency(rows: Sequence[Row]) -> int:
    sent = np.sort([row.sent_at for row in rows if row.sent_at is not None])
    ended = np.sort([row.ended_at for row in rows if row.sent_at is not None])
    in_flight = np.arange(1, len(sent) + 1) - np.searchsorted(ended, sent, side="right")
    return int(in_flight.max(initial=0))


def _add_lengths(results: Results, good: Sequence[Row], seconds: float) -> None:
    prompt_tokens = sum(row.prompt_tokens or 0 for row in good)
    if all(row.prompt_tokens for row in good):
        results.add({"input_tokens_per_second": prompt_tokens / seconds})
        if any(row.cached_tokens is not None for row in good):
            cached = sum(row.cached_tokens or 0 for row in good)
            results.add({"cached_prompt_ratio": cached / prompt_tokens})
    if all(row.asked_prompt_tokens for row in good):
        results.params["asked_prompt_tokens"] = statistics.fmean(
            r.asked_prompt_tokens or 0 for r in good
        )
    results.params["asked_output_tokens"] = statistics.fmean(
        row.asked_output_tokens for row in good
    )
