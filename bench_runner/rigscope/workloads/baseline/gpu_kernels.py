"""A GPU's memory bandwidth and matrix throughput. This needs torch."""

import functools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from rigscope.run.results import Results
from rigscope.system.errors import RunFailedError
from rigscope.workloads.baseline.kernel import (
    BANDWIDTH,
    PRECISIONS,
    Kernel,
    Kernels,
    Task,
    matmul_metric,
)
from rigscope.workloads.train import devices
from rigscope.workloads.train.devices import synchronise

BUFFER_BYTES = 1 << 30  # many times the largest GPU's cache
_LEAST_BATCH_SECONDS = 0.01


@contextmanager
def kernels(task: Task, results: Results) -> Iterator[Kernels]:
    device, size = torch.device(task.device), task.matrix_size
    try:
        results.params |= devices.describe(device) | {
            "buffer_bytes": BUFFER_BYTES,
            "dtype": "float16",
        }
        # This process still has contexts on the GPUs measured earlier, so name the current one.
        results.gpus.named = tuple(filter(None, [devices.telemetry_name(device)]))
        yield {BANDWIDTH: lambda: reading_kernel(device)} | {
            matmul_metric(name, task.device): functools.partial(
                precision_kernel, task.device, size, name
            )
            for name in _supported_precisions(device)
            if name == "float16" or name in (task.precisions or PRECISIONS)
        }
    except RuntimeError as error:
        message = f"{str(error).strip().partition('. ')[0][:300]}."
        if devices.is_out_of_memory(error):
            message += " Free some GPU memory, or lower --matrix-size."
        raise RunFailedError(message) from None
    finally:
        devices.release_memory(device)


def _supported_precisions(device: torch.device) -> tuple[str, ...]:
    """NVIDIA's GPUs have bfloat16 and TF32 since Ampere. Older ones only emulate them."""
    if device.type != "cuda":
        return ("float16", "float32")
    if torch.version.hip:
        return ("float16", "bfloat16", "float32")
    return (
        PRECISIONS if torch.cuda.get_device_capability(device) >= (8, 0) else ("float16", "float32")
    )


def precision_kernel(device_name: str, size: int, precision: str) -> Kernel:
    """TF32 is a mode in which float32 matrices are multiplied."""
    is_tf32 = precision == "tf32"
    dtype = torch.float32 if is_tf32 else getattr(torch, precision)
    device = torch.device(device_name)
    multiply = matmul_kernel(device, _quick_size(device, size, dtype), dtype)

    def kernel(seconds: float) -> tuple[float, float]:
        before = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("high" if is_tf32 else "highest")
        try:
            return multiply(seconds)
        finally:
            torch.set_float32_matmul_precision(before)

    return kernel


def _quick_size(device: torch.device, wanted: int, dtype: torch.dtype) -> int:
    """A CPU that has to emulate a precision would need minutes for one large product."""
    size = min(wanted, 64) if device.type == "cpu" else wanted
    while size < wanted:
        multiply = matmul_kernel(device, size, dtype)
        if min(multiply(1e-9)[1] for _ in range(3)) > _LEAST_BATCH_SECONDS:
            break
        size = min(2 * size, wanted)
    return size


def reading_kernel(device: torch.device, buffer_bytes: int = BUFFER_BYTES) -> Kernel:
    buffer = torch.ones(buffer_bytes // 4, device=device)
    return _kernel(device, buffer.sum, buffer_bytes)


def matmul_kernel(device: torch.device, size: int, dtype: torch.dtype = torch.float16) -> Kernel:
    """Uses random values: with zeros, a GPU draws less power and runs faster than in real work."""
    left, right = torch.randn(2, size, size, dtype=dtype, device=device)
    product = torch.empty_like(left)
    return _kernel(device, lambda: torch.matmul(left, right, out=product), 2 * size**3)


def _kernel(device: torch.device, call: Callable[[], object], work: float) -> Kernel:
    def kernel(seconds: float) -> tuple[float, float]:
        synchronise(device)
        calls, batch = 0, 1
        start = end = time.perf_counter()
        while end - start < seconds:
            for _ in range(batch):
                call()
            synchronise(device)  # once per batch, because the device is idle during this call
            calls, last, end = calls + batch, end, time.perf_counter()
            if end - last < _LEAST_BATCH_SECONDS:
                batch *= 2
        return calls * work, end - start

    return kernel
