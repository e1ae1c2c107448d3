"""Extra steps after the measurement, which show what the time of a step depends on."""

import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rigscope.workloads.train.settings import TrainSettings
from rigscope.workloads.train.trainer import Trainer

_BUDGET_SECONDS, _LEAST_ROUNDS, _MOST_ROUNDS = 1.0, 3, 30
_BATCH_FACTOR = 4


class Probed(NamedTuple):
    alone_seconds: float
    fixed_share: float
    moved_bytes: int


class ByteCounter(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """Adds up the inputs and outputs of every operation. A view moves nothing."""

    total = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **kwargs or {})
        if not (func.is_view or func is torch.ops.aten._unsafe_view.default):  # noqa: SLF001
            tensors = (x for x in tree_leaves((args, output)) if isinstance(x, torch.Tensor))
            # A tensor that is broadcast is larger than its storage.
            self.total += sum(min(x.nbytes, x.untyped_storage().nbytes()) for x in tensors)
        return output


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
        batches = trainer.task.collect()  # not counted: picking from a buffer reads little of it
        with ByteCounter() as counter:  # type: ignore[no-untyped-call]
            trainer.learn(batches)
    except (RuntimeError, MemoryError):
        return None
    ratio = statistics.median(b / a for a, b in zip(own_times, other_times, strict=True))
    growing_share = (ratio - 1) / (other_batch / batch - 1)
    return Probed(statistics.median(own_times), min(max(1 - growing_share, 0), 1), counter.total)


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
