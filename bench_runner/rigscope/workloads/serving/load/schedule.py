"""When each request is due."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rigscope.workloads.serving.inputs.dataset import read_dataset
from rigscope.workloads.serving.settings import DEFAULT_BURSTINESS, MOST_REQUESTS, ServingSettings

_LEAST_REQUESTS, _REQUESTS_PER_STREAM, _DEFAULT_SECONDS = 10, 5, 30


class Schedule(NamedTuple):
    requests: int
    streams: int | None  # the limit on requests in flight
    due_seconds: NDArray[np.float64] | None = None  # None: each is due when a stream is free
    last_send_seconds: float = math.inf

    @property
    def is_closed_loop(self) -> bool:
        return self.due_seconds is None


def measured_schedule(settings: ServingSettings, random: np.random.Generator) -> Schedule:
    dataset = read_dataset(settings.dataset) if settings.dataset else None
    streams, limit = settings.concurrency, settings.duration or math.inf
    if dataset and dataset.is_trace:
        due = np.array([e.at_seconds for e in dataset.entries]) / (settings.trace_speed or 1)
        due = due[due < limit][: settings.requests]
        return Schedule(len(due), streams, due, limit)
    if settings.rate:
        count = max(1, round(settings.rate * (settings.duration or _DEFAULT_SECONDS)))
    else:
        count = MOST_REQUESTS if settings.duration else _REQUESTS_PER_STREAM * (streams or 1)
    if not settings.duration:
        count = max(count, _LEAST_REQUESTS)
        count = len(dataset.entries) if dataset and not settings.find_max else count
        count = settings.requests or count
    return Schedule(count, streams, _arrivals(settings, count, random), limit)


def warmup_schedule(settings: ServingSettings, random: np.random.Generator) -> Schedule:
    due = _arrivals(settings, settings.warmup, random)
    return Schedule(settings.warmup, settings.concurrency or (None if settings.rate else 1), due)


def _arrivals(
    settings: ServingSettings, count: int, random: np.random.Generator
) -> NDArray[np.float64] | None:
    """The gaps are scaled to the exact mean rate, so that all runs of a case have equal load."""
    if not settings.rate:
        return None
    if settings.arrival == "constant" or count < 2:
        return np.arange(count) / settings.rate
    shape = (settings.burstiness or DEFAULT_BURSTINESS) if settings.arrival == "bursty" else 1
    times = np.concatenate([[0], (random.gamma(shape, size=count - 1) + 1e-12).cumsum()])
    return np.asarray(times * (count - 1) / settings.rate / times[-1])
