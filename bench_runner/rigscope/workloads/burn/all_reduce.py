"""All-reduce between the workers, with NCCL on GPUs and Gloo on CPUs. This needs torch."""

import statistics
import time
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from rigscope.workloads.burn.device import count_different
from rigscope.workloads.burn.messages import AllReduce, Connect, Measured
from rigscope.workloads.train.devices import synchronise

_BUFFER_BYTES = {"cuda": 256 << 20, "cpu": 4 << 20}
_ROUNDS = {"cuda": 20, "cpu": 5}
_WARMUP_ROUNDS = 2
_TIMEOUT = timedelta(seconds=120)


def connect(order: Connect, device: torch.device) -> None:
    stores: Any = dist  # PyTorch documents its stores, but its type hints do not export them
    if isinstance(order.store, str):
        store = stores.FileStore(order.store, order.size)
    else:
        store = stores.TCPStore(*order.store, is_master=False, timeout=_TIMEOUT)
    dist.init_process_group(
        "nccl" if device.type == "cuda" else "gloo",
        store=stores.PrefixStore(order.prefix, store),
        rank=order.rank,
        world_size=order.size,
        timeout=_TIMEOUT,
    )


def all_reduce(order: AllReduce, device: torch.device) -> Measured:
    """The bus bandwidth as nccl-tests defines it, which is comparable to a link's rate."""
    own = None
    for ranks in order.groups:
        group = dist.new_group(ranks, timeout=_TIMEOUT)  # every worker must create every group
        if dist.get_rank() in ranks:
            own = group
    return Measured() if own is None else _measure(own, device)


def _measure(group: dist.ProcessGroup, device: torch.device) -> Measured:
    size = dist.get_world_size(group)
    # Whole numbers that differ by place, and whose sum is exact in any order.
    values = (torch.arange(_BUFFER_BYTES[device.type] // 4, device=device) % 251 + 1).float()
    expected, buffer, signal = values * size, torch.empty_like(values), values[:1].clone()
    seconds, wrong = [], 0
    for _ in range(_WARMUP_ROUNDS + _ROUNDS[device.type]):
        buffer.copy_(values)
        dist.all_reduce(signal.zero_(), group=group)  # so that all the workers start together
        synchronise(device)
        started = time.perf_counter()
        dist.all_reduce(buffer, group=group)
        synchronise(device)
        seconds.append(time.perf_counter() - started)
        wrong += count_different(buffer, expected)
    sent_bytes = buffer.nbytes * 2 * (size - 1) / size
    return Measured(sent_bytes / statistics.median(seconds[_WARMUP_ROUNDS:]), wrong)
