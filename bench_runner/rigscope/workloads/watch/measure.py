"""Any command, or a process that is running already, as a workload."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from rigscope.run.context import RunContext
from rigscope.run.results import Results
from rigscope.system.errors import RunFailedError
from rigscope.telemetry.selection import visible_devices_of
from rigscope.telemetry.tree import is_alive
from rigscope.workloads.watch.settings import WatchSettings

_STOPPING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_FROM_THE_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
_PASSED_ON = {*_STOPPING, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
_POLL_SECONDS = 0.1


def measure(settings: WatchSettings, context: RunContext) -> Results:
    with context.measuring() as results:
        if settings.pid:
            _attach(settings.pid, settings.warmup, context, results)
        else:
            _launch(settings, context, results)
    return results


def _launch(settings: WatchSettings, context: RunContext, results: Results) -> None:
    results.gpus.visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    context.telemetry.follow([])
    if not settings.warmup:
        context.telemetry.begin()
    children: list[subprocess.Popen[bytes]] = []
    with _passing_signals(children) as received:
        started = time.monotonic()
        try:
            # Descriptors that we inherited, such as make's job server, are meant for it.
            output = sys.stderr.fileno() if context.options.json else None
            child = subprocess.Popen(settings.command, stdout=output, close_fds=False)
        except OSError as error:
            raise RunFailedError(f"It could not be started: {error.strerror}.") from None
        children.append(child)
        for number in received:  # while it was being started
            child.send_signal(number)
        context.telemetry.follow([child.pid])
        try:
            child.wait(settings.warmup or None)
        except subprocess.TimeoutExpired:
            context.telemetry.begin()
            child.wait()
        results.add({"duration_seconds": time.monotonic() - started})
        context.telemetry.end()
    # As a shell reports it.
    results.exit_status = status = (
        child.returncode if child.returncode >= 0 else 128 - child.returncode
    )
    if _STOPPING.intersection(received):
        raise KeyboardInterrupt
    if status:
        raise RunFailedError(f"The command ended with status {status}.")


def _attach(pid: int, warmup_seconds: float, context: RunContext, results: Results) -> None:
    try:
        process = psutil.Process(pid)
    except psutil.Error:
        raise RunFailedError("The process ended before it could be watched.") from None
    results.gpus.visible_devices = visible_devices_of(pid)
    context.telemetry.follow([pid])
    started = time.monotonic()
    while is_alive(process):
        if time.monotonic() - started >= warmup_seconds:
            context.telemetry.begin()
        time.sleep(_POLL_SECONDS)
    results.add({"duration_seconds": time.monotonic() - started})


@contextmanager
def _passing_signals(children: list[subprocess.Popen[bytes]]) -> Iterator[list[int]]:
    """The command decides what a signal means. We stay until it has ended."""
    received: list[int] = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        # The terminal has sent it to the command too, which would take a second for impatience.
        if not (number in _FROM_THE_KEYBOARD and _is_in_foreground()):
            for child in children:
                child.send_signal(number)

    heard = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    before: dict[int, Callable[..., Any] | int | None] = {
        n: signal.signal(n, pass_on) for n in heard
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
