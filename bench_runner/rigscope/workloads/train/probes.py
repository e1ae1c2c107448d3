"""Extra steps after the measurement, which show what the time of a step depends on."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from rigscope.workloads.train.settings import TrainSettings
from rigscope.workloads.train.trainer import Trainer

_BUDGET_SECONDS, _LEAST_ROUNDS, _MOST_ROUNDS = 1.0, 3, 30
_BATCH_FACTOR = 4


class Probed(NamedTuple):
    alone_seconds: float
    fixed_share: float


def probe_steps(trainer: Trainer, settings: TrainSettings) -> Probed | None:
    """Times steps without other ranks, at two batch sizes. None if the memory is too small.

    The other batch is smaller, unless the run's batch is too small to divide.
    """
    batch = settings.batch_size
    other_batch = batch * _BATCH_FACTOR if batch < 2 * _BATCH_FACTOR else batch // _BATCH_FACTOR
    trainer.detach_from_ranks()
    try:
        other = Trainer(msgspec.structs.replace(settings, batch_size=other_batch))
        other.step()
        own_times, other_times = _time_in_turns(trainer.step, other.step)
    except (RuntimeError, MemoryError):
        return None
    ratio = statistics.median(b / a for a, b in zip(own_times, other_times, strict=True))
    growing_share = (ratio - 1) / (other_batch / batch - 1)
    return Probed(statistics.median(own_times), min(max(1 - growing_share, 0), 1))


def _time_in_turns(*steps: Callable[[], object]) -> list[list[float]]:
    """In turns, so that a change in the machine's speed affects each kind of step alike."""
    times: list[list[float]] = [[] for _ in steps]
    deadline = time.perf_counter() + _BUDGET_SECONDS
    for done in range(_MOST_ROUNDS):
        if done >= _LEAST_ROUNDS and time.perf_counter() > deadline:
            break
        for step, own in zip(steps, times, strict=True):
            started = time.perf_counter()
            step()
            own.append(time.perf_counter() - started)
    return times
