"""Rules about a load test: the client, the load as it turned out, and the server."""

from collections.abc import Callable, Iterator

from rigscope.findings.base import LEAST_SECONDS, Observation, Rule, RuleInput
from rigscope.workloads.serving.endpoints.findings import RULES as ENDPOINT_RULES
from rigscope_exporter.records.units import format_quantity

_CLIENT_CPU, _LAG_P99_SECONDS = 0.85, 0.02
_LAG_MEAN_SECONDS, _LAG_SHARE = 0.002, 0.05
_LENGTH_SHARE, _LENGTH_TOKENS = 0.1, 2
_CACHED_SHARE = 0.2
_WAIT_SHARE, _WAIT_SECONDS = 0.25, 0.05
_WAITING_REQUESTS = 1.0
_KV_FULL = 0.95
_TIMED = {
    "output_tokens_per_second": "output speed",
    "ttft_seconds": "TTFT",
    "tpot_seconds": "TPOT",
    "itl_seconds": "ITL",
}


def _time(seconds: float) -> str:
    return format_quantity(seconds, "seconds")


def _first_seconds(run: RuleInput) -> float:
    return run.value("ttft_seconds") or run.value("first_output_seconds")


def _client(run: RuleInput) -> Iterator[Observation]:
    if (lag := run.metrics.get("client_lag_seconds")) and run.value("requests_ok"):
        cpu, tail = run.value("client_cpu_ratio"), lag.p99 or 0
        usual_limit = max(_LAG_MEAN_SECONDS, _LAG_SHARE * _first_seconds(run))
        is_busy = cpu >= _CLIENT_CPU and run.params["measured_seconds"] >= LEAST_SECONDS
        if is_busy or tail >= _LAG_P99_SECONDS or lag.value >= usual_limit:
            message = (
                f"The load generator used {cpu:.0%} of a core and ran {_time(lag.value)} late (p99 "
                f"{_time(tail)}), so the server may be faster than shown. Give it a core of its "
                "own, or raise --processes."
            )
            yield message, {"cpu_ratio": cpu, "lag_seconds": lag.value, "lag_p99_seconds": tail}


def _held_back(run: RuleInput) -> Iterator[Observation]:
    waited, unsent = run.value("client_queue_seconds"), run.value("requests_unsent")
    is_long = waited >= max(_WAIT_SECONDS, _WAIT_SHARE * _first_seconds(run))
    if "offered_requests_per_second" in run.metrics and (is_long or unsent):
        left = f", and {unsent:.0f} were never sent" if unsent else ""
        message = (
            f"Requests waited {_time(waited)} on average before they were sent{left}. The "
            "latencies do not include this wait, but goodput does. Lower --rate, or raise "
            "--concurrency."
        )
        yield message, {"client_queue_seconds": waited, "unsent": unsent}


def _lengths(run: RuleInput) -> Iterator[Observation]:
    if "cut_requests" in run.params:  # another finding reports that
        return
    is_counted = run.params.get("tokens_counted_by") != "chunks"
    for metric, side, things, advice in (
        (
            "request_tokens",
            "prompt",
            "Prompts",
            "The server may shorten prompts, or add a long chat template.",
        ),
        (
            "reply_tokens",
            "output",
            "Replies",
            "The server may not support ignore_eos."
            if is_counted
            else "Chunks were counted, but a chunk may hold several tokens. Give --tokenizer.",
        ),
    ):
        asked, got = run.params.get(f"asked_{side}_tokens"), run.value(metric)
        if asked and got and abs(got - asked) > max(_LENGTH_SHARE * asked, _LENGTH_TOKENS):
            message = f"{things} averaged {got:.0f} tokens, not the {asked:.0f} asked for. {advice}"
            yield message, {"metric": metric, "asked": asked, "counted": got}


def _doubtful(doubt: str, cause: str, fix: str) -> Callable[[RuleInput], Iterator[Observation]]:
    def check(run: RuleInput) -> Iterator[Observation]:
        if count := run.params.get("doubtful_replies", {}).get(doubt):
            sentences = [f"{count} of {run.value('requests_ok'):.0f} replies {cause}."]
            if unknown := [name for metric, name in _TIMED.items() if metric not in run.metrics]:
                sentences.append(f"These figures are therefore unknown: {', '.join(unknown)}.")
            if "tpot" in run.params.get("slo", "").lower() and "TPOT" in unknown:
                sentences.append("The tpot objective counts as missed.")
            yield " ".join([*sentences, fix]), {"replies": count}

    return check


def _slo(run: RuleInput) -> Iterator[Observation]:
    share, required = run.value("slo_attainment_ratio"), run.params.get("slo_attainment")
    if "slo_attainment_ratio" in run.metrics and required and share < required:
        message = f"{100 * share:.4g}% of the requests met --slo, but {100 * required:g}% must."
        if run.value("reply_tokens") == 1 and "tpot" in run.params["slo"].lower():
            message += " Replies of one token have no TPOT."
        yield message, {"slo_attainment_ratio": share, "required_ratio": required}


def _server_metrics(run: RuleInput) -> Iterator[Observation]:
    if problem := run.params.get("server_metrics_problem"):
        yield f"The server's queue and KV cache use are unknown: {problem}.", {}


