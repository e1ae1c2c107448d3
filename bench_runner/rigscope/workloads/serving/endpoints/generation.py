"""What the endpoints that generate text share: the request's fields and a streamed reply."""

import math
from typing import Any

from rigscope.workloads.serving.endpoints.base import (
    PLAIN_TEXT,
    Expected,
    Prompt,
    Timing,
    TokenCounter,
)
from rigscope.workloads.serving.endpoints.message import assistant_message
from rigscope.workloads.serving.endpoints.output_check import check_output
from rigscope.workloads.serving.endpoints.stream import Stream, error_message
from rigscope.workloads.serving.endpoints.timing import (
    UNCOUNTED,
    has_several_tokens_per_chunk,
    time_tokens,
)
from rigscope.workloads.serving.rows import Failure, Row

MEDIA_TYPE = "text/event-stream"


def stream_fields(prompt: Prompt) -> dict[str, Any]:
    return {
        "max_tokens": prompt.output_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
        "ignore_eos": prompt.forces_length or None,
    }


class TokenReply(Stream):
    """A `Reply`. It inherits `read`, so that reading costs no extra call."""

    def __init__(self, count_tokens: TokenCounter | None, expected: Expected = PLAIN_TEXT) -> None:
        needs_message = expected.keeps_message or expected.output_rules is not None
        super().__init__(keeps_text=needs_message or count_tokens is not None)
        self._count_tokens, self._output_rules = count_tokens, expected.output_rules

    def finish(self, row: Row, *, is_whole: bool) -> None:
        self.close(is_whole=is_whole)
        row.chunks, row.finish_reason = len(self.chunk_times), self.finish_reason

    def error_text(self) -> str:
        return self.error or error_message(self.other)

    def failure(self, connection_failure: Failure | None) -> Failure | None:
        if self.error:
            return Failure("stream_error", self.error)
        if connection_failure and not self.is_done:
            return connection_failure
        if connection_failure and connection_failure.cause != "cut":
            cause, message = connection_failure
            return Failure(cause, f"{message}, although the server had sent [DONE]")
        may_be_empty = self.finish_reason == "stop" or (self._output_rules and self.finish_reason)
        if not (self.chunk_times or (may_be_empty and self.usage)):
            detail = error_message(self.other) if self.other.strip() else "it had no output"
            return Failure("bad_reply", f"the reply is not a stream of tokens: {detail}")
        if not (self.is_done or self.finish_reason):
            return Failure("cut", "the stream ended with no finish reason and no [DONE]")
        return None

    def measure(self, row: Row, sent_at: float) -> Timing:
        times, tokens = self.chunk_times, self._count(row)
        # The server also counts tokens that have no text: the token that ends a reply, and with
        # ignore_eos any number of tokens after that one.
        has_textless = self.usage and (self.finish_reason == "stop" or tokens > len(times))
        last = max([*times[-1:], (has_textless and self.finished_at) or -math.inf])
        first = times[0] if times else last
        row.ttft_seconds, row.e2e_latency_seconds = first - sent_at, last - sent_at
        timing = Timing(UNCOUNTED)
        if row.output_tokens is not None:
            timing = time_tokens(self, tokens, sent_at, last, self._count_tokens)
        row.doubt, row.tpot_seconds = timing.doubt, timing.tpot_seconds
        if self._output_rules:
            # vLLM reports `tool_calls` as the reason even when the limit has ended the call.
            is_at_limit = tokens == row.asked_output_tokens
            row.output_check = check_output(
                assistant_message(self),
                self._output_rules,
                reached_limit=is_at_limit or self.finish_reason == "length",
            )
        return timing

    def message(self) -> bytes:
        return assistant_message(self).as_json()

    def _count(self, row: Row) -> int:
        if (usage := self.usage) and (usage.completion_tokens or 0) > 0:
            row.counted_by, row.output_tokens = "usage", usage.completion_tokens
            row.prompt_tokens = usage.prompt_tokens or None
            details = usage.prompt_tokens_details
            row.cached_tokens = details.cached_tokens if details else None
        elif self._count_tokens and self.texts:
            row.counted_by = "tokenizer"
            row.output_tokens = self._count_tokens("".join(self.texts))
        elif not has_several_tokens_per_chunk(self):
            row.counted_by, row.output_tokens = "chunks", row.chunks
        return row.output_tokens or 0
