"""Checks this machine once, without an exporter."""

import time

from rigscope_exporter.config.options import Config
from rigscope_exporter.health.monitor import Monitor, event_check
from rigscope_exporter.health.verdict import Health, Problem
from rigscope_exporter.probes.readings import Snapshot
from rigscope_exporter.sampling.sampler import Sampler


def check_once(config: Config) -> Health:
    """Takes two snapshots, so that counters which rise quickly are seen too."""
    monitor = Monitor(config.probe_settings())
    with Sampler(config.probe_settings(), config.enabled_probes) as sampler:
        monitor.update(_first_snapshot(sampler, config))
        time.sleep(config.waits.check_gap_seconds)
        sampler.refresh(config.waits.check_gap_seconds)
        return monitor.update(sampler.snapshot())


def clear(config: Config, code: str) -> list[Problem]:
    """Ends the events of one check, and returns the problems that ended. Raises UsageError."""
    event_check(code)
    monitor = Monitor(config.probe_settings())
    with Sampler(config.probe_settings(), config.enabled_probes) as sampler:
        monitor.update(_first_snapshot(sampler, config))
    return monitor.clear(code)


def _first_snapshot(sampler: Sampler, config: Config) -> Snapshot:
    return sampler.first_snapshot(config.waits.check_answer_seconds)
