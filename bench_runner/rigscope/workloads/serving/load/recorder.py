"""Turns each finished request into a row."""

import functools
from collections.abc import Callable

from rigscope.servers.http import redirect_text
from rigscope.workloads.serving.load.connection import Exchange
from rigscope.workloads.serving.load.credentials import KEY_ADVICE
from rigscope.workloads.serving.load.result import LoadResult
from rigscope.workloads.serving.rows import Failure, Row
from rigscope_exporter.common.redact import redact_text

_MOST_CHARACTERS, _MOST_SEARCHED_CHARACTERS = 400, 1000
_ADVICE = {401: KEY_ADVICE, 403: KEY_ADVICE, 404: "Check --url, --model and --endpoint."}


class Recorder:
    def __init__(self, mask_secrets: Callable[[str], str], phase: str = "measured") -> None:
        self.result, self._phase = LoadResult(), phase
        # All text from the server goes through this. Masking is slow, and the texts repeat.
        self._masked = functools.lru_cache(256)(
            lambda text: redact_text(mask_secrets(text)[:_MOST_SEARCHED_CHARACTERS])[
                :_MOST_CHARACTERS
            ]
        )

    def judge(self, exchange: Exchange, started_at: float) -> Row:
        """A row with the outcome, which is all that the next request must wait for."""
        row = Row(
            phase=self._phase,
            request=exchange.number,
            outcome="ok",
            due_at=exchange.due_at - started_at,
            ended_at=exchange.ended_at - started_at,
            asked_prompt_tokens=exchange.prompt_tokens,
            asked_output_tokens=exchange.output_tokens,
        )
        exchange.reply.finish(row, is_whole=exchange.failure is None)
        row.finish_reason = row.finish_reason and self._masked(row.finish_reason)
        if exchange.sent_at is not None:
            row.sent_at = exchange.sent_at - started_at
            row.client_queue_seconds = exchange.sent_at - exchange.due_at
        if failure := _failure(exchange):
            row.outcome, row.error = failure.cause, self._masked(failure.message)
        return row

    def measure(self, exchange: Exchange, row: Row) -> None:
        """Adds the latencies and token counts to the row of a request that succeeded."""
        if row.outcome != "ok":
            return
        timing = exchange.reply.measure(row, exchange.sent_at or 0)
        if timing.chunk_gaps is not None:
            self.result.chunk_gaps.add(timing.chunk_gaps)
        if timing.token_gaps is not None:
            self.result.token_gaps.add(*timing.token_gaps)


def _failure(exchange: Exchange) -> Failure | None:
    if exchange.status in {0, 200}:  # 0 means that no status arrived
        return exchange.reply.failure(exchange.failure)
    message = exchange.reply.error_text()
    if exchange.location and 300 <= exchange.status < 400:
        message = redirect_text(exchange.location.decode("latin-1"))
    if advice := _ADVICE.get(exchange.status):
        message = f"{message.rstrip('.')}. {advice}"
    return Failure(f"http_{exchange.status}", message)
