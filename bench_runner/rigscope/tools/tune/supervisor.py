"""A process that runs one server, and ends all of it when the tuning hangs up or dies."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import psutil

from rigscope.tools.tune.messages import Ended, Launch, Started
from rigscope_exporter.common.children import Channel, connect_to_parent

_POLL_SECONDS = 0.02
_STOP_COMMAND_SECONDS, _GRACE_SECONDS, _KILL_SECONDS = 60, 5, 60
_PR_SET_CHILD_SUBREAPER = 36
# It waits for its input to close. It is no Python process, so it survives `killall -9 python`.
_LAST_RESORT = 'read -r _; kill -s TERM -- "-$1"; sleep 2; kill -s KILL -- "-$1"'


def main() -> None:
    channel = connect_to_parent()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # the tuning decides when the server stops
    if sys.platform == "linux":  # processes that detach themselves become our children
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with suppress(EOFError, OSError):
        if launch := channel.receive():
            try:
                _supervise(launch, channel)
            except OSError as error:
                channel.send(Ended(None, f"{error.strerror}: {error.filename}"))


def _supervise(launch: Launch, channel: Channel[Any, Any]) -> None:
    with open(launch.log, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as log:
        server = _start(launch.command, launch, log)
        with _last_resort(server.pid) as own_pid:
            try:
                channel.send(Started(server.pid))
                while not _has_ended(server, launch, own_pid):
                    channel.receive(10 * _POLL_SECONDS if server.returncode == 0 else _POLL_SECONDS)
                channel.send(Ended(server.returncode))
            finally:
                _stop(server, launch, log, own_pid)


def _start(command: list[str], launch: Launch, log: BinaryIO) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        command,
        env=launch.env,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        start_new_session=True,
    )


@contextmanager
def _last_resort(group: int) -> Iterator[int]:
    """Ends the server's process group if this process is killed too."""
    command = ["/bin/sh", "-c", _LAST_RESORT, "sh", str(group)]
    shell = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    try:
        yield shell.pid
    finally:
        shell.kill()
        shell.wait()


def _has_ended(server: subprocess.Popen[bytes], launch: Launch, own_pid: int) -> bool:
    """A command that ends well may have left its server running, as `docker run -d` does."""
    if (status := server.poll()) is None:
        return False
    return status != 0 or not (launch.stop or _family(own_pid))


def _stop(server: subprocess.Popen[bytes], launch: Launch, log: BinaryIO, own_pid: int) -> None:
    family = _family(own_pid)  # remembered, because outside Linux orphans leave the tree
    if launch.stop:
        with suppress(OSError, subprocess.TimeoutExpired):
            _start(launch.stop, launch, log).wait(_STOP_COMMAND_SECONDS)
    for number, seconds in ((signal.SIGTERM, _GRACE_SECONDS), (signal.SIGKILL, _KILL_SECONDS)):
        deadline, told = time.monotonic() + seconds, set[psutil.Process]()
        # The next server needs the memory, so this waits until every process is really gone.
        while family := set(filter(_is_alive, family)) | _family(own_pid):
            for process in family - told:
                with suppress(psutil.Error):
                    process.send_signal(number)
            told |= family
            if time.monotonic() > deadline:
                break
            time.sleep(_POLL_SECONDS)
    server.poll()
    with suppress(OSError):
        os.killpg(server.pid, signal.SIGKILL)


def _family(own_pid: int) -> set[psutil.Process]:
    descendants = psutil.Process().children(recursive=True)
    return {process for process in descendants if process.pid != own_pid and _is_alive(process)}


def _is_alive(process: psutil.Process) -> bool:
    """A process whose main thread has ended looks like a zombie while its other threads exit."""
    with suppress(psutil.Error):
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    return False


if __name__ == "__main__":
    main()
