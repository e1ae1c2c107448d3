"""Runs one process's share of a load, with a scheduler, a connection pool and a lag meter.

The time of a reply is taken when its bytes are received. Any other work in this thread would
therefore look like latency of the server, so all other work is done in short slices.
"""

import asyncio
import functools
import gc
import math
import time
from datetime import UTC, datetime

import uvloop

from rigscope.workloads.serving.endpoints.registry import ENDPOINTS
from rigscope.workloads.serving.inputs.requests import Conversation, RequestSource
from rigscope.workloads.serving.inputs.tokenizer import token_counter
from rigscope.workloads.serving.inputs.turns import Turn
from rigscope.workloads.serving.load.connection import Exchange
from rigscope.workloads.serving.load.lag import LagMeter
from rigscope.workloads.serving.load.limits import most_streams
from rigscope.workloads.serving.load.link import Link, Load, Progress
from rigscope.workloads.serving.load.pool import Pool, Route
from rigscope.workloads.serving.load.queues import ReplyQueue, SessionQueue
from rigscope.workloads.serving.load.recorder import Recorder
from rigscope.workloads.serving.load.refusals import Refusals, is_refusal, retry_after_seconds
from rigscope.workloads.serving.load.result import (
    ALL_REFUSED,
    SERVER_LOST,
    LoadResult,
    Stop,
    StopCause,
    wait_too_long,
)
from rigscope.workloads.serving.load.scheduler import TIMER_STEP_SECONDS, Scheduler
from rigscope.workloads.serving.load.sessions import SessionList
from rigscope.workloads.serving.rows import Row

_REFUSED_CONNECTIONS_OF_A_LOST_SERVER = 20
_MOST_PIECES_OF_AN_ERROR = 12
_MOST_READY_IN_OPEN_LOOP = 512
_clock = time.perf_counter


def run_load(load: Load, route: Route, link: Link) -> tuple[LoadResult, Route]:
    """Returns when all requests have ended, or the link is interrupted.

    The route that it returns is for the next load, and says whether connections can be reused.
    """

    async def run() -> tuple[LoadResult, Route]:
        return await _Driver(load, route, link).run()

    return uvloop.run(run())


