"""Measures how late the client's event loop runs. Every measured time can be late by as much."""

import asyncio
import time
from collections.abc import Callable

import numpy as np

from rigscope.stats.distributions import Histogram

_TICK_SECONDS, _TICKS_PER_BATCH = 0.01, 50
_clock = time.perf_counter


class LagMeter:
    """Sets a timer every 10 ms, and adds the delay of each to a histogram."""

    def __init__(self, lag: Histogram, on_tick: Callable[[], None]) -> None:
        """Regular work can use the same timer, through `on_tick`."""
        self._lag, self._on_tick = lag, on_tick
        self._intervals: list[float] = []
        self._ticked_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def start(self, started_at: float) -> None:
        self._ticked_at = started_at
        self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)

    def stop(self) -> None:
        self._intervals.append(_clock() - self._ticked_at)
        self._add_batch()
        if self._timer:
            self._timer.cancel()

    def _tick(self) -> None:
        now = _clock()
        self._intervals.append(now - self._ticked_at)
        if len(self._intervals) == _TICKS_PER_BATCH:
            self._add_batch()
        self._on_tick()
        self.start(now)

    def _add_batch(self) -> None:
        """Each delay is weighted by its length, because a long one affects many measurements."""
        intervals = np.array(self._intervals)
        self._lag.add(np.maximum(intervals - _TICK_SECONDS, 0), intervals)
        self._intervals.clear()
