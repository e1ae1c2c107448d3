"""Measures how late this machine wakes a sleeper, apart from the program under test."""

import threading
import time

_SLEEP_SECONDS = 0.002


class DelayProbe:
    """A thread of the test's own process, which is idle while it waits for a command."""

    def __enter__(self):
        self.most_ms, self._stopping = 0.0, threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._thread.join()

    def _watch(self):
        before = time.monotonic()
        while not self._stopping.wait(_SLEEP_SECONDS):
            now = time.monotonic()
            self.most_ms, before = max(self.most_ms, 1000 * (now - before - _SLEEP_SECONDS)), now
