"""The device that torch computes on."""

import re
import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
import torch

from rigscope.telemetry.machine import available_memory_bytes
from rigscope.telemetry.torch_gpus import gpu_name
from rigscope.workloads.train.launcher import own_place
from rigscope_exporter.common.errors import UsageError

_SPARED_SHARE = 0.1


def accelerators() -> list[str]:
    if torch.cuda.is_available():
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["mps"] if torch.backends.mps.is_available() else []


def choose_device(wish: str) -> str:
    wish, found = wish.strip().lower(), accelerators()
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", wish):
        raise UsageError(f"--device takes auto, cpu, mps, cuda or cuda:N, not {wish[:40]!r}.")
    if wish == "auto":
        wish = found[0].partition(":")[0] if found else "cpu"
    if wish == "cuda":
        wish = f"cuda:{own_place().local_rank}"
    if wish not in {"cpu", *found}:
        raise UsageError(
            f"torch {torch.__version__} has no {wish}, only {', '.join(['cpu', *found])}. "
            "Check the driver and that torch was built for it, or use --device cpu."
        )
    return wish


def synchronise(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def describe(device: torch.device) -> dict[str, object]:
    facts: dict[str, object] = {"device": str(device), "torch": str(torch.__version__)}
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        facts |= {"gpu": gpu.name, "gpu_memory_bytes": gpu.total_memory, "cuda": torch.version.cuda}
    return facts


def telemetry_name(device: torch.device) -> str | None:
    return gpu_name(device.index) if device.type == "cuda" else None


def held_bytes(device: torch.device) -> int | None:
    """By torch's allocator, which does not count the driver's context."""
    if device.type == "cuda":
        return torch.cuda.memory_reserved(device)
    return torch.mps.driver_allocated_memory() if device.type == "mps" else None


def release_memory(device: torch.device) -> None:
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    signs = (
        "out of memory",
        "allocate memory",
        "bad_alloc",
        "alloc_failed",
        "overflow",
        "is too big",
    )
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)


@contextmanager
def memory_bounded(device: torch.device) -> Iterator[None]:
    """Linux grants any allocation and later kills the process. A limit makes that an error."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if device.type == "cpu" and sys.platform == "linux":
        room_bytes = (1 - _SPARED_SHARE) * available_memory_bytes() / own_place().local_ranks
        limit = psutil.Process().memory_info().data + int(room_bytes)
        if before[0] == resource.RLIM_INFINITY or limit < before[0]:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_DATA, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
