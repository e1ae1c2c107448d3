"""Work that is done in short slices, so that it does not delay the time stamps of replies."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator

from rigscope.workloads.serving.endpoints.base import Piece, Request
from rigscope.workloads.serving.load.connection import Exchange

_SLICE_SECONDS = 0.0003
_MOST_READY, _MOST_READY_BYTES = 512, 8 << 20
_MOST_UNREAD_BATCHES = 2000  # about 40 MiB; above that, memory matters more than timing
_clock = time.perf_counter


class RequestQueue:
    """Builds requests in advance, because many can be due at once."""

    def __init__(self, requests: Iterator[Request]) -> None:
        self._requests = requests
        self._ready: deque[Request] = deque()

    def prepare(self, count: int, seconds: float = _SLICE_SECONDS) -> None:
        ready, until = self._ready, _clock() + seconds
        while len(ready) < min(count, _MOST_READY) and _clock() < until:
            if ready and len(ready) * len(ready[-1].body) > _MOST_READY_BYTES:
                return
            ready.append(next(self._requests))

    def take(self) -> Request:
        return self._ready.popleft() if self._ready else next(self._requests)


class ReplyQueue:
    """Parses received bytes when the event loop has nothing to receive."""

    def __init__(self, on_reply_read: Callable[[Exchange], None]) -> None:
        self._on_reply_read = on_reply_read
        self._loop = asyncio.get_running_loop()
        self._unread: deque[tuple[Exchange, list[Piece] | None]] = deque()

    def put(self, exchange: Exchange, pieces: list[Piece] | None) -> None:
        """None marks the end of the reply."""
        if not self._unread:
            self._loop.call_soon(self.read_some)
        self._unread.append((exchange, pieces))

    def read_some(self, seconds: float = _SLICE_SECONDS) -> None:
        unread, until = self._unread, _clock() + seconds
        while unread and (len(unread) > _MOST_UNREAD_BATCHES or _clock() < until):
            exchange, pieces = unread.popleft()
            if pieces is None:
                self._on_reply_read(exchange)
            else:
                exchange.reply.read(pieces)
        if unread:
            self._loop.call_soon(self.read_some)