class _Driver:
    def __init__(self, load: Load, route: Route, link: Link) -> None:
        settings, schedule, seed, prompt_length, share = load
        self._settings, self._schedule = settings, schedule
        self._target, self._link = route.target, link
        self._new_reply = ENDPOINTS[settings.endpoint].new_reply
        self._count_tokens = token_counter(settings.tokenizer) if settings.tokenizer else None
        self._names_turns = settings.has_sessions and not schedule.is_warmup
        self._recorder = Recorder(
            route.target.mask_secrets, "warmup" if schedule.is_warmup else "measured"
        )
        self._result = self._recorder.result
        self._streams = min(most_streams(), share.streams(schedule) or most_streams())
        source = RequestSource(settings, seed, prompt_length, (schedule.is_warmup, share.number))
        self._sessions = SessionQueue(SessionList(settings, schedule, seed).of(share), source)
        self._replies = ReplyQueue()
        self._scheduler = Scheduler(
            self._sessions, schedule.last_send_seconds, self._send, self._finish_if_idle
        )
        self._pool = Pool(
            route, self._replies.put_pieces, self._on_request_ended, self._scheduler.send_if_due
        )
        self._lag_meter = LagMeter(self._result.lag, self._on_tick)
        self._unrecorded: dict[Exchange, tuple[float, Conversation]] = {}  # the oldest comes first
        self._rows: list[Row] = []  # not yet reported
        self._finished: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._ready_count = self._streams
        if not schedule.is_closed_loop:
            self._ready_count = min(self._streams, _MOST_READY_IN_OPEN_LOOP)
        ready = self._sessions.prepare(self._ready_count, math.inf)
        self._refusals = Refusals(max(1, ready) if schedule.is_closed_loop else None)

    async def run(self) -> tuple[LoadResult, Route]:
        asyncio.get_running_loop().set_exception_handler(self._on_bug)
        self._link.wait_for_others()  # connections must not be idle while another process starts
        if self._schedule.is_closed_loop:
            limits = (self._schedule.requests, self._schedule.sessions, self._streams)
            await self._pool.open_in_advance(min(filter(None, limits)))
        gc.freeze()  # otherwise a full collection would scan every imported module during the load
        result, started_at = self._result, self._link.wait_for_others()
        cpu_before = time.thread_time()
        self._scheduler.start(started_at, self._streams)
        self._lag_meter.start(_clock())
        try:
            await self._finished
        finally:
            result.seconds = _clock() - started_at
            result.cpu_ratio = (time.thread_time() - cpu_before) / result.seconds
            self._close()
            gc.unfreeze()
        return result, self._pool.route

    def _close(self) -> None:
        result = self._result
        self._scheduler.close()
        self._lag_meter.stop()
        self._pool.close()
        self._replies.do_some(math.inf)
        self._report()
        if self._scheduler.has_reached_time_limit and not self._schedule.is_closed_loop:
            result.unsent = self._sessions.discard_rest()
        result.offered, result.resent = self._sessions.offered, self._pool.resent

    def _send(self, conversation: Conversation, due_at: float) -> None:
        request = conversation.request
        exchange = Exchange(
            conversation.plan.number + conversation.place,
            due_at,
            self._target.http_request(request.body),
            request.prompt_tokens,
            request.output_tokens,
            self._new_reply(self._count_tokens, request.expected),
        )
        conversation.request = request._replace(body=b"")  # so that it is not held twice
        self._unrecorded[exchange] = _clock(), conversation
        self._pool.send(exchange)

    def _on_request_ended(self, exchange: Exchange) -> None:
        if self._pool.refused_in_a_row >= _REFUSED_CONNECTIONS_OF_A_LOST_SERVER:
            self._stop_early(SERVER_LOST)
        self._replies.put(functools.partial(self._on_reply_read, exchange))
        if not self._holds_stream(exchange, self._unrecorded[exchange][1]):
            self._scheduler.free_stream(exchange.ended_at)

    def _holds_stream(self, exchange: Exchange, conversation: Conversation) -> bool:
        """If a turn follows or the reply may be a refusal, the reply must be parsed first."""
        may_be_refusal = exchange.pieces <= _MOST_PIECES_OF_AN_ERROR or exchange.status != 200
        return conversation.turns_left > 0 or (self._schedule.is_closed_loop and may_be_refusal)

    def _on_reply_read(self, exchange: Exchange) -> None:
        _, conversation = self._unrecorded[exchange]
        row = self._judge(exchange, conversation)
        # Replies often end together. All their streams go on before any of them is measured.
        self._replies.put(functools.partial(self._record, exchange, row, conversation.turn))
        self._refusals.add(row)
        # Refused connections cause no pause, so that a lost server is detected quickly.
        is_unreachable = row.outcome == "connect" and self._pool.refused_in_a_row
        pause = self._on_refusal(exchange, row) if is_refusal(row) and not is_unreachable else 0.0
        if conversation.turns_left and row.outcome == "ok":
            self._continue(conversation, exchange, row)
        elif self._holds_stream(exchange, conversation):
            self._result.abandoned += conversation.turns_left
            self._free_stream(row.ended_at, pause)

    def _judge(self, exchange: Exchange, conversation: Conversation) -> Row:
        row, plan = self._recorder.judge(exchange, self._scheduler.started_at), conversation.plan
        row.model = self._settings.model_of(conversation.turn)
        if self._names_turns:
            row.session, row.turn = (
                plan.number,
                conversation.place + (2 if plan.is_continued else 1),
            )
        return row

    def _record(self, exchange: Exchange, row: Row, turn: Turn) -> None:
        _, conversation = self._unrecorded.pop(exchange)
        self._recorder.measure(exchange, row)
        if turn.carries_history and 0 < (row.prompt_tokens or 0) <= conversation.counted_tokens:
            self._result.cut_histories += 1
        conversation.counted_tokens = row.prompt_tokens or 0
        self._rows.append(row)
        self._finish_if_idle()

    def _continue(self, conversation: Conversation, exchange: Exchange, row: Row) -> None:
        keeps_message = conversation.request.expected.keeps_message
        conversation.advance(exchange.reply.message() if keeps_message else None)
        due_seconds = conversation.due_seconds(row.ended_at)
        if due_seconds < self._schedule.last_send_seconds:
            self._scheduler.send_later_turn(conversation, self._scheduler.started_at + due_seconds)
        else:  # the session is open until the load ends, so no new session takes its place
            self._free_stream(row.ended_at, math.inf)

    def _free_stream(self, ended_seconds: float, pause_seconds: float) -> None:
        started_at, last_seconds = self._scheduler.started_at, self._schedule.last_send_seconds
        seconds = min(ended_seconds + pause_seconds, last_seconds + TIMER_STEP_SECONDS)
        if seconds > ended_seconds:
            self._result.paused_until_seconds = max(self._result.paused_until_seconds, seconds)
            self._scheduler.free_stream_later(started_at + seconds)
        else:
            self._scheduler.free_stream(started_at + ended_seconds)

    def _on_refusal(self, exchange: Exchange, row: Row) -> float:
        """Stops the load if it cannot succeed. Returns the seconds that the stream must pause."""
        asked = retry_after_seconds(exchange.retry_after, datetime.now(UTC))
        pause = self._refusals.pause_seconds(asked) if self._schedule.is_closed_loop else 0.0
        seconds_left = self._schedule.last_send_seconds - row.ended_at
        if asked and min(pause, seconds_left) > self._target.timeout_seconds:
            self._stop_early(wait_too_long(asked))
        elif self._refusals.should_stop(row) and not any(
            other.number < exchange.number for other in self._pool.in_flight
        ):
            self._stop_early(ALL_REFUSED)
        return pause

    def _stop_early(self, stop: Stop) -> None:
        if not self._scheduler.is_idle:
            self._result.stop = stop
            self._scheduler.stop_sending()

    def _finish_if_idle(self) -> None:
        if self._scheduler.is_idle and not (self._unrecorded or self._finished.done()):
            if self._sessions.error and not self._scheduler.has_reached_time_limit:
                self._result.stop = Stop(StopCause.BAD_INPUT, self._sessions.error)
            self._finished.set_result(None)

    def _on_tick(self) -> None:
        self._sessions.prepare(self._ready_count)
        self._report()
        if self._link.is_stopped and not self._scheduler.is_stopped:
            self._scheduler.stop_sending()
        if self._link.is_interrupted and not self._finished.done():
            self._finished.set_result(None)

    def _report(self) -> None:
        now, started_at = _clock(), self._scheduler.started_at
        oldest_at, _ = next(iter(self._unrecorded.values()), (now, None))
        rows, self._rows = self._rows, []
        in_flight, stop = len(self._pool.in_flight), self._result.stop
        self._link.report(Progress(rows, in_flight, now - started_at, oldest_at - started_at, stop))

    def _on_bug(self, _: asyncio.AbstractEventLoop, context: dict[str, object]) -> None:
        """Without this handler, the event loop would only log the error, and never end."""
        error = context.get("exception")
        if isinstance(error, OSError) or self._finished.done():
            return
        if isinstance(error, Exception):
            self._finished.set_exception(error)
