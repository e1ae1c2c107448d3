"""Computes a run's figures from the tally and the result of its load."""

from rigscope.run.results import Results
from rigscope.workloads.serving.endpoints.timing import BUFFERED, HIDDEN_TOKENS, UNCOUNTED
from rigscope.workloads.serving.load.result import LoadResult
from rigscope.workloads.serving.rows import TOKEN_SOURCES
from rigscope.workloads.serving.tally import Tally

_FROM_TOKEN_COUNTS = (
    "output_tokens_per_second",
    "output_tokens",
    "reply_tokens",
    "tpot_seconds",
    "itl_seconds",
)
_MOST_MODELS = 100
_BETWEEN_TOKENS = ("tpot_seconds", "itl_seconds", "chunk_gap_seconds")


def add_figures(
    results: Results, tally: Tally, load: LoadResult, least_seconds: float = 0.0
) -> None:
    """`least_seconds` is how long the run lasted if it ended while streams waited to send."""
    if not tally.count:
        return
    seconds = max(least_seconds, tally.last_end_seconds)
    if tally.ok:
        results.output_tokens = tally.output_tokens
        results.add({"output_tokens_per_second": tally.output_tokens / seconds})
        results.add({"requests_per_second": tally.ok / seconds})
        _add_lengths(results, tally, seconds)
    counts = {
        "requests_ok": tally.ok,
        "requests_failed": tally.count - tally.ok,
        "output_tokens": tally.output_tokens,
        "peak_concurrency": tally.concurrency.peak(),
    }
    results.add(counts)
    if load.unsent:
        results.add({"requests_unsent": load.unsent})
    results.add(tally.series.stats())
    gaps = {"itl_seconds": load.token_gaps.stat(), "chunk_gap_seconds": load.chunk_gaps.stat()}
    results.add({metric: stat for metric, stat in gaps.items() if stat})
    _remove_unknown(results, tally)
    useful_tokens = results.output_tokens
    if tally.slo:
        met = tally.met if "tpot" not in tally.slo or "tpot_seconds" in results.metrics else 0
        useful_tokens = min(useful_tokens, tally.met_output_tokens) if met else 0
        results.add({"goodput_requests_per_second": met / seconds})
        results.add({"slo_attainment_ratio": met / (tally.count + load.unsent + load.abandoned)})
    results.useful_tokens_per_second = useful_tokens / seconds
    _add_token_source(results, tally)
    results.params["measured_seconds"] = seconds
    if tally.models:
        results.params["requests_by_model"] = dict(tally.models.most_common(_MOST_MODELS))
    tally.endpoint.add_figures(results, seconds)


def _add_token_source(results: Results, tally: Tally) -> None:
    if (used := tally.counted_by - {None}) and "output_tokens" in results.metrics:
        least_exact = next(source for source in reversed(TOKEN_SOURCES) if source in used)
        results.sources |= {m: least_exact for m in _FROM_TOKEN_COUNTS if m in results.metrics}
        results.params["tokens_counted_by"] = least_exact


def _remove_unknown(results: Results, tally: Tally) -> None:
    """Removes the figures that cannot be known. Findings explain why, from `doubtful_replies`."""
    if not (doubts := tally.doubts):
        return
    results.params["doubtful_replies"] = dict(doubts)
    unknown: list[str] = []
    # This is decided for the whole run. Leaving out only the late replies would lower the TTFT.
    if doubts[BUFFERED] + doubts[HIDDEN_TOKENS] > tally.ok / 2:
        results.add({"first_output_seconds": results.metrics.pop("ttft_seconds")})
        unknown += ("first_turn_ttft_seconds", "later_turn_ttft_seconds")
    if tally.untimed_in_doubt > tally.timed:
        unknown += _BETWEEN_TOKENS
    if doubts[UNCOUNTED]:
        unknown += _FROM_TOKEN_COUNTS
        results.output_tokens = 0
    for metric in unknown:
        results.remove(metric)


def _add_lengths(results: Results, tally: Tally, seconds: float) -> None:
    prompts, asked = tally.prompt_tokens, tally.asked_prompt_tokens
    if prompts.sum and prompts.count == tally.ok:
        results.add({"input_tokens_per_second": prompts.sum / seconds})
        if tally.cached_tokens.count:
            results.add({"cached_prompt_ratio": tally.cached_tokens.sum / prompts.sum})
    if asked.count == tally.ok:
        results.params["asked_prompt_tokens"] = asked.sum / tally.ok
    results.params["asked_output_tokens"] = tally.asked_output_tokens / tally.ok
