"""A GPU's memory bandwidth and matrix throughput. This needs torch."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from rigscope.run.results import Results
from rigscope.system.errors import RunFailedError
from rigscope.workloads.baseline.measure import Kernel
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
        # This process keeps its contexts on the GPUs before, so they would all seem to be in use.
        results.gpus.named = tuple(filter(None, [devices.telemetry_name(device)]))
        yield [lambda: reading_kernel(device), lambda: matmul_kernel(device, size)]
    except RuntimeError as error:
        cure = " Free some, or lower --matrix-size." * devices.is_out_of_memory(error)
        raise RunFailedError(f"{str(error).strip().partition('. ')[0][:300]}.{cure}") from None
    finally:
        devices.release_memory(device)


def reading_kernel(device: torch.device, buffer_bytes: int = BUFFER_BYTES) -> Kernel:
    buffer = torch.ones(buffer_bytes // 4, device=device)
    return _kernel(device, buffer.sum, buffer_bytes)


def matmul_kernel(device: torch.device, size: int, dtype: torch.dtype = torch.float16) -> Kernel:
    """Random values: on zeros a GPU draws less power, and so clocks higher than in real work."""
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
            synchronise(device)  # seldom, since the device idles meanwhile
            calls, last, end = calls + batch, end, time.perf_counter()
            batch *= 2 if end - last < _LEAST_BATCH_SECONDS else 1
        return calls * work, end - start

    return kernel
