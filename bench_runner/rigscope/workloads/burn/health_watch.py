"""Runs the health checks during a burn-in, on a node whose hardware the run does not record."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rigscope_exporter.health.monitor import Monitor
from rigscope_exporter.health.verdict import Problem
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.sampling.sampler import Sampler

_FIRST_READING_SECONDS = 6.0


@contextmanager
def watching(settings: ProbeSettings, probes: list[str]) -> Iterator[list[Problem]]:
    """After the block, the list has every problem that was seen during it."""
    monitor, has_ended = Monitor(settings), threading.Event()
    seen: dict[tuple[str, str], Problem] = {}
    problems: list[Problem] = []

    def look() -> None:
        for problem in monitor.update(sampler.snapshot()).problems:
            seen[problem.check, problem.component] = problem

    def keep_looking() -> None:
        while not has_ended.wait(settings.interval_seconds):
            look()

    with Sampler(settings, probes) as sampler:
        sampler.first_snapshot(_FIRST_READING_SECONDS)
        thread = threading.Thread(target=keep_looking, daemon=True)
        thread.start()
        try:
            yield problems
        finally:
            has_ended.set()
            thread.join()
        sampler.refresh(settings.interval_seconds)
        look()
    problems += seen.values()
