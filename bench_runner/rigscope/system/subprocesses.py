"""Helper processes that end with their parent. Only the standard library is used."""

import json
import os
import select
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

RECORDER = "rigscope.telemetry.recorder"

_PARENT_CHECK_SECONDS = 1.0
_started_early: dict[str, subprocess.Popen[bytes]] = {}


def start_early(module: str) -> None:
    """It loads beside this process's own imports, and `start_helper` then hands it out."""
    _started_early[module] = start_helper(module)


def start_helper(module: str) -> subprocess.Popen[bytes]:
    """A fresh interpreter, never a fork: the parent may have started CUDA or threads."""
    return _started_early.pop(module, None) or subprocess.Popen(
        [sys.executable, "-P", "-m", module, str(os.getpid())],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        stdin=subprocess.PIPE,
        # Not the parent's own streams: whoever reads those would wait for the helper to end.
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )


def tell(descriptor: int, message: Any) -> None:
    data = json.dumps(message).encode() + b"\n"
    while data:
        data = data[os.write(descriptor, data) :]


class Inbox:
    """Reads what `tell` wrote."""

    def __init__(self, descriptor: int, is_there: Callable[[], bool] = lambda: True) -> None:
        self._descriptor, self._is_there = descriptor, is_there
        self._unread = b""
        self._waiter = select.poll()
        self._waiter.register(descriptor, select.POLLIN)

    def next(self, timeout_seconds: float = float("inf")) -> Any:
        """The next message, or None after the timeout. EOFError when the other side is gone."""
        deadline = time.monotonic() + timeout_seconds
        while b"\n" not in self._unread:
            seconds = min(max(0.0, deadline - time.monotonic()), _PARENT_CHECK_SECONDS)
            if self._waiter.poll(1000 * seconds):
                if not (data := os.read(self._descriptor, 1 << 16)):
                    raise EOFError
                self._unread += data
            # A parent's forked workers hold the pipe open too, so its end is not enough to go by.
            elif not self._is_there():
                raise EOFError
            elif time.monotonic() >= deadline:
                return None
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)
