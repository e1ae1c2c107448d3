"""Keeps one worker process running, and passes its reports on."""

import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

import msgspec

from rigscope_exporter.common.children import Child
from rigscope_exporter.probes.base import Probe
from rigscope_exporter.probes.readings import Reading, Report
from rigscope_exporter.sampling.wire import Decoder, Refresh, Start

_WORKER_MODULE = "rigscope_exporter.sampling.worker"
_FROZEN_SECONDS = 30.0


class Supervisor:
    """The same interface as Poller, for a probe that must be isolated."""

    def __init__(self, probe: Probe, publish: Callable[[Report], None]) -> None:
        self._probe = probe
        self._frozen_seconds = _FROZEN_SECONDS + probe.settings.interval_seconds
        self._pass_on = publish
        self._devices: list[Reading] = []
        self._stopping = threading.Event()
        self._worker: Child[Start | Refresh, bytes] | None = None

    def stop(self) -> None:
        self._stopping.set()
        if worker := self._worker:
            worker.kill(timeout_seconds=1)

    def refresh(self, *, slow: bool) -> None:
        if worker := self._worker:
            with suppress(OSError):  # the worker is frozen, or is being replaced
                worker.send(Refresh(slow), timeout_seconds=0)

    def run(self, origin: float) -> None:
        while True:
            try:
                self._run_worker(Start(type(self._probe), self._probe.settings, origin))
            except (OSError, msgspec.DecodeError) as error:
                self._publish(Report("error", f"Its worker failed: {error}", time.monotonic()))
            if self._stopping.wait(self._probe.settings.waits.worker_restart_seconds):
                return

    def _publish(self, report: Report) -> None:
        """While no worker can list the devices, the known devices are reported as down."""
        if report.devices or report.reason not in {"error", "starting"}:
            self._devices = report.devices
        else:
            down = [
                Reading(d.labels, report.monotonic, events=d.events, error="cannot be read")
                for d in self._devices
            ]
            report = msgspec.structs.replace(report, devices=down)
        self._pass_on(report)

    def _run_worker(self, start: Start) -> None:
        worker: Child[Start | Refresh, bytes] = Child(_WORKER_MODULE, shares_stderr=True)
        with closing(worker):
            try:
                worker.send(start)
                self._worker = worker
                self._pass_on_reports(worker)
                if not self._stopping.is_set():
                    with suppress(subprocess.TimeoutExpired):
                        worker.process.wait(timeout=1)
            finally:
                self._worker = None
                worker.kill()  # with no timeout, so that stuck workers cannot pile up
        if (status := worker.process.returncode) and not self._stopping.is_set():
            detail = f"Its worker ended with status {status}, and is being restarted."
            self._publish(Report("error", detail, time.monotonic()))

    def _pass_on_reports(self, worker: Child[Start | Refresh, bytes]) -> None:
        """Returns when the worker ends or freezes."""
        decoder = Decoder()
        with suppress(EOFError, TimeoutError):
            while not self._stopping.is_set() and (message := worker.receive(self._frozen_seconds)):
                self._publish(decoder.decode(message))
