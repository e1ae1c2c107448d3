"""Runs one load: it connects the scheduler, the connection pool and the lag meter.

The time of a reply is taken when its bytes are received. Any other work in this thread would
therefore look like latency of the server, so all other work is done in short slices.
"""

import asyncio
import gc
import math
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import uvloop

from rigscope.system import interrupts
from rigscope.workloads.serving.endpoints.base import Reply, Request
from rigscope.workloads.serving.load.connection import Exchange
from rigscope.workloads.serving.load.lag import LagMeter
from rigscope.workloads.serving.load.limits import most_streams
from rigscope.workloads.serving.load.pool import Pool, Route
from rigscope.workloads.serving.load.queues import ReplyQueue, RequestQueue
from rigscope.workloads.serving.load.recorder import Recorder
from rigscope.workloads.serving.load.refusals import Refusals, is_refusal, retry_after_seconds
from rigscope.workloads.serving.load.result import ALL_REFUSED, SERVER_LOST, Stop, wait_too_long
from rigscope.workloads.serving.load.schedule import Schedule
from rigscope.workloads.serving.load.scheduler import TIMER_STEP_SECONDS, Scheduler
from rigscope.workloads.serving.rows import Row

Report = Callable[[int, float], None]  # gets the requests in flight, and the seconds so far

_REFUSED_CONNECTIONS_OF_A_LOST_SERVER = 20
_MOST_PIECES_OF_AN_ERROR = 12
_clock = time.perf_counter


class Load(NamedTuple):
    """What to send, when to send it, and how to read the replies."""

    schedule: Schedule
    requests: Iterator[Request]
    new_reply: Callable[[], Reply]


def run_load(load: Load, route: Route, recorder: Recorder, report: Report) -> Route:
    """Fills `recorder.result`, until all requests have ended or an interrupt is pending.

    Returns the route for the next load, which says whether connections can be reused.
    """

    async def run() -> Route:
        return await _Driver(load, route, recorder, report).run()

    return uvloop.run(run())


class _Driver:
    def __init__(self, load: Load, route: Route, recorder: Recorder, report: Report) -> None:
        schedule = self._schedule = load.schedule
        self._new_reply, self._target, self._report = load.new_reply, route.target, report
        self._recorder, self._result = recorder, recorder.result
        self._streams = min(schedule.streams or most_streams(), schedule.requests)
        self._requests = RequestQueue(load.requests)
        self._replies = ReplyQueue(self._on_reply_read)
        self._pool = Pool(route, self._replies.put, self._on_request_ended)
        self._scheduler = Scheduler(schedule, self._streams, self._send, self._finish_if_idle)
        self._lag_meter = LagMeter(self._result.lag, self._on_tick, self._report_progress)
        self._refusals = Refusals(self._streams if schedule.is_closed_loop else None)
        self._finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    async def run(self) -> Route:
        asyncio.get_running_loop().set_exception_handler(self._on_bug)
        self._requests.prepare(self._streams, math.inf)
        if self._schedule.is_closed_loop:
            await self._pool.open_in_advance(self._streams)
        gc.freeze()  # otherwise a full collection would scan every imported module during the load
        result, started_at, cpu_before = self._result, _clock(), time.thread_time()
        self._scheduler.start(started_at)
        self._lag_meter.start(started_at)
        try:
            await self._finished
        finally:
            result.seconds = _clock() - started_at
            result.cpu_ratio = (time.thread_time() - cpu_before) / result.seconds
            self._scheduler.close()
            self._lag_meter.stop()
            self._pool.close()
            self._replies.read_some(math.inf)
            result.unsent, result.resent = self._scheduler.unsent, self._pool.resent
            gc.unfreeze()
        return self._pool.route

    def _send(self, number: int, due_at: float) -> None:
        body, prompt_tokens, output_tokens = self._requests.take()
        request = self._target.http_request(body)
        self._pool.send(
            Exchange(number, due_at, request, prompt_tokens, output_tokens, self._new_reply())
        )

    def _on_request_ended(self, exchange: Exchange) -> None:
        if self._pool.refused_in_a_row >= _REFUSED_CONNECTIONS_OF_A_LOST_SERVER:
            self._stop_early(SERVER_LOST)
        self._replies.put(exchange, None)
        if not self._may_need_pause(exchange):
            self._scheduler.free_stream(exchange.ended_at)

    def _may_need_pause(self, exchange: Exchange) -> bool:
        """If the reply may be a refusal, its stream is not free until the reply is parsed."""
        is_short = exchange.pieces <= _MOST_PIECES_OF_AN_ERROR
        return self._schedule.is_closed_loop and (is_short or exchange.status != 200)

    def _on_reply_read(self, exchange: Exchange) -> None:
        row = self._recorder.add(exchange, self._scheduler.started_at)
        self._refusals.add(row)
        # Refused connections cause no pause, so that a lost server is detected quickly.
        is_unreachable = row.outcome == "connect" and self._pool.refused_in_a_row
        pause = self._on_refusal(exchange, row) if is_refusal(row) and not is_unreachable else 0.0
        if not self._may_need_pause(exchange):
            return
        if pause > 0:
            free_at = exchange.ended_at + pause
            self._result.paused_until_seconds = max(
                self._result.paused_until_seconds, free_at - self._scheduler.started_at
            )
            self._scheduler.free_stream_later(free_at)
        else:
            self._scheduler.free_stream(exchange.ended_at)

    def _on_refusal(self, exchange: Exchange, row: Row) -> float:
        """Stops the load if it cannot succeed. Returns the seconds that the stream must pause."""
        asked = retry_after_seconds(exchange.retry_after, datetime.now(UTC))
        pause = self._refusals.pause_seconds(asked) if self._schedule.is_closed_loop else 0.0
        pause = min(pause, self._schedule.last_send_seconds + TIMER_STEP_SECONDS - row.ended_at)
        if asked and pause > self._target.timeout_seconds:
            self._stop_early(wait_too_long(asked))
        elif self._refusals.should_stop(row) and not any(
            other.number < exchange.number for other in self._pool.in_flight
        ):
            self._stop_early(ALL_REFUSED)
        return pause

    def _stop_early(self, stop: Stop) -> None:
        if self._scheduler.is_sending:
            self._result.stop = stop
            self._scheduler.stop_sending()

    def _finish_if_idle(self) -> None:
        if not (self._pool.in_flight or self._finished.done()):
            self._finished.set_result(None)

    def _on_tick(self) -> None:
        self._requests.prepare(min(self._streams, self._schedule.requests - self._scheduler.sent))
        if interrupts.is_pending() and not self._finished.done():
            self._finished.set_result(None)

    def _report_progress(self) -> None:
        self._report(len(self._pool.in_flight), _clock() - self._scheduler.started_at)

    def _on_bug(self, _: asyncio.AbstractEventLoop, context: dict[str, object]) -> None:
        """Without this handler, the event loop would only log the error, and never end."""
        error = context.get("exception")
        if isinstance(error, OSError) or self._finished.done():
            return
        if isinstance(error, Exception):
            self._finished.set_exception(error)
