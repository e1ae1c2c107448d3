"""Checks this machine once, without an exporter."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from rigscope_exporter.config.options import Config
from rigscope_exporter.health.monitor import Monitor, event_check
from rigscope_exporter.health.verdict import Health, Problem
from rigscope_exporter.probes.readings import Report, Snapshot
from rigscope_exporter.sampling.sampler import SILENT, Sampler


def check_once(config: Config) -> Health:
    """Takes two snapshots, so that counters which rise quickly are seen too."""
    with _sampling(config) as (sampler, monitor):
        monitor.update(_with_hangs(_first_snapshot(sampler, config)))
        time.sleep(config.waits.check_gap_seconds)
        sampler.refresh(config.waits.check_answer_seconds)
        return monitor.recheck(_with_hangs(sampler.snapshot()))


def clear(config: Config, code: str) -> list[Problem]:
    """Ends the events of one check, and returns the problems that ended. Raises UsageError."""
    event_check(code)
    with _sampling(config) as (sampler, monitor):
        monitor.update(_with_hangs(_first_snapshot(sampler, config)))
    return monitor.clear(code)


@contextmanager
def _sampling(config: Config) -> Iterator[tuple[Sampler, Monitor]]:
    # A short interval, because a probe reports a slow device only after half an interval.
    waits = replace(config.waits, slow_intervals=50)
    settings = replace(config.probe_settings(), brief=True, gpu_processes=False)
    settings = replace(settings, interval_seconds=0.2, waits=waits)
    with Sampler(settings) as sampler:
        yield sampler, Monitor(settings)


def _first_snapshot(sampler: Sampler, config: Config) -> Snapshot:
    """Waits for every device, except for a few that stay silent long after their peers.

    A driver that is slow as a whole gets as long as in the exporter: the sampler then reports it
    as hung. Without persistence mode, a healthy driver can take seconds to start.
    """
    waiting, since = None, time.monotonic()
    while True:
        snapshot = sampler.snapshot()
        counts = [(report.reason, _pending(report)) for report in snapshot.values()]
        if counts != waiting:
            waiting, since = counts, time.monotonic()
        is_late = time.monotonic() - since >= config.waits.check_answer_seconds
        if all(_is_ready(report, is_late=is_late) for report in snapshot.values()):
            return snapshot
        time.sleep(0.01)


def _pending(report: Report) -> int:
    return sum(device.is_pending for device in report.devices)


def _is_ready(report: Report, *, is_late: bool) -> bool:
    tolerated = len(report.devices) // 2 if is_late else 0
    return report.reason != "starting" and _pending(report) <= tolerated


def _with_hangs(snapshot: Snapshot) -> Snapshot:
    """The devices that have still not answered are hung."""
    return {
        name: replace(
            report,
            devices=[
                replace(device, error=SILENT, unread=None) if device.is_pending else device
                for device in report.devices
            ],
        )
        for name, report in snapshot.items()
    }
