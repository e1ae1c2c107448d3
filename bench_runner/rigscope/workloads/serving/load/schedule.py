"""How much a load sends, and when each of its sessions is due."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rigscope.workloads.serving.settings import DEFAULT_BURSTINESS, ServingSettings

ARRIVALS_PER_BLOCK = 10_000

_LEAST_SESSIONS, _SESSIONS_PER_STREAM, _DEFAULT_SECONDS = 10, 5, 30


class Schedule(NamedTuple):
    """A load ends at the first of its limits. A plain request is a session of one turn."""

    streams: int | None  # the limit on open sessions
    is_closed_loop: bool  # each session is due when a stream is free
    requests: int | None = None
    sessions: int | None = None
    last_send_seconds: float = math.inf
    repeats_file: bool = True  # false if the load also ends with the data set
    is_warmup: bool = False


class Share(NamedTuple):
    """The part of a load that one process sends."""

    number: int = 0
    processes: int = 1

    def streams(self, schedule: Schedule) -> int | None:
        return schedule.streams and len(range(self.number, schedule.streams, self.processes))

    def has_session(self, session: int, schedule: Schedule) -> bool:
        """A process with more streams gets more sessions, so that all processes end together."""
        return session % (schedule.streams or self.processes) % self.processes == self.number


def measured_schedule(settings: ServingSettings) -> Schedule:
    rate, is_trace = settings.rate, settings.is_trace
    schedule = Schedule(
        settings.concurrency,
        is_closed_loop=not (rate or is_trace),
        requests=settings.requests,
        last_send_seconds=settings.duration or math.inf,
        repeats_file=not is_trace,
    )
    if is_trace or settings.requests:
        return schedule
    if settings.duration:
        return schedule._replace(sessions=max(1, round(rate * settings.duration)) if rate else None)
    if settings.dataset and not settings.find_max:
        return schedule._replace(repeats_file=False)
    count = rate * _DEFAULT_SECONDS if rate else _SESSIONS_PER_STREAM * (schedule.streams or 1)
    return schedule._replace(sessions=max(round(count), _LEAST_SESSIONS))


def warmup_schedule(settings: ServingSettings) -> Schedule:
    streams = settings.concurrency or (None if settings.rate else 1)
    return Schedule(streams, not settings.rate, sessions=settings.warmup, is_warmup=True)


def expected_requests(settings: ServingSettings, schedule: Schedule) -> float:
    """An estimate, for the progress bar. It is infinite if it is not known."""
    dataset = settings.open_dataset()
    totals = dataset and dataset.description.totals
    in_file = math.inf
    if totals and not schedule.repeats_file:
        in_file = math.ceil(totals.requests / settings.prompts_per_request)
    in_sessions = (schedule.sessions or math.inf) * settings.mean_turns
    return min(schedule.requests or math.inf, in_file, in_sessions)


def arrivals(
    settings: ServingSettings, count: int | None, random: np.random.Generator
) -> Iterator[float]:
    """The seconds at which `count` sessions start under --rate. None means no limit.

    Each block of gaps is scaled to the exact mean rate, so that all runs of a case have equal load.
    """
    shape = (settings.burstiness or DEFAULT_BURSTINESS) if settings.arrival == "bursty" else 1
    yield 0.0
    made = 0
    while (size := min(ARRIVALS_PER_BLOCK, count - 1 - made) if count else ARRIVALS_PER_BLOCK) > 0:
        is_even = settings.arrival == "constant"
        times = (np.ones(size) if is_even else random.gamma(shape, size=size) + 1e-12).cumsum()
        yield from map(float, (made + times * size / times[-1]) / (settings.rate or 1))
        made += size
