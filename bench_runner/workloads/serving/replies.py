"""Judges each finished request, and keeps one row of it."""

import math
from collections import Counter
from collections.abc import Callable

import msgspec
import numpy as np

from bench_runner.analysis.distributions import Histogram
from bench_runner.workloads.serving.stream import Stream, error_message
from bench_runner.workloads.serving.wire import Exchange

TOKEN_SOURCES = ("usage", "tokenizer", "chunks")  # the best first

_MOST_CHARACTERS = 400
_CURES = {
    401: "Set RIGSCOPE_API_KEY to the server's key.",
    403: "Set RIGSCOPE_API_KEY to the server's key.",
    404: "Check --url, --model and --endpoint.",
}


class Row(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """Moments are seconds from the start of its phase."""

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
    chunks: int = 0
    finish_reason: str | None = None
    error: str | None = None


class Replies:
    def __init__(
        self, count_tokens: Callable[[str], int] | None, conceal: Callable[[str], str]
    ) -> None:
        self._count_tokens, self._conceal = count_tokens, conceal
        self.rows: list[Row] = []
        self.chunk_gaps, self.token_gaps = Histogram(), Histogram()
        self.failures: Counter[str] = Counter()
        self.examples: dict[str, str] = {}  # the first message of each cause
        self.output_tokens = 0

    def new_stream(self) -> Stream:
        return Stream(keeps_text=self._count_tokens is not None)

    def add(self, exchange: Exchange, start: float) -> None:
        exchange.stream.close(is_whole=exchange.broken is None)
        row = Row(
            request=exchange.number,
            outcome="ok",
            due_at=exchange.due_at - start,
            ended_at=exchange.ended_at - start,
            asked_prompt_tokens=exchange.prompt_tokens,
            asked_output_tokens=exchange.output_tokens,
            chunks=len(exchange.stream.moments),
            finish_reason=exchange.stream.finish_reason,
        )
        if exchange.sent_at is not None:
            row.sent_at = exchange.sent_at - start
            row.client_queue_seconds = exchange.sent_at - exchange.due_at
        if failure := _failure(exchange):
            row.outcome, row.error = failure[0], self._conceal(failure[1])[:_MOST_CHARACTERS]
            self.failures[row.outcome] += 1
            self.examples.setdefault(row.outcome, row.error)
        else:
            self._time(row, exchange.stream, exchange.sent_at or 0)
        self.rows.append(row)

    def _time(self, row: Row, stream: Stream, sent_at: float) -> None:
        moments, tokens = stream.moments, self._count(row, stream)
        self.output_tokens += tokens
        # The server's count includes tokens with no text: the one that ends a reply, and under
        # ignore_eos any number after it.
        has_silent = stream.usage and (stream.finish_reason == "stop" or tokens > len(moments))
        last = max([*moments[-1:], (has_silent and stream.finished_at) or -math.inf])
        first = moments[0] if moments else last
        row.ttft_seconds, row.e2e_latency_seconds = first - sent_at, last - sent_at
        if tokens > 1 and len(moments) > 1:
            row.tpot_seconds = tpot = (last - first) / (tokens - 1)
            gaps, silence = np.diff(moments), last - moments[-1]
            self.chunk_gaps.add(gaps)
            silent = silence and silence / (float(np.median(gaps)) or tpot)
            if silent := min(silent, max(0, tokens - len(moments))):
                self.token_gaps.add([silence / silent], silent)
            tokens_per_gap = (tokens - 1 - silent) / len(gaps)
            self.token_gaps.add(gaps / tokens_per_gap, tokens_per_gap)

    def _count(self, row: Row, stream: Stream) -> int:
        if (usage := stream.usage) and (usage.completion_tokens or 0) > 0:
            row.counted_by, row.output_tokens = "usage", usage.completion_tokens
            row.prompt_tokens = usage.prompt_tokens or None
            details = usage.prompt_tokens_details
            row.cached_tokens = details.cached_tokens if details else None
        elif self._count_tokens and stream.texts:
            row.counted_by = "tokenizer"
            row.output_tokens = self._count_tokens("".join(stream.texts))
        else:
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
