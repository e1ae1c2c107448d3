"""An HTTP connection. For each read it only records the time and keeps the bytes."""

import asyncio
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import httptools

from rigscope.workloads.serving.endpoints.base import Piece, Reply
from rigscope.workloads.serving.load.receiver import StampedSocket
from rigscope.workloads.serving.load.tls import CERTIFICATE_ADVICE
from rigscope.workloads.serving.rows import Failure

CLOSED_BY_SERVER = Failure("cut", "the server closed the connection")

_FIRST_BATCH_PIECES, _MOST_BATCH_PIECES = 16, 64
_LAST_CHUNKS = 8  # these are read at once, because the next request waits for the reply's end
_clock = time.perf_counter


@dataclass(slots=True, eq=False)
class Exchange:
    """One request, from when it is due until its reply has been read."""

    number: int
    due_at: float
    request: bytes
    prompt_tokens: int | None
    output_tokens: int
    reply: Reply
    sent_at: float | None = None
    ended_at: float = 0.0
    status: int = 0
    retry_after: bytes | None = None
    location: bytes | None = None  # of a redirect
    pieces: int = 0  # how many have been passed on for parsing
    failure: Failure | None = None  # of the connection
    connection: "Connection | None" = None
    timer: asyncio.TimerHandle | None = None


class Connection(asyncio.Protocol):
    def __init__(
        self,
        on_pieces: Callable[[Exchange, list[Piece]], None],
        on_end: Callable[["Connection", Exchange], None],
    ) -> None:
        self._on_pieces, self._on_end = on_pieces, on_end
        self._pieces: list[Piece] = []
        self.on_body = self._keep = self._pieces.append  # httptools calls it with no Python frame
        self._parser = httptools.HttpResponseParser(self)
        self._feed = self._parser.feed_data
        self._exchange: Exchange | None = None
        self._ends_with_close = True
        self._batch_pieces = _FIRST_BATCH_PIECES
        self._reads = 0  # of the current reply
        self.is_open = True
        self.replies = 0
        self.idle_since = _clock()

    def send(self, exchange: Exchange) -> None:
        self._exchange, exchange.connection, self._ends_with_close = exchange, self, True
        self._pieces.clear()
        self._batch_pieces, self._reads = _FIRST_BATCH_PIECES, 0
        exchange.sent_at = _clock()
        self._transport.write(exchange.request)

    def close(self, failure: Failure | None = None) -> None:
        if self.is_open:
            self.is_open = False
            self._transport.abort()
        self._end(failure)

    def connection_made(self, transport: asyncio.BaseTransport | StampedSocket) -> None:
        self._transport = cast("asyncio.Transport | StampedSocket", transport)

    def data_received(self, data: bytes) -> None:
        self.receive(data, _clock())

    def receive(self, data: bytes, arrived_at: float) -> None:
        self._keep(arrived_at)
        self._reads += 1
        try:
            self._feed(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.close(Failure("bad_reply", f"the reply is not HTTP ({error})"))
        if len(self._pieces) >= self._batch_pieces:
            self._end_batch(arrived_at)

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_open = False
        is_whole = self._exchange and self._exchange.status and self._ends_with_close and not exc
        self._end(None if is_whole else CLOSED_BY_SERVER)

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name in {b"content-length", b"transfer-encoding"}:
            self._ends_with_close = False
        elif name == b"retry-after" and self._exchange:
            self._exchange.retry_after = value
        elif name == b"location" and self._exchange:
            self._exchange.location = value

    def on_headers_complete(self) -> None:
        if self._exchange is None:  # such as a 408 on an idle connection
            self.close()
        elif (status := self._parser.get_status_code()) >= 200:
            self._exchange.status = status

    def on_message_complete(self) -> None:
        if self._exchange and self._exchange.status:
            self.replies += 1
            if self._parser.should_keep_alive():
                self._end(None)
            else:
                self.close()

    def _end_batch(self, arrived_at: float) -> None:
        """In the middle of a reply, the next chunks may wait for the receiver's round."""
        first, pieces = self._pieces[0], len(self._pieces)
        self._flush()
        self._batch_pieces = _MOST_BATCH_PIECES
        if self._exchange and self.is_open and isinstance(self._transport, StampedSocket):
            left = self._chunks_left(self._exchange)
            is_in_middle = left > _LAST_CHUNKS
            if is_in_middle:
                self._batch_pieces = min(left, _MOST_BATCH_PIECES)
            # A chunk and its time are two pieces.
            gap = (arrived_at - first) / (pieces / 2) if isinstance(first, float) else 0
            self._transport.expect_gaps(gap if is_in_middle else 0)

    def _chunks_left(self, exchange: Exchange) -> int:
        return exchange.output_tokens - (exchange.pieces - self._reads)

    def _flush(self) -> None:
        if self._exchange:
            self._exchange.pieces += len(self._pieces)
            self._on_pieces(self._exchange, self._pieces.copy())
        self._pieces.clear()

    def _end(self, failure: Failure | None) -> None:
        if exchange := self._exchange:
            exchange.ended_at = self.idle_since = _clock()
            exchange.failure, exchange.connection = failure, None
            self._flush()
            if isinstance(self._transport, StampedSocket):
                if not failure and self._chunks_left(exchange) > _LAST_CHUNKS:
                    self._transport.stop_deferring()  # this server's replies can end at any time
                if self.is_open:
                    self._transport.expect_gaps(0)
            self._exchange = None
            self._on_end(self, exchange)


def connect_failure(error: OSError) -> Failure:
    if isinstance(error, ssl.SSLCertVerificationError):
        return Failure("connect", f"{error.verify_message}; set {CERTIFICATE_ADVICE}")
    return Failure("connect", error.strerror or str(error) or type(error).__name__)
