"""The ranks of a job. With only one, nothing here communicates."""

import atexit
import functools
import time
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from bench_runner.workloads.training.devices import synchronise
from bench_runner.workloads.training.launcher import own_place
from exporter.errors import UsageError

_TIMEOUT = timedelta(minutes=10)  # enough for one rank to compile while the rest wait
_ALL_REDUCE_BYTES = {"cuda": 256 << 20, "cpu": 16 << 20}
_ALL_REDUCE_ROUNDS, _ALL_REDUCE_WARMUP = 5, 2

T = TypeVar("T")


class Team:
    def __init__(self, device: torch.device) -> None:
        self.rank, self.size = own_place()[:2]
        self._device = device
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if self.size > 1:
            if device.type == "mps":
                raise UsageError("Several ranks cannot share MPS. Add --device cpu.")
            try:
                dist.init_process_group(
                    "nccl" if device.type == "cuda" else "gloo", timeout=_TIMEOUT
                )
            except (ValueError, RuntimeError) as error:
                raise UsageError(
                    f"The ranks cannot meet: {error}. Start them with torchrun."
                ) from None
            # Apart from the gradients' group, which a rank that failed leaves out of step.
            self._talk = dist.new_group(backend="gloo", timeout=_TIMEOUT)
            atexit.register(dist.destroy_process_group)

    def gather(self, own: T) -> list[T]:
        """Everyone's value, by rank."""
        values: list[Any] = [own] * self.size
        if self.size > 1:
            dist.all_gather_object(values, own, self._talk)
        return values

    @functools.cached_property
    def bus_bytes_per_second(self) -> list[float]:
        """As nccl-tests defines it, so that it compares with a link's rate at any job size."""
        if self.size == 1:
            return []
        size_bytes = _ALL_REDUCE_BYTES[self._device.type]
        buffer, seconds = torch.zeros(size_bytes // 4, device=self._device), []
        for _ in range(_ALL_REDUCE_WARMUP + _ALL_REDUCE_ROUNDS):
            dist.barrier(self._talk)
            started = time.perf_counter()
            dist.all_reduce(buffer)
            synchronise(self._device)
            seconds.append(time.perf_counter() - started)
        slowest = list(map(max, zip(*self.gather(seconds), strict=True)))[_ALL_REDUCE_WARMUP:]
        return [size_bytes * 2 * (self.size - 1) / self.size / took for took in slowest]


@functools.cache
def join_team(device: str) -> Team:
    return Team(torch.device(device))
