"""The sampler holds the latest readings of every probe, and withdraws the stale ones."""

import functools
import logging
import threading
import time
from collections.abc import Iterable
from typing import Self

from msgspec.structs import replace

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.readings import Report, Sample, Snapshot
from rigscope_exporter.probes.registry import PROBES
from rigscope_exporter.sampling.poller import Poller
from rigscope_exporter.sampling.supervisor import Supervisor

SILENT = "does not answer"
_HUNG = "The driver does not answer. Look for its errors in `dmesg`. A reboot may be needed."
_STAGGER_SECONDS = 0.002  # probes that read at the same moment waste time competing for the GIL

log = logging.getLogger(__name__)


class Sampler:
    """Samples in the background for the length of a `with` block."""

    def __init__(self, settings: ProbeSettings, probe_names: Iterable[str] = PROBES) -> None:
        self._silent_seconds = settings.silent_seconds
        self._reports: Snapshot = {}
        self._logged: dict[str, object] = {}
        self._pollers: list[Poller | Supervisor] = []
        for name in probe_names:
            if name in settings.disabled_probes:
                self._reports[name] = Report("disabled", f"Turned off by --no-collector.{name}.", 0)
                continue
            probe = PROBES[name](settings)
            self._reports[name] = Report("starting", "Not read yet.", time.monotonic())
            runner = Supervisor if probe.isolated else Poller
            self._pollers.append(runner(probe, functools.partial(self._receive, name)))

    def __enter__(self) -> Self:
        for poller in self._pollers:
            threading.Thread(target=poller.run, args=[time.monotonic()], daemon=True).start()
            time.sleep(_STAGGER_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        for poller in self._pollers:
            poller.stop()

    def snapshot(self) -> Snapshot:
        """Returns at once, whatever the hardware is doing."""
        return {name: self._current(name) for name in self._reports}

    def first_snapshot(self, timeout_seconds: float) -> Snapshot:
        """Waits for every device's first reading, but no longer than the timeout."""
        deadline = time.monotonic() + timeout_seconds
        while time.monotonic() < deadline and any(map(_is_starting, self._reports.values())):
            time.sleep(0.01)
        return self.snapshot()

    def refresh(self, timeout_seconds: float, *, slow: bool = True) -> None:
        """Waits until every working device has been read again, or for the timeout."""
        asked, before = time.monotonic(), self.snapshot()
        for poller in self._pollers:
            poller.refresh(slow=slow)
        while time.monotonic() < asked + timeout_seconds:
            pairs = (
                pair
                for name, report in self.snapshot().items()
                for pair in zip(before[name].devices, report.devices, strict=False)
            )
            if all(
                new.error
                or (new.monotonic >= asked and not (slow and new.slow_samples is old.slow_samples))
                for old, new in pairs
            ):
                return
            time.sleep(0.003)

    def _current(self, name: str) -> Report:
        oldest = time.monotonic() - self._silent_seconds
        return withdraw_stale(self._reports[name], oldest, PROBES[name].up_metric)

    def _receive(self, name: str, report: Report) -> None:
        self._reports[name] = report
        self._log_changes(name, self._current(name))

    def _log_changes(self, name: str, report: Report) -> None:
        faults = [
            (device.labels, device.error)
            for device in report.devices
            if device.error and not device.is_pending
        ]
        state = (report.reason, faults)
        if report.reason == "starting" or self._logged.get(name) == state:
            return
        self._logged[name] = state
        level = logging.INFO if report.reason in {"ok", "no_device"} else logging.ERROR
        log.log(level, "probe %s: %s", name, report.detail or report.reason)
        for labels, error in faults:
            device = " ".join(f"{label}={value}" for label, value in labels.items() if value)
            log.error("probe %s: device %s: %s", name, device, error)


def withdraw_stale(report: Report, oldest: float, up_metric: str | None) -> Report:
    """The report without any value read before `oldest`."""
    is_fresh = all(d.error is None and d.monotonic >= oldest for d in report.devices)
    if report.reason == "disabled" or (is_fresh and report.monotonic >= oldest):
        return report
    down = [Sample(up_metric, 0)] if up_metric else []
    devices = []
    for device in report.devices:
        is_silent = device.monotonic < oldest
        if not is_silent and (device.error is None or device.is_pending):
            devices.append(device)
        else:
            without_values = replace(device, samples=down, slow_samples=[], processes=[])
            if is_silent:
                without_values = replace(without_values, error=SILENT, unread=None)
            devices.append(without_values)
    all_silent = devices and all(device.monotonic < oldest for device in devices)
    if report.monotonic < oldest or all_silent:
        return Report("hung", _HUNG, report.monotonic, devices)
    return Report(report.reason, report.detail, report.monotonic, devices)


def _is_starting(report: Report) -> bool:
    return report.reason == "starting" or any(d.is_pending for d in report.devices)
