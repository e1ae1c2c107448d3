"""What the embeddings and rerank endpoints share: a reply with one item for each text."""

from collections.abc import Iterable

import msgspec

from rigscope.workloads.serving.endpoints.base import (
    PLAIN_TEXT,
    Expected,
    Piece,
    Timing,
    TokenCounter,
)
from rigscope.workloads.serving.endpoints.stream import error_message
from rigscope.workloads.serving.rows import Failure, Row

MEDIA_TYPE = "application/json"

_MOST_KEPT_BYTES = 64 << 20


class BatchUsage(msgspec.Struct, gc=False):
    prompt_tokens: int | None = None
    total_tokens: int | None = None  # some rerank servers send only this


class BatchReply:
    """A `Reply` that is one JSON document. A subclass says where its items are."""

    items_name = "items"

    def __init__(self, count_tokens: TokenCounter | None, expected: Expected = PLAIN_TEXT) -> None:
        del count_tokens  # the server generates none
        self._expected = expected
        self._kept = bytearray()
        self._now = self._last_byte_at = 0.0
        self._prompt_tokens: int | None = None

    def _take(self, data: bytes) -> None:
        self._kept += data

    def _parse(self) -> tuple[list[int | None], BatchUsage | None]:
        """The index of each item that has a value, and the usage. May raise ValueError."""
        raise NotImplementedError

    def read(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            if isinstance(piece, float):
                self._now = piece
            elif len(self._kept) <= _MOST_KEPT_BYTES:
                self._last_byte_at = self._now
                self._take(piece)

    def finish(self, row: Row, *, is_whole: bool) -> None:
        """A failed request has no fields of its own."""

    def error_text(self) -> str:
        return error_message(bytes(self._kept))

    def failure(self, connection_failure: Failure | None) -> Failure | None:
        if connection_failure:
            return connection_failure
        if len(self._kept) > _MOST_KEPT_BYTES:
            return Failure("bad_reply", "the reply is over 64 MiB. Lower --batch-size")
        try:
            indexes, usage = self._parse()
        except (ValueError, RecursionError):
            return Failure("bad_reply", f"the reply has no {self.items_name}: {self.error_text()}")
        # An item that repeats another item's index answers no further text.
        count = len(set(indexes)) if any(indexes) else len(indexes)
        if not count == len(indexes) == self._expected.results:
            wanted = self._expected.results
            found = len(indexes) if len(indexes) != wanted else f"only {count} different"
            return Failure("bad_reply", f"the reply has {found} {self.items_name}, not {wanted}")
        if usage and (tokens := usage.prompt_tokens or usage.total_tokens or 0) > 0:
            self._prompt_tokens = tokens
        return None

    def measure(self, row: Row, sent_at: float) -> Timing:
        expected, tokens = self._expected, self._prompt_tokens
        row.e2e_latency_seconds = self._last_byte_at - sent_at
        row.inputs, row.prompt_tokens = expected.inputs, tokens
        if tokens:
            row.is_input_cut = not expected.least_prompt_tokens <= tokens < expected.cut_at_tokens
        return Timing()

    def message(self) -> bytes:
        raise NotImplementedError("Only a reply with generated text has a message.")
