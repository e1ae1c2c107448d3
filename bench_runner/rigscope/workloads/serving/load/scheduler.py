"""Starts each request when it is due and a stream is free."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from rigscope.workloads.serving.load.schedule import Schedule

TIMER_STEP_SECONDS = 0.001  # libuv's timers are no finer

_SLICE_SECONDS = 0.002  # after sending for this long, the replies that have arrived are read
_clock = time.perf_counter


class Scheduler:
    def __init__(
        self,
        schedule: Schedule,
        streams: int,
        send: Callable[[int, float], None],
        on_sending_over: Callable[[], None],
    ) -> None:
        """`send` gets a request's number and the time when it was due.

        `on_sending_over` is called when no more will be sent, and again as streams become free.
        """
        self._schedule, self._streams = schedule, streams
        self._send, self._on_sending_over = send, on_sending_over
        self._loop = asyncio.get_running_loop()
        self._free_since: deque[float] = deque()  # one time for each free stream
        self._is_check_queued = False
        self._timer: asyncio.TimerHandle | None = None
        self.started_at = 0.0
        self.is_sending = True
        self.sent = self.unsent = 0

    def start(self, started_at: float) -> None:
        self.started_at = started_at
        self._free_since.extend([started_at] * self._streams)
        self._send_due()

    def free_stream(self, since: float) -> None:
        self._free_since.append(since)
        self._check_soon()

    def free_stream_later(self, free_at: float) -> None:
        self._loop.call_later(free_at - _clock(), self.free_stream, free_at)
        self._check_soon()  # the load is over now if that was its last request

    def stop_sending(self) -> None:
        self.is_sending = False
        self._check_soon()

    def close(self) -> None:
        self.is_sending = False
        if self._timer:
            self._timer.cancel()

    def _send_due(self) -> None:
        self._is_check_queued, schedule = False, self._schedule
        until = _clock() + _SLICE_SECONDS
        while self.is_sending and self._free_since:
            now, due_at = _clock(), self._free_since[0]
            if schedule.due_seconds is not None:
                due_at = self.started_at + float(schedule.due_seconds[self.sent])
            if max(due_at, self._free_since[0]) - self.started_at >= schedule.last_send_seconds:
                self._end_at_time_limit()
            elif due_at > now:
                self._check_after(due_at - now)
                return
            elif now > until:
                self._check_soon()
                return
            else:
                self._free_since.popleft()
                self.sent += 1
                self.is_sending = self.sent < schedule.requests
                self._send(self.sent - 1, due_at)
        if not self.is_sending:
            self._on_sending_over()

    def _end_at_time_limit(self) -> None:
        self.is_sending = False
        if not self._schedule.is_closed_loop:
            self.unsent = self._schedule.requests - self.sent

    def _check_soon(self) -> None:
        """The check runs after the reads that are ready now, so that it does not delay them."""
        if not self._is_check_queued:
            self._is_check_queued = True
            self._loop.call_soon(self._send_due)

    def _check_after(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(max(seconds, TIMER_STEP_SECONDS), self._send_due)
