"""The device that torch computes on."""

import resource
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
import torch

from rigscope.telemetry.machine import available_memory_bytes
from rigscope.telemetry.torch_gpus import gpu_name
from rigscope.workloads.train.launcher import rank_info
from rigscope_exporter.common.errors import UsageError

_RESERVED_MEMORY_SHARE = 0.1
_CUDA_ALLOCATION_FAILED = 2  # cudaErrorMemoryAllocation, and hipErrorOutOfMemory
# For these, torch raises a plain RuntimeError with no code, so the text is the only evidence.
_UNTYPED_FAILURES = (
    "DefaultCPUAllocator: ",
    "std::bad_alloc",
    "Storage size calculation overflowed",
    "MPS backend out of memory",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "CUDNN_STATUS_ALLOC_FAILED",
)


def accelerators() -> list[str]:
    if torch.cuda.is_available():
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["mps"] if torch.backends.mps.is_available() else []


def choose_device(name: str) -> str:
    """The exact device for a name that `parse_device` has accepted."""
    found = accelerators()
    if name == "auto":
        name = found[0].partition(":")[0] if found else "cpu"
    if name == "cuda":
        name = f"cuda:{rank_info().local_rank}"
    if name not in {"cpu", *found}:
        raise UsageError(
            f"torch {torch.__version__} has no {name}, only {', '.join(['cpu', *found])}. "
            "Check the driver and that torch was built for it, or use --device cpu."
        )
    return name


def synchronise(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def describe(device: torch.device) -> dict[str, object]:
    facts: dict[str, object] = {"device": str(device), "torch": str(torch.__version__)}
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        facts |= {"gpu": gpu.name, "gpu_memory_bytes": gpu.total_memory, "cuda": torch.version.cuda}
    return facts


def ceiling_key(device: str) -> tuple[str, int | None]:
    """The name under which the device's peaks are stored, and the threads if it is the CPU."""
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device), None
    return device, torch.get_num_threads() if device == "cpu" else None


def telemetry_name(device: torch.device) -> str | None:
    return gpu_name(device.index) if device.type == "cuda" else None


def allocator_bytes(device: torch.device) -> int | None:
    """The memory that torch's allocator holds. The driver's context is not included."""
    if device.type == "cuda":
        return torch.cuda.memory_reserved(device)
    return torch.mps.driver_allocated_memory() if device.type == "mps" else None


def release_memory(device: torch.device) -> None:
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    if isinstance(error, torch.AcceleratorError):
        return getattr(error, "error_code", None) == _CUDA_ALLOCATION_FAILED
    return isinstance(error, RuntimeError) and any(text in str(error) for text in _UNTYPED_FAILURES)


@contextmanager
def memory_limit(device: torch.device) -> Iterator[None]:
    """Makes too large an allocation raise an error. Otherwise Linux would kill the process."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if device.type == "cpu" and sys.platform == "linux":
        room_bytes = (
            (1 - _RESERVED_MEMORY_SHARE) * available_memory_bytes() / rank_info().local_ranks
        )
        limit = psutil.Process().memory_info().data + int(room_bytes)
        if before[0] == resource.RLIM_INFINITY or limit < before[0]:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_DATA, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
