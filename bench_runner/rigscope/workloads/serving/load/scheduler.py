"""Starts each session when it is due and a stream is free, and each later turn when it is due."""

import asyncio
import heapq
import math
import time
from collections import deque
from collections.abc import Callable

from rigscope.workloads.serving.inputs.requests import Conversation
from rigscope.workloads.serving.load.queues import SessionQueue

TIMER_STEP_SECONDS = 0.001  # libuv's timers are no finer

_SLICE_SECONDS = 0.002  # after sending for this long, the replies that have arrived are read
_clock = time.perf_counter


class Scheduler:
    def __init__(
        self,
        sessions: SessionQueue,
        last_send_seconds: float,
        send: Callable[[Conversation, float], None],
        on_idle: Callable[[], None],
    ) -> None:
        """`send` gets a session and the time when its current turn was due.

        `on_idle` is called when nothing is left to send, and again as streams become free.
        """
        self._sessions, self._last_send_seconds = sessions, last_send_seconds
        self._send, self._on_idle = send, on_idle
        self._loop = asyncio.get_running_loop()
        self._free_since: deque[float] = deque()  # one time for each free stream
        self._later_turns: list[tuple[float, int, Conversation]] = []  # a heap, by due time
        self._is_check_queued = False
        self._check_at = math.inf  # nothing is due before this time
        self._timer: asyncio.TimerHandle | None = None
        self._starts_sessions = True
        self.started_at = 0.0
        self.is_stopped = self.has_reached_time_limit = False

    @property
    def is_idle(self) -> bool:
        return not (self._starts_sessions or self._later_turns)

    def start(self, started_at: float, streams: int) -> None:
        self.started_at = started_at
        self._free_since.extend([started_at] * streams)
        self._send_due()

    def free_stream(self, since: float) -> None:
        self._free_since.append(since)
        self._check_soon()

    def free_stream_later(self, free_at: float) -> None:
        self._loop.call_later(free_at - _clock(), self.free_stream, free_at)
        self._check_soon()  # the load is over now if that was its last request

    def send_later_turn(self, conversation: Conversation, due_at: float) -> None:
        """The session keeps its stream meanwhile."""
        if not self.is_stopped:
            heapq.heappush(self._later_turns, (due_at, conversation.plan.number, conversation))
        self._check_soon()

    def send_if_due(self) -> None:
        """Does not wait for the event loop. It is cheap if nothing is due."""
        if _clock() >= self._check_at:
            self._send_due()

    def stop_sending(self) -> None:
        self.is_stopped, self._starts_sessions = True, False
        self._later_turns.clear()
        self._check_soon()

    def close(self) -> None:
        self.stop_sending()
        if self._timer:
            self._timer.cancel()

    def _send_due(self) -> None:
        self._is_check_queued, turns = False, self._later_turns
        until = _clock() + _SLICE_SECONDS
        while True:
            start_at, turn_at = self._next_start_at(), turns[0][0] if turns else math.inf
            now, due_at = _clock(), min(start_at, turn_at)
            if due_at > now or now > until:
                break
            if turn_at <= start_at:
                self._send(heapq.heappop(turns)[2], due_at)
            else:
                self._free_since.popleft()
                self._send(self._sessions.take(), due_at)
        self._check_at = due_at
        if due_at <= now:
            self._check_soon()
        elif due_at < math.inf:
            self._check_after(due_at - now)
        elif self.is_idle:
            self._on_idle()

    def _next_start_at(self) -> float:
        """When the next session is due. Infinite if there is none, or no stream is free."""
        upcoming = self._sessions.peek() if self._starts_sessions else None
        self._starts_sessions = upcoming is not None
        if upcoming is None or not self._free_since:
            return math.inf
        free_at, seconds = self._free_since[0], upcoming.plan.due_seconds
        if free_at - self.started_at >= self._last_send_seconds:
            self._starts_sessions, self.has_reached_time_limit = False, True
            return math.inf
        return free_at if seconds is None else self.started_at + seconds

    def _check_soon(self) -> None:
        """The check runs after the reads that are ready now, so that it does not delay them."""
        self._check_at = 0.0
        if not self._is_check_queued:
            self._is_check_queued = True
            self._loop.call_soon(self._send_due)

    def _check_after(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(max(seconds, TIMER_STEP_SECONDS), self._send_due)
