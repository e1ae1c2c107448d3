"""Any command, or a process that is running already, as a workload."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import psutil
from msgspec import Meta

from rigscope.run.settings import Settings, option
from rigscope.run.workload import Job, Measurement, RunFailedError, Workload
from rigscope.telemetry.selection import visible_devices_of
from rigscope.telemetry.tree import is_alive
from rigscope.workloads.watch.identity import Identity, identify, program_of
from rigscope_exporter.common.errors import UsageError

_STOPPING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_FROM_THE_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
_PASSED_ON = {*_STOPPING, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
_POLL_SECONDS = 0.1


class CommandSettings(Settings, frozen=True, kw_only=True):
    command: Annotated[tuple[str, ...], option("What to run.", "COMMAND", trailing=True)] = ()
    pid: Annotated[
        Annotated[int, Meta(ge=1, lt=2**31)] | None,
        option("Watch this running process and its children instead, until it ends.", "PID"),
    ] = None
    warmup: Annotated[
        float, Meta(ge=0, le=86_400), option("Seconds at the start that do not count.", "S")
    ] = 0.0
    record_command: Annotated[
        bool, option("Record every argument, except those that are recognised as secrets.", "")
    ] = False


class _IdentifiedCommand(CommandSettings, frozen=True, kw_only=True):
    identity: Identity

    def params(self) -> dict[str, Any]:
        params = {"command": self.identity.words, "pid": self.pid, "warmup": self.warmup}
        return {name: value for name, value in params.items() if value is not None}

    def load(self) -> dict[str, Any]:
        load = {"command": self.identity.digest}
        # Its duration and energy are those of a part, so they cannot be compared with a whole run.
        return load | {"attached": "true"} if self.pid else load


def check(settings: CommandSettings) -> None:
    if bool(settings.command) == bool(settings.pid):
        raise UsageError("Give either `-- COMMAND...` or --pid.")


def plan(data_dir: Path, asked: Sequence[CommandSettings], _: object) -> list[Job[CommandSettings]]:
    (settings,) = asked
    check(settings)
    words = settings.command
    if settings.pid:
        try:
            process = psutil.Process(settings.pid)
            words = tuple(process.cmdline() or [process.name()])
        except psutil.Error:
            raise UsageError(
                f"There is no process {settings.pid} to be seen. Check --pid."
            ) from None
    elif not shutil.which(words[0]):
        program = program_of(words)
        if " " in words[0] or "=" in words[0]:
            raise UsageError(
                f"Cannot run '{program} ...': it is not the name of a program. "
                "For a line that needs a shell, use `-- sh -c '...'`."
            )
        raise UsageError(f"Cannot run {program!r}: there is no such program. Check PATH.")
    identity = identify(words, data_dir, keep_values=settings.record_command)
    identified = _IdentifiedCommand(
        command=words, pid=settings.pid, warmup=settings.warmup, identity=identity
    )
    return [Job(Path(program_of(words)).name or "command", identified)]


def measure(settings: CommandSettings, run: Measurement) -> None:
    if settings.pid:
        _attach(settings.pid, settings.warmup, run)
    else:
        _launch(settings, run)


def _launch(settings: CommandSettings, run: Measurement) -> None:
    run.visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    run.telemetry.follow([])
    if not settings.warmup:
        run.telemetry.begin()
    children: list[subprocess.Popen[bytes]] = []
    with _passing_signals(children) as received:
        started = time.monotonic()
        try:
            # Descriptors that we inherited, such as make's job server, are meant for it.
            output = None if run.owns_stdout else sys.stderr.fileno()
            child = subprocess.Popen(settings.command, stdout=output, close_fds=False)
        except OSError as error:
            raise RunFailedError(f"It could not be started: {error.strerror}.") from None
        children.append(child)
        for number in received:  # while it was being started
            child.send_signal(number)
        run.telemetry.follow([child.pid])
        try:
            child.wait(settings.warmup or None)
        except subprocess.TimeoutExpired:
            run.telemetry.begin()
            child.wait()
        run.figures["duration_seconds"] = time.monotonic() - started
        run.telemetry.end()
    # As a shell reports it.
    run.params["exit_status"] = status = (
        child.returncode if child.returncode >= 0 else 128 - child.returncode
    )
    if _STOPPING.intersection(received):
        raise KeyboardInterrupt
    if status:
        raise RunFailedError(f"The command ended with status {status}.")


def _attach(pid: int, warmup_seconds: float, run: Measurement) -> None:
    try:
        process = psutil.Process(pid)
    except psutil.Error:
        raise RunFailedError("The process ended before it could be watched.") from None
    run.visible_devices = visible_devices_of(pid)
    run.telemetry.follow([pid])
    started = time.monotonic()
    while is_alive(process):
        if time.monotonic() - started >= warmup_seconds:
            run.telemetry.begin()
        time.sleep(_POLL_SECONDS)
    run.figures["duration_seconds"] = time.monotonic() - started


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


def watch_workload(data_dir: Path) -> Workload[CommandSettings]:
    """The data folder holds the key for the digests of commands."""
    return Workload(
        kind="watch",
        settings=CommandSettings,
        plan=partial(plan, data_dir),
        measure=measure,
        check=check,
        shares_terminal=True,
    )
