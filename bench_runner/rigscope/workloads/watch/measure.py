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

_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_KEYBOARD_SIGNALS = {signal.SIGINT, signal.SIGQUIT}
_FORWARDED_SIGNALS = {*_STOP_SIGNALS, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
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
    with _forwarding_signals(children) as received:
        started = time.monotonic()
        try:
            # The command gets our inherited descriptors, such as those of make's job server.
            output = sys.stderr.fileno() if context.options.json else None
            child = subprocess.Popen(settings.command, stdout=output, close_fds=False)
        except OSError as error:
            raise RunFailedError(f"The command could not be started: {error.strerror}.") from None
        children.append(child)
        for number in received:  # signals that arrived while the command was starting
            child.send_signal(number)
        context.telemetry.follow([child.pid])
        try:
            child.wait(settings.warmup or None)
        except subprocess.TimeoutExpired:
            context.telemetry.begin()
            child.wait()
        results.add({"duration_seconds": time.monotonic() - started})
        context.telemetry.end()
    # Like a shell, report 128 + N for a command that signal N ended.
    results.exit_status = status = (
        child.returncode if child.returncode >= 0 else 128 - child.returncode
    )
    if _STOP_SIGNALS.intersection(received):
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
def _forwarding_signals(children: list[subprocess.Popen[bytes]]) -> Iterator[list[int]]:
    """Forwards signals to the command, which decides whether to stop. Yields those received."""
    received: list[int] = []

    def forward(number: int, _: object) -> None:
        received.append(number)
        # The terminal also sends Ctrl-C to the command. Many programs abort on a second one.
        if not (number in _KEYBOARD_SIGNALS and _is_in_foreground()):
            for child in children:
                child.send_signal(number)

    not_ignored = [
        number for number in _FORWARDED_SIGNALS if signal.getsignal(number) != signal.SIG_IGN
    ]
    before: dict[int, Callable[..., Any] | int | None] = {
        n: signal.signal(n, forward) for n in not_ignored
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
