"""Communication between the ranks of a job. With only one rank, nothing is sent."""

import atexit
import functools
import time
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from rigscope.workloads.train.devices import synchronise
from rigscope.workloads.train.launcher import rank_info
from rigscope_exporter.common.errors import UsageError

# How long a step waits for another rank, which may have failed or may still be compiling.
_STEP_SECONDS, _COMPILING_SECONDS = 120, 600
# A rank that failed must wait until the others time out, so that it can send them its error.
_GATHER_SECONDS = 2 * _COMPILING_SECONDS
_ALL_REDUCE_BYTES = {"cuda": 256 << 20, "cpu": 16 << 20}
_ALL_REDUCE_ROUNDS, _ALL_REDUCE_WARMUP_ROUNDS = 5, 2

T = TypeVar("T")


class RankGroup:
    def __init__(self, device: torch.device) -> None:
        self.rank, self.size = rank_info()[:2]
        self._device = device
        self.gradients: dist.ProcessGroup | None = None
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if self.size > 1:
            if device.type == "mps":
                raise UsageError("Several ranks cannot share MPS. Add --device cpu.")
            try:
                dist.init_process_group("gloo", timeout=timedelta(seconds=_GATHER_SECONDS))
            except (ValueError, RuntimeError) as error:
                raise UsageError(
                    f"The ranks cannot connect to each other: {error}. Start them with torchrun."
                ) from None
            atexit.register(dist.destroy_process_group)

    def renew_gradient_group(self, *, compiles: bool) -> None:
        """Each model gets a new process group, because a failed rank breaks the old one."""
        if self.size > 1:
            if self.gradients:
                dist.destroy_process_group(self.gradients)
            self.gradients = dist.new_group(
                backend="nccl" if self._device.type == "cuda" else "gloo",
                timeout=timedelta(seconds=_COMPILING_SECONDS if compiles else _STEP_SECONDS),
            )

    def gather(self, own: T) -> list[T]:
        """Every rank's value, in the order of the ranks."""
        values: list[Any] = [own] * self.size
        if self.size > 1:
            dist.all_gather_object(values, own)
        return values

    @functools.cached_property
    def bus_bytes_per_second(self) -> list[float]:
        """As nccl-tests defines it. For any number of ranks, it is comparable to a link's rate."""
        if self.size == 1:
            return []
        size_bytes = _ALL_REDUCE_BYTES[self._device.type]
        buffer, seconds = torch.zeros(size_bytes // 4, device=self._device), []
        for _ in range(_ALL_REDUCE_WARMUP_ROUNDS + _ALL_REDUCE_ROUNDS):
            dist.barrier()
            started = time.perf_counter()
            dist.all_reduce(buffer, group=self.gradients)
            synchronise(self._device)
            seconds.append(time.perf_counter() - started)
        slowest = list(map(max, zip(*self.gather(seconds), strict=True)))[
            _ALL_REDUCE_WARMUP_ROUNDS:
        ]
        return [size_bytes * 2 * (self.size - 1) / self.size / took for took in slowest]


@functools.cache
def join_ranks(device: str) -> RankGroup:
    return RankGroup(torch.device(device))
