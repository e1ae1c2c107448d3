"""Keeps one worker process running, and passes its reports on."""

import os
import select
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import msgspec

from rigscope_exporter.probes.base import Probe
from rigscope_exporter.probes.readings import Reading, Report
from rigscope_exporter.sampling.wire import REFRESH_ALL, REFRESH_FAST, Decoder

_RESTART_SECONDS = 3.0
_FROZEN_SECONDS = 30.0


class Supervisor:
    """The same interface as Poller, for a probe that must be isolated."""

    def __init__(self, probe: Probe, publish: Callable[[Report], None]) -> None:
        settings = msgspec.json.encode(probe.settings).decode()
        # -P: a file named exporter.py in the user's folder must not shadow this package.
        module = "rigscope_exporter.sampling.worker"
        home = f"{type(probe).__module__}:{type(probe).__name__}"
        self._command = [sys.executable, "-P", "-m", module, home, settings]
        self._frozen_seconds = _FROZEN_SECONDS + probe.settings.interval_seconds
        self._pass_on = publish
        self._devices: list[Reading] = []
        self._stopping = threading.Event()
        self._process: subprocess.Popen[bytes] | None = None

    def stop(self) -> None:
        self._stopping.set()
        if process := self._process:
            process.kill()
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=1)

    def refresh(self, *, slow: bool) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError, ValueError):  # it is being replaced
                os.write(self._process.stdin.fileno(), REFRESH_ALL if slow else REFRESH_FAST)

    def run(self) -> None:
        while True:
            try:
                self._run_worker()
            except (OSError, msgspec.DecodeError) as error:
                self._publish(Report("error", f"Its worker failed: {error}", time.monotonic()))
            if self._stopping.wait(_RESTART_SECONDS):
                return

    def _publish(self, report: Report) -> None:
        """While no worker can list the devices, the ones known stay, to be reported as down."""
        if report.devices or report.reason not in {"error", "starting"}:
            self._devices = report.devices
        else:
            down = [
                Reading(d.labels, report.monotonic, events=d.events, error="cannot be read")
                for d in self._devices
            ]
            report = msgspec.structs.replace(report, devices=down)
        self._pass_on(report)

    def _run_worker(self) -> None:
        pipe = subprocess.PIPE
        # Leaving this block waits for the worker to be gone, so that stuck ones cannot pile up.
        # Its own session keeps the terminal's Ctrl-C away from it.
        with subprocess.Popen(self._command, stdin=pipe, stdout=pipe, start_new_session=True) as p:
            self._process = p
            try:
                for report in map(Decoder().decode, self._lines(p)):
                    self._publish(report)
                with suppress(subprocess.TimeoutExpired):
                    p.wait(timeout=1)
            finally:
                p.kill()
        if p.returncode and not self._stopping.is_set():
            detail = f"Its worker ended with status {p.returncode}, and is being restarted."
            self._publish(Report("error", detail, time.monotonic()))

    def _lines(self, process: subprocess.Popen[bytes]) -> Iterator[bytes]:
        """Whole lines, until the worker ends or freezes."""
        assert process.stdout  # noqa: S101 - for the type checker
        waiter, rest = select.poll(), b""
        waiter.register(process.stdout, select.POLLIN)
        while not self._stopping.is_set() and waiter.poll(self._frozen_seconds * 1000):
            data = os.read(process.stdout.fileno(), 1 << 16)
            if not data:
                return
            *lines, rest = (rest + data).split(b"\n")
            yield from lines
