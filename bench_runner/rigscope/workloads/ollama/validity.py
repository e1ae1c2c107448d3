"""Decides whether a reply can be trusted, and what it measured."""

from typing import NamedTuple

from rigscope.servers.ollama.api import NANOSECONDS, Reply

_LENGTH_TOLERANCE = 0.05
_LENGTH_TOLERANCE_TOKENS = 2
_LEAST_OWN_REPLY_TOKENS = 8
_LEAST_WAIT_SECONDS = 0.5
_BUFFERED_TOKENS = 20  # Ollama's parser may buffer the opening tags of a reply

# Each reason to leave a sample out, with the advice to give if most samples have that reason.
# A sample with several faults gets the reason that is listed first here.
ADVICE_BY_REASON = {
    "server_error": "See Ollama's log.",
    "cut_short": "Ollama ends a reply that repeats itself. Try another --prompt.",
    "truncated": "The prompt and reply do not fit the context. Raise --num-ctx.",
    "early_stop": "The model ends its reply too soon. Lower --output-tokens, or try a --prompt.",
    "no_timings": "The server did not say how long it took. Check that it is Ollama.",
    "wrong_length": "The server counted a different prompt length than requested. Try --prompt.",
    "reloaded": "The model was unloaded between requests. Stop Ollama's other clients.",
    "queued": "Requests waited behind others. Stop Ollama's other clients.",
}


class Expectation(NamedTuple):
    prompt_tokens: int | None  # None for the user's own prompt
    output_tokens: int
    context_tokens: int
    reload_seconds: float  # a longer load_duration means that the model was loaded again
    untimed_prompt_seconds: float = 0  # work on the prompt that the server leaves out of its time


def why_invalid(reply: Reply, expected: Expectation) -> str | None:
    """A key of ADVICE_BY_REASON, or None for a good sample."""
    last = reply.last
    short = last.eval_count < expected.output_tokens
    least_tokens = expected.output_tokens
    if expected.prompt_tokens is None:  # the user's own question may have a short answer
        least_tokens = min(least_tokens, _LEAST_OWN_REPLY_TOKENS)
    faults = {
        "server_error": bool(last.error),
        "cut_short": not last.done,
        "truncated": last.prompt_eval_count + last.eval_count > expected.context_tokens
        or (short and last.done_reason == "length"),
        "early_stop": last.eval_count < least_tokens,
        "no_timings": min(last.prompt_eval_count, last.prompt_eval_duration, last.eval_duration)
        <= 0,
        "wrong_length": _is_wrong_length(last.prompt_eval_count, expected.prompt_tokens),
        "reloaded": last.load_duration / NANOSECONDS > expected.reload_seconds,
        "queued": _waited_long(reply, expected.untimed_prompt_seconds),
    }
    return next((reason for reason in ADVICE_BY_REASON if faults[reason]), None)


def figures(reply: Reply, *, times_first_token: bool = False) -> dict[str, float]:
    """The metrics of a valid reply."""
    last = reply.last
    # The first token is usually made while the prompt is processed, outside eval_duration.
    timed_tokens = last.eval_count if times_first_token else last.eval_count - 1
    found = {
        "output_tokens_per_second": timed_tokens * NANOSECONDS / last.eval_duration,
        "prompt_tokens_per_second": last.prompt_eval_count
        * NANOSECONDS
        / last.prompt_eval_duration,
        "ttft_seconds": reply.first_token_seconds,
        "e2e_latency_seconds": reply.seconds,
        "server_wait_seconds": _unexplained_seconds(reply),
        "request_tokens": last.prompt_eval_count,
        "reply_tokens": last.eval_count,
    }
    return {metric: value for metric, value in found.items() if value is not None}


def _is_wrong_length(counted: int, wanted: int | None) -> bool:
    if wanted is None:
        return False
    return abs(counted - wanted) > max(_LENGTH_TOLERANCE_TOKENS, _LENGTH_TOLERANCE * wanted)


def _unexplained_seconds(reply: Reply) -> float | None:
    """Time before the first token that the server spent neither loading nor on the prompt."""
    if reply.first_token_seconds is None:
        return None
    last = reply.last
    # From the server's own total, so that a slow network is not taken for a queue.
    rest = (last.total_duration - last.load_duration - last.prompt_eval_duration) / NANOSECONDS
    decoding = max(reply.seconds - reply.first_token_seconds, last.eval_duration / NANOSECONDS)
    return max(0.0, rest - decoding)


def _waited_long(reply: Reply, untimed_prompt_seconds: float) -> bool:
    """A short wait may be the server's own work, so it is reported and the sample stays valid."""
    token_seconds = (reply.seconds - (reply.first_token_seconds or 0)) / max(
        1, reply.last.eval_count
    )
    allowed_seconds = max(_LEAST_WAIT_SECONDS, _BUFFERED_TOKENS * token_seconds)
    return (_unexplained_seconds(reply) or 0) > allowed_seconds + 2 * untimed_prompt_seconds
