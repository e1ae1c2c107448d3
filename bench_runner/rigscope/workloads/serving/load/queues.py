"""Work that is done in short slices, so that it does not delay the time stamps of replies."""

import asyncio
import functools
import time
from collections import deque
from collections.abc import Callable, Iterator

from rigscope.workloads.serving.endpoints.base import Piece
from rigscope.workloads.serving.inputs.requests import Conversation, RequestSource
from rigscope.workloads.serving.load.connection import Exchange
from rigscope.workloads.serving.load.result import Offered
from rigscope.workloads.serving.load.sessions import PlannedSession
from rigscope_exporter.common.errors import UsageError

_SLICE_SECONDS = 0.0003
_MOST_READY_BYTES = 8 << 20
_MOST_UNREAD_PIECES = 250_000  # about 40 MiB; above that, memory matters more than timing
_clock = time.perf_counter


class SessionQueue:
    """Builds the first requests of sessions in advance, because many can be due at once."""

    def __init__(self, plans: Iterator[PlannedSession], source: RequestSource) -> None:
        self._plans, self._source = plans, source
        self._ready: deque[Conversation] = deque()
        self._ready_bytes = 0
        self.offered = Offered()
        self.error: str | None = None  # a bad row of the data set, at which the queue ends

    def prepare(self, count: int, seconds: float = _SLICE_SECONDS) -> int:
        """Returns how many sessions are ready."""
        ready, until = self._ready, _clock() + seconds
        while len(ready) < count and self._ready_bytes < _MOST_READY_BYTES and _clock() < until:
            if not self._build_one():
                break
        return len(ready)

    def peek(self) -> Conversation | None:
        """None at the end of the load."""
        return self._ready[0] if self._ready or self._build_one() else None

    def take(self) -> Conversation:
        conversation = self._ready.popleft()
        self._ready_bytes -= len(conversation.request.body)
        self._offer(conversation.plan)
        return conversation

    def discard_rest(self) -> int:
        """Returns how many requests were left. The list of sessions must have an end."""
        before = self.offered.requests
        while self._ready:
            self.take()
        while plan := self._next_plan():
            self._offer(plan)
        return self.offered.requests - before

    def _offer(self, plan: PlannedSession) -> None:
        offered, speed = self.offered, self._source.settings.trace_speed or 1
        offered.sessions += 1
        offered.requests += len(plan.turns)
        last_turn_seconds = (plan.turns[-1].at_seconds or 0) / speed
        offered.last_due_seconds = max(
            offered.last_due_seconds, plan.due_seconds or 0, last_turn_seconds
        )

    def _build_one(self) -> bool:
        if plan := self._next_plan():
            self._ready.append(self._source.start(plan))
            self._ready_bytes += len(self._ready[-1].request.body)
        return plan is not None

    def _next_plan(self) -> PlannedSession | None:
        try:
            return next(self._plans, None)
        except UsageError as error:
            self.error = str(error)
            return None


class ReplyQueue:
    """Parses received bytes, and does other work on replies, between the reads of the sockets."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._work: deque[Callable[[], None]] = deque()
        self._unread_pieces = 0
        self._is_scheduled = False

    def put(self, work: Callable[[], None]) -> None:
        if not self._is_scheduled:
            self._is_scheduled = True
            self._loop.call_soon(self.do_some)
        self._work.append(work)

    def put_pieces(self, exchange: Exchange, pieces: list[Piece]) -> None:
        self._unread_pieces += len(pieces)
        self.put(functools.partial(self._read, exchange, pieces))

    def do_some(self, seconds: float = _SLICE_SECONDS) -> None:
        work, until = self._work, _clock() + seconds
        while work and (self._unread_pieces > _MOST_UNREAD_PIECES or _clock() < until):
            work.popleft()()
        self._is_scheduled = bool(work)
        if work:
            self._loop.call_soon(self.do_some)

    def _read(self, exchange: Exchange, pieces: list[Piece]) -> None:
        self._unread_pieces -= len(pieces)
        exchange.reply.read(pieces)
