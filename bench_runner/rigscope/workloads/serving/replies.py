"""Judges each finished request, and keeps one row of it."""

import functools
import math
from collections import Counter
from collections.abc import Callable

import msgspec

from rigscope.stats.distributions import Histogram
from rigscope.workloads.serving.endpoints.stream import Stream, error_message
from rigscope.workloads.serving.endpoints.timing import (
    UNCOUNTED,
    Timing,
    holds_several_tokens_a_chunk,
    time_tokens,
)
from rigscope.workloads.serving.load.wire import Exchange
from rigscope_exporter.common.redact import redact_text

TOKEN_SOURCES = ("usage", "tokenizer", "chunks")  # the best first
KEY_ADVICE = "Set RIGSCOPE_API_KEY to the server's key, or name its variable with --api-key-env."

_MOST_CHARACTERS, _MOST_SEARCHED_CHARACTERS = 400, 1000
_CURES = {
    401: KEY_ADVICE,
    403: KEY_ADVICE,
    404: "Check --url, --model and --endpoint.",
}


class Row(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """Moments are seconds from the start of its phase."""

    phase: str = ""
    request: int
    outcome: str  # `ok`, or the cause of its failure
    due_at: float
    ended_at: float
    asked_output_tokens: int
    sent_at: float | None = None
    asked_prompt_tokens: int | None = None
    client_queue_seconds: float | None = None
    ttft_seconds: float | None = None
    tpot_seconds: float | None = None
    e2e_latency_seconds: float | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    counted_by: str | None = None
    doubt: str | None = None  # why its chunks were not its tokens as they were generated
    chunks: int = 0
    finish_reason: str | None = None
    error: str | None = None


class Replies:
    def __init__(
        self,
        count_tokens: Callable[[str], int] | None,
        conceal: Callable[[str], str],
        phase: str = "measured",
    ) -> None:
        self._count_tokens, self._phase = count_tokens, phase
        # For all text from the server. It tends to repeat itself, and masking is slow.
        self._masked = functools.lru_cache(256)(
            lambda text: redact_text(conceal(text)[:_MOST_SEARCHED_CHARACTERS])[:_MOST_CHARACTERS]
        )
        self.rows: list[Row] = []
        self.chunk_gaps, self.token_gaps = Histogram(), Histogram()
        self.failures: Counter[str] = Counter()
        self.examples: dict[str, str] = {}  # the first message of each cause
        self.output_tokens = 0

    def new_stream(self) -> Stream:
        return Stream(keeps_text=self._count_tokens is not None)

    def add(self, exchange: Exchange, start: float) -> Row:
        exchange.stream.close(is_whole=exchange.broken is None)
        reason = exchange.stream.finish_reason
        row = Row(
            phase=self._phase,
            request=exchange.number,
            outcome="ok",
            due_at=exchange.due_at - start,
            ended_at=exchange.ended_at - start,
            asked_prompt_tokens=exchange.prompt_tokens,
            asked_output_tokens=exchange.output_tokens,
            chunks=len(exchange.stream.moments),
            finish_reason=reason and self._masked(reason),
        )
        if exchange.sent_at is not None:
            row.sent_at = exchange.sent_at - start
            row.client_queue_seconds = exchange.sent_at - exchange.due_at
        if failure := _failure(exchange):
            row.outcome, row.error = failure[0], self._masked(failure[1])
            self.failures[row.outcome] += 1
            self.examples.setdefault(row.outcome, row.error)
        else:
            self._time(row, exchange.stream, exchange.sent_at or 0)
        self.rows.append(row)
        return row

    def _time(self, row: Row, stream: Stream, sent_at: float) -> None:
        moments, tokens = stream.moments, self._count(row, stream)
        self.output_tokens += tokens
        # The server's count includes tokens with no text: the one that ends a reply, and under
        # ignore_eos any number after it.
        has_silent = stream.usage and (stream.finish_reason == "stop" or tokens > len(moments))
        last = max([*moments[-1:], (has_silent and stream.finished_at) or -math.inf])
        first = moments[0] if moments else last
        row.ttft_seconds, row.e2e_latency_seconds = first - sent_at, last - sent_at
        timing = Timing(UNCOUNTED)
        if row.output_tokens is not None:
            timing = time_tokens(stream, tokens, sent_at, last, self._count_tokens)
        row.doubt, row.tpot_seconds = timing.doubt, timing.tpot_seconds
        if timing.chunk_gaps is not None:
            self.chunk_gaps.add(timing.chunk_gaps)
        if timing.token_gaps is not None:
            self.token_gaps.add(*timing.token_gaps)

    def _count(self, row: Row, stream: Stream) -> int:
        if (usage := stream.usage) and (usage.completion_tokens or 0) > 0:
            row.counted_by, row.output_tokens = "usage", usage.completion_tokens
            row.prompt_tokens = usage.prompt_tokens or None
            details = usage.prompt_tokens_details
            row.cached_tokens = details.cached_tokens if details else None
        elif self._count_tokens and stream.texts:
            row.counted_by = "tokenizer"
            row.output_tokens = self._count_tokens("".join(stream.texts))
        elif not holds_several_tokens_a_chunk(stream):
            row.counted_by, row.output_tokens = "chunks", row.chunks
        return row.output_tokens or 0


def _failure(exchange: Exchange) -> tuple[str, str] | None:
    stream, status = exchange.stream, exchange.status
    if status and status != 200:
        message = stream.error or error_message(stream.other)
        return (
            f"http_{status}",
            f"{message.rstrip('.')}. {_CURES[status]}" if status in _CURES else message,
        )
    if stream.error:
        return "stream_error", stream.error
    if exchange.broken and not (stream.is_done and exchange.broken[0] == "cut"):
        cause, message = exchange.broken
        return cause, message + ", though it had said [DONE]" * stream.is_done
    if not (stream.moments or (stream.finish_reason == "stop" and stream.usage)):
        what = error_message(stream.other) if stream.other.strip() else "it held no output"
        return "bad_reply", f"the reply is no stream of tokens: {what}"
    if not (stream.is_done or stream.finish_reason):
        return "cut", "the stream ended with no finish reason and no [DONE]"
    return None
