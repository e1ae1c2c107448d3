"""The time that a tuning may take."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_OVERRUN_SHARE, _LEAST_OVERRUN_SECONDS = 0.1, 30
_START_SHARE, _LEAST_START_SECONDS = 1 / 3, 10


class Budget:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self.has_cut_in = False

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    @property
    def start_seconds(self) -> float:
        """A server that needs longer to start cannot be tried often enough to compare anything."""
        return max(_START_SHARE * self._seconds, _LEAST_START_SECONDS)

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """The last trial may overrun a little. After that it is interrupted, as by Ctrl-C."""
        overrun = max(_OVERRUN_SHARE * self._seconds, _LEAST_OVERRUN_SECONDS)
        timer = threading.Timer(self.seconds_left() + overrun, self._cut_in)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _cut_in(self) -> None:
        self.has_cut_in = True
        os.kill(os.getpid(), signal.SIGTERM)