def _history(run: RuleInput) -> Iterator[Observation]:
    if count := run.params.get("cut_histories"):
        message = (
            f"In {count} turns the prompt was no longer than in the turn before, so the server "
            "dropped a part of the history. Raise its context length, or lower --turns."
        )
        yield message, {"turns": count}


def _cached(run: RuleInput) -> Iterator[Observation]:
    share = run.value("cached_prompt_ratio")
    is_meant = "sessions" in run.params  # later turns are meant to find their history in the cache
    if run.params.get("repeats_prompts") and share >= _CACHED_SHARE and not is_meant:
        message = (
            f"The server had {share:.0%} of the prompts' tokens cached, so new prompts would be "
            "slower. If you did not intend that, restart the server or send other prompts."
        )
        yield message, {"cached_prompt_ratio": share}
        return
    sent, entries = run.value("requests_ok"), run.params.get("dataset_entries")
    if entries and sent > entries and (is_meant or "cached_prompt_ratio" not in run.metrics):
        message = f"{sent:.0f} requests reused {entries} prompts, which the server may cache."
        yield f"{message} Use a larger data set.", {"requests": sent, "prompts": entries}


def _queueing(run: RuleInput) -> Iterator[Observation]:
    waiting, running = (run.value(f"server_{what}_requests") for what in ("waiting", "running"))
    if waiting >= max(_WAITING_REQUESTS, _WAIT_SHARE * running):
        message = (
            f"On average {waiting:.1f} requests waited in the server while {running:.1f} ran. "
            "Raise its limit on parallel requests if memory allows, or add a replica."
        )
        yield message, {"waiting": waiting, "running": running}


def _kv_cache(run: RuleInput) -> Iterator[Observation]:
    used, preempted = run.metrics.get("server_kv_cache_ratio"), run.value("server_preemptions")
    peak = (used and used.max) or 0
    if peak >= _KV_FULL or preempted:
        facts = []
        if peak:
            facts.append(f"was up to {peak:.0%} full")
        if preempted:
            facts.append(f"made the server preempt {preempted:.0f} requests")
        advice = "Give the cache more memory, quantise it, or lower the load."
        message = f"The KV cache {' and '.join(facts)}. {advice}"
        yield message, {"peak_ratio": peak or None, "preemptions": preempted}


def _has(metric: str) -> Callable[[RuleInput], bool]:
    return lambda run: metric in run.metrics


# fmt: off
RULES = (
    Rule("client_saturated", "warning",
         f"The load generator used at least {_CLIENT_CPU:.0%} of a core, or its p99 lag was at "
         f"least {1000 * _LAG_P99_SECONDS:g} ms, or its mean lag was at least "
         f"{1000 * _LAG_MEAN_SECONDS:g} ms and {_LAG_SHARE:.0%} of the TTFT",
         _client, _has("client_lag_seconds"),
         per_node=False),
    Rule("load_held_back", "warning",
         f"With a request rate, the mean wait before sending was at least "
         f"{1000 * _WAIT_SECONDS:g} ms and {_WAIT_SHARE:.0%} of the TTFT, or some requests were "
         "never sent", _held_back, _has("client_queue_seconds"),
         per_node=False),
    Rule("length_mismatch", "warning",
         f"Prompts or replies differed from the requested length by over {_LENGTH_SHARE:.0%}",
         _lengths, _has("requests_ok"), per_node=False),
    Rule("history_cut", "warning",
         "The prompt of a later turn was no longer than that of the turn before", _history,
         _has("requests_ok"), per_node=False),
    Rule("slo_missed", "warning", "Fewer requests met `--slo` than `--slo-attainment` requires",
         _slo, _has("slo_attainment_ratio"), per_node=False),
    Rule("replies_buffered", "warning",
         "All or much of a reply arrived at once, so its tokens could not be timed",
         _doubtful("buffered", "arrived all at once, or nearly", "Look for a proxy that buffers."),
         _has("e2e_latency_seconds"), per_node=False),
    Rule("tokens_hidden", "warning",
         "The server counted tokens that it did not stream, such as hidden reasoning",
         _doubtful("hidden_tokens", "had tokens that the server counted but did not stream",
                   "Only streamed tokens can be timed. Have the server stream its reasoning."),
         _has("reply_tokens"), per_node=False),
    Rule("tokens_uncounted", "warning",
         "The server reported no usage, and its chunks held several tokens",
         _doubtful("uncounted", "had no usage, and several tokens in a chunk",
                   "Give --tokenizer to count them."),
         _has("e2e_latency_seconds"), per_node=False),
    Rule("prompts_cached", "warning",
         f"With a seed or a data set, at least {_CACHED_SHARE:.0%} of the prompt tokens were "
         "cached, or a data set was sent more than once",
         _cached, _has("requests_ok"), per_node=False),
    Rule("server_queueing", "info",
         "On average, the server's queue held at least one request, and at least "
         f"{_WAIT_SHARE:.0%} as many requests as were running",
         _queueing, _has("server_waiting_requests"), per_node=False),
    Rule("server_metrics_unusable", "info",
         "The server's /metrics covered under half of the run, or of the requests in flight",
         _server_metrics, _has("requests_ok"), per_node=False),
    Rule("kv_cache_full", "warning",
         f"The server's KV cache reached {_KV_FULL:.0%}, or it preempted a request",
         _kv_cache, _has("server_kv_cache_ratio"), per_node=False),
    *ENDPOINT_RULES,
)
# fmt: on
