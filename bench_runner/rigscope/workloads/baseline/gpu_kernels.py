"""A GPU's memory bandwidth and matrix throughput. This needs torch."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from rigscope.run.results import Results
from rigscope.system.errors import RunFailedError
from rigscope.workloads.baseline.kernel import Kernel
from rigscope.workloads.train import devices
from rigscope.workloads.train.devices import synchronise

BUFFER_BYTES = 1 << 30  # many times the largest GPU's cache
_LEAST_BATCH_SECONDS = 0.01


@contextmanager
def kernels(name: str, size: int, results: Results) -> Iterator[list[Callable[[], Kernel]]]:
    device = torch.device(name)
    try:
        results.params |= devices.describe(device) | {
            "buffer_bytes": BUFFER_BYTES,
            "dtype": "float16",
        }
        # This process still has contexts on the GPUs measured earlier, so name the current one.
        results.gpus.named = tuple(filter(None, [devices.telemetry_name(device)]))
        yield [lambda: reading_kernel(device), lambda: matmul_kernel(device, size)]
    except RuntimeError as error:
        message = f"{str(error).strip().partition('. ')[0][:300]}."
        if devices.is_out_of_memory(error):
            message += " Free some GPU memory, or lower --matrix-size."
        raise RunFailedError(message) from None
    finally:
        devices.release_memory(device)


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
