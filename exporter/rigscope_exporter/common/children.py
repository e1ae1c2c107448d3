"""Child processes that end with their parent, and the messages between the two.

The parent makes a `Child`, and the child calls `connect_to_parent`. A message is any object that
can be pickled. Its class must not be defined in the module that the child runs as `__main__`.
Only the standard library is used, because `rigscope.announce` imports this into a user's program.
"""

import os
import select
import socket
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

_Sent = TypeVar("_Sent")
_Received = TypeVar("_Received")

_REST_OF_MESSAGE_SECONDS = 1.0  # the shortest wait for a message that has begun to arrive


class Channel(Generic[_Sent, _Received]):
    """One end of the connection. One thread may send while another receives."""

    def __init__(self, end: socket.socket) -> None:
        end.settimeout(None)  # the program may have set a default timeout for new sockets
        self._socket = end
        self._connection = Connection(os.dup(end.fileno()))
        self._poll = select.poll()  # Connection.poll builds a selector for every call
        self._poll.register(end, select.POLLIN)

    def send(self, message: _Sent, timeout_seconds: float | None = None) -> None:
        """Raises TimeoutError if the other process does not read, and OSError if it has ended."""
        self._set_timeout(socket.SO_SNDTIMEO, timeout_seconds)
        try:
            self._connection.send(message)
        except BlockingIOError:
            raise TimeoutError from None

    def receive(self, timeout_seconds: float | None = None) -> _Received | None:
        """The next message, or None after the timeout.

        Raises EOFError if the other process has ended. Raises TimeoutError if it stopped in the
        middle of a message; the channel cannot be used after that.
        """
        if timeout_seconds is not None:
            deadline = time.monotonic() + timeout_seconds
            if not self._poll.poll(1000 * max(0.0, timeout_seconds)):
                return None
            timeout_seconds = max(deadline - time.monotonic(), _REST_OF_MESSAGE_SECONDS)
        self._set_timeout(socket.SO_RCVTIMEO, timeout_seconds)
        try:
            message: _Received = self._connection.recv()
        except BlockingIOError:
            raise TimeoutError from None
        except OSError:  # it ended in the middle of a message, or with messages unread
            raise EOFError from None
        return message

    def close(self) -> None:
        self._connection.close()
        self._socket.close()

    def _set_timeout(self, option: int, seconds: float | None) -> None:
        """`Connection` has no timeouts, so the kernel applies them. To it, zero means no limit."""
        microseconds = 0 if seconds is None else max(1, round(seconds * 1e6))
        timeval = struct.pack("ll", *divmod(microseconds, 10**6))
        self._socket.setsockopt(socket.SOL_SOCKET, option, timeval)


class Child(Channel[_Sent, _Received]):
    """Runs a module in a new interpreter. A fork is unsafe once CUDA or threads have started."""

    def __init__(self, module: str, *, shares_stderr: bool = False) -> None:
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        try:
            self.process = subprocess.Popen(
                # -P keeps files in the working directory from replacing our modules.
                [sys.executable, "-P", "-m", module, str(os.getpid())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                stdin=theirs.fileno(),
                # A program that reads the parent's output would otherwise wait for the child too.
                stdout=subprocess.DEVNULL,
                stderr=None if shares_stderr else subprocess.DEVNULL,
                start_new_session=True,  # so that Ctrl-C in the terminal reaches only the parent
            )
        except BaseException:
            self.close()
            raise
        finally:
            theirs.close()

    def kill(self, timeout_seconds: float | None = None) -> None:
        """Waits for the process to end. One that is stuck in a driver may outlast the timeout."""
        self.process.kill()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout_seconds)


def parent_pid() -> int:
    """In a child: the process that started it."""
    return int(sys.argv[1])


def connect_to_parent(
    is_parent_alive: Callable[[], bool] | None = None, check_seconds: float = 1.0
) -> Channel[Any, Any]:
    """In a child. When the parent ends, `receive` raises EOFError and `send` raises OSError."""
    end = socket.socket(fileno=os.dup(0))
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123 - it is no path of the user's
        os.dup2(nothing.fileno(), 0)  # the child's own children must not inherit the connection
    is_alive = is_parent_alive or (lambda: os.getppid() == parent_pid())

    # Processes that the parent forked keep its end open, so end-of-file may never come by itself.
    def watch_parent() -> None:
        while is_alive():
            time.sleep(check_seconds)
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)

    channel: Channel[Any, Any] = Channel(end)
    threading.Thread(target=watch_parent, daemon=True).start()
    return channel
