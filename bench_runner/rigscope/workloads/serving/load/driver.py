"""Sends each request when it is due, and reads the replies in the gaps between their bytes.

A reply's time is noted when its bytes are read, so whatever else this thread does would be taken
for the server's latency. All other work therefore comes in short slices.
"""

import asyncio
import gc
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import numpy as np

from rigscope.stats.distributions import Histogram
from rigscope.system import interrupts
from rigscope.workloads.serving.endpoints.stream import Piece
from rigscope.workloads.serving.inputs.prompts import Ask
from rigscope.workloads.serving.load.pool import Pool
from rigscope.workloads.serving.load.refusals import (
    ALL_REFUSED,
    Refusals,
    is_refusal,
    retry_after_seconds,
)
from rigscope.workloads.serving.load.schedule import Schedule
from rigscope.workloads.serving.load.target import Target
from rigscope.workloads.serving.load.wire import Exchange
from rigscope.workloads.serving.replies import Replies, Row

LOST_SERVER = "The server stopped taking connections."

_SLICE_SECONDS, _SENDING_SLICE_SECONDS = 0.0003, 0.002
_MOST_READY, _MOST_READY_BYTES = 512, 8 << 20
_MOST_UNREAD_BATCHES = 2000  # about 40 MiB; past that, memory matters more than timing
_TICK_SECONDS, _TICKS_PER_REPORT = 0.01, 50
_TIMER_STEP_SECONDS = 0.001  # libuv's
_REFUSALS_OF_A_DEAD_SERVER = 20
_MOST_PIECES_OF_AN_ERROR = 12
_clock = time.perf_counter


class Driver:
    """Runs one schedule."""

    def __init__(
        self, target: Target, schedule: Schedule, asks: Iterator[Ask], replies: Replies
    ) -> None:
        self._target, self._schedule, self._asks, self._replies = target, schedule, asks, replies
        self._streams = min(schedule.streams or target.most_streams, schedule.requests)
        self._ready: deque[Ask] = deque()
        self.pool = Pool(target, self._hand_over, self._finish)
        self._unread: deque[tuple[Exchange, list[Piece] | None]] = deque()
        self._free_since: deque[float] = deque()  # one for each stream that is free
        self._is_sending, self._is_pump_due = True, False
        self._is_closed_loop = schedule.due_seconds is None
        self._refusals = Refusals(self._streams if self._is_closed_loop else None)
        self._alarm: asyncio.TimerHandle | None = None
        self._lags: list[float] = []
        self.started = self.unsent = 0
        self.stop_reason: str | None = None
        self.paused_until_seconds = 0.0  # from the start
        self.lag = Histogram()
        self.cpu_ratio = self.seconds = 0.0

    async def run(self, report: Callable[["Driver", float], None]) -> None:
        """Until all is answered, or an interrupt is pending."""
        self._loop = asyncio.get_running_loop()
        self._finished: asyncio.Future[None] = self._loop.create_future()
        self._loop.set_exception_handler(self._on_bug)
        self._prepare(math.inf)
        if self._is_closed_loop:
            await self.pool.open_ahead(self._streams)
        gc.freeze()  # or a full collection would walk every imported module in mid-run
        self.start, cpu_before = _clock(), time.thread_time()
        self._free_since.extend([self.start] * self._streams)
        self._report, self._ticked_at = report, self.start
        self._pump()
        self._ticker = self._loop.call_later(_TICK_SECONDS, self._tick)
        try:
            await self._finished
        finally:
            self.seconds = _clock() - self.start
            self.cpu_ratio = (time.thread_time() - cpu_before) / self.seconds
            self._wind_up()
            gc.unfreeze()

    def _pump(self) -> None:
        """Starts what is due and has a free stream."""
        self._is_pump_due, schedule = False, self._schedule
        until = _clock() + _SENDING_SLICE_SECONDS
        while self._is_sending and self._free_since:
            now, due_at = _clock(), self._free_since[0]
            if schedule.due_seconds is not None:
                due_at = self.start + float(schedule.due_seconds[self.started])
            if max(due_at, self._free_since[0]) - self.start >= schedule.last_send_seconds:
                self._stop_sending()
            elif due_at > now:
                self._set_alarm(due_at - now)
                return
            elif now > until:
                self._pump_soon()
                return
            else:
                self._free_since.popleft()
                self._start(due_at)
        if not (self._is_sending or self.pool.in_flight or self._finished.done()):
            self._finished.set_result(None)

    def _pump_soon(self) -> None:
        """After the reads that are ready now, which must not wait for it."""
        if not self._is_pump_due:
            self._is_pump_due = True
            self._loop.call_soon(self._pump)

    def _set_alarm(self, seconds: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm = self._loop.call_later(max(seconds, _TIMER_STEP_SECONDS), self._pump)

    def _stop_sending(self) -> None:
        if self._is_sending and self._schedule.due_seconds is not None:
            self.unsent = self._schedule.requests - self.started
        self._is_sending = False

    def _abort(self, reason: str) -> None:
        if self._is_sending:
            self.stop_reason = reason
            self._is_sending = False
            self._pump_soon()

    def _prepare(self, seconds: float) -> None:
        """Makes requests ahead of time, for when many are due at once."""
        ready, until = self._ready, _clock() + seconds
        wanted = min(self._streams, self._schedule.requests - self.started, _MOST_READY)
        while len(ready) < wanted and _clock() < until:
            if ready and len(ready) * len(ready[-1].body) > _MOST_READY_BYTES:
                return
            ready.append(next(self._asks))

    def _start(self, due_at: float) -> None:
        ask = self._ready.popleft() if self._ready else next(self._asks)
        request = self._target.request(ask.body)
        stream = self._replies.new_stream()
        exchange = Exchange(
            self.started, due_at, request, ask.prompt_tokens, ask.output_tokens, stream
        )
        self.started += 1
        self._is_sending = self.started < self._schedule.requests
        self.pool.send(exchange)

    def _finish(self, exchange: Exchange) -> None:
        if self.pool.refused_in_a_row >= _REFUSALS_OF_A_DEAD_SERVER:
            self._abort(LOST_SERVER)
        self._hand_over(exchange, None)
        if not self._may_be_refused(exchange):
            self._free(exchange.ended_at)

    def _free(self, since: float) -> None:
        self._free_since.append(since)
        self._pump_soon()

    def _may_be_refused(self, exchange: Exchange) -> bool:
        """Then its stream is not free until the reply has been read."""
        is_short = exchange.pieces <= _MOST_PIECES_OF_AN_ERROR
        return self._is_closed_loop and (is_short or exchange.status != 200)

    def _on_judged(self, exchange: Exchange, row: Row) -> None:
        self._refusals.note(row)
        pause = 0.0
        # With no server to spare, refused connections are left to reach their own limit.
        if is_refusal(row) and not (row.outcome == "connect" and self.pool.refused_in_a_row):
            told = retry_after_seconds(exchange.retry_after, datetime.now(UTC))
            pause = self._refusals.pause_seconds(told) if self._is_closed_loop else 0.0
            pause = min(
                pause, self._schedule.last_send_seconds + _TIMER_STEP_SECONDS - row.ended_at
            )
            if told and pause > self._target.timeout_seconds:
                self._abort(f"The server asked for a wait of {told:.0f} s, over --timeout.")
            elif self._refusals.is_hopeless(row) and not any(
                other.number < exchange.number for other in self.pool.in_flight
            ):
                self._abort(ALL_REFUSED)
        if not self._may_be_refused(exchange):
            return
        if pause > 0:
            free_at = exchange.ended_at + pause
            self.paused_until_seconds = max(self.paused_until_seconds, free_at - self.start)
            self._loop.call_later(free_at - _clock(), self._free, free_at)
            self._pump_soon()  # it may have been the last request
        else:
            self._free(exchange.ended_at)

    def _hand_over(self, exchange: Exchange, pieces: list[Piece] | None) -> None:
        if not self._unread:
            self._loop.call_soon(self._read_some)
        self._unread.append((exchange, pieces))

    def _read_some(self, seconds: float = _SLICE_SECONDS) -> None:
        unread, until = self._unread, _clock() + seconds
        while unread and (len(unread) > _MOST_UNREAD_BATCHES or _clock() < until):
            exchange, pieces = unread.popleft()
            if pieces is None:
                self._on_judged(exchange, self._replies.add(exchange, self.start))
            else:
                exchange.stream.read(pieces)
        if unread:
            self._loop.call_soon(self._read_some)

    def _tick(self) -> None:
        now = _clock()
        self._lags.append(now - self._ticked_at)
        if len(self._lags) == _TICKS_PER_REPORT:
            self._count_lags()
            self._report(self, now - self.start)
        self._prepare(_SLICE_SECONDS)
        if interrupts.is_pending() and not self._finished.done():
            self._finished.set_result(None)
        self._ticked_at = now
        self._ticker = self._loop.call_later(_TICK_SECONDS, self._tick)

    def _count_lags(self) -> None:
        """Each weighs as much as it lasted: one long freeze bends many readings."""
        gaps = np.array(self._lags)
        self.lag.add(np.maximum(gaps - _TICK_SECONDS, 0), gaps)
        self._lags.clear()

    def _wind_up(self) -> None:
        self._is_sending = False
        self._lags.append(_clock() - self._ticked_at)
        self._count_lags()
        for handle in filter(None, (self._ticker, self._alarm)):
            handle.cancel()
        self.pool.close()
        self._read_some(math.inf)

    def _on_bug(self, _: asyncio.AbstractEventLoop, context: dict[str, object]) -> None:
        """The loop would only log it, and the run would never end."""
        error = context.get("exception")
        if (
            isinstance(error, Exception)
            and not isinstance(error, OSError)
            and not self._finished.done()
        ):
            self._finished.set_exception(error)
