"""A CPU's memory bandwidth and matrix throughput, measured with NumPy."""

import os
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rigscope.run.results import Results
from rigscope.system.errors import RunFailedError
from rigscope.telemetry.machine import available_memory_bytes
from rigscope.workloads.baseline.kernel import BANDWIDTH, MATMUL, Kernel, Kernels
from rigscope_exporter.probes.sysfs import read_text

_MIN_BUFFER_BYTES = 512 << 20
_CACHE_MULTIPLE = 4  # STREAM's rule for keeping the caches out of the figure


def kernels(size: int, threads: int, results: Results) -> Kernels:
    buffer_bytes = max(_MIN_BUFFER_BYTES, _CACHE_MULTIPLE * _last_level_cache_bytes())
    _check_memory(max(buffer_bytes, 3 * 4 * size**2))
    results.gpus.is_possible = False
    results.params |= {"threads": threads, "buffer_bytes": buffer_bytes, "numpy": np.__version__}
    # Bandwidth is measured first, because BLAS threads keep the cores busy after a multiplication.
    return {
        BANDWIDTH: lambda: reading_kernel(buffer_bytes, threads),
        MATMUL: lambda: matmul_kernel(size),
    }


def reading_kernel(buffer_bytes: int, threads: int) -> Kernel:
    """Each thread reads its share of a buffer over and over, as a model reads its weights."""

    def on_every_thread(work: Callable[[int], Any]) -> list[Any]:
        together = threading.Barrier(threads)

        def start(index: int) -> Any:
            _pin_thread(index)
            together.wait(timeout=60)
            return work(index)

        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(start, range(threads)))

    # Filled by the CPU that will read it, which puts it on that CPU's NUMA node.
    shares: list[NDArray[np.uint32]] = on_every_thread(
        lambda _: np.ones(buffer_bytes // threads // 4, np.uint32)
    )

    def kernel(seconds: float) -> tuple[float, float]:
        # max() is vectorised and releases the GIL, so only the memory limits its speed.
        spans = on_every_thread(lambda index: _repeat(shares[index].max, seconds))
        passes, starts, ends = zip(*spans, strict=True)
        return sum(passes) * shares[0].nbytes, max(ends) - min(starts)

    return kernel


def matmul_kernel(size: int) -> Kernel:
    left, right = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    product = np.empty_like(left)

    def kernel(seconds: float) -> tuple[float, float]:
        products, start, end = _repeat(lambda: np.matmul(left, right, out=product), seconds)
        return products * 2 * size**3, end - start

    return kernel


def _repeat(call: Callable[[], object], seconds: float) -> tuple[int, float, float]:
    """The number of calls, the start time and the end time."""
    calls = 0
    start = end = time.perf_counter()
    while end - start < seconds:
        call()
        calls, end = calls + 1, time.perf_counter()
    return calls, start, end


def _pin_thread(index: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        cpus = sorted(os.sched_getaffinity(0), key=lambda cpu: (_place_in_core(cpu), cpu))
        os.sched_setaffinity(0, {cpus[index % len(cpus)]})


def _place_in_core(cpu: int) -> int:
    """0 for a core's first CPU. A few threads must get a core each, as a scheduler gives them."""
    siblings = read_text(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") or ""
    first = re.match(r"\d+", siblings)
    return int(first is not None and int(first[0]) != cpu)


def _last_level_cache_bytes() -> int:
    """Summed over the chiplets and sockets; 0 where the system does not say."""
    sizes = {
        read_text(cache / "shared_cpu_list"): (read_text(cache / "size") or "").removesuffix("K")
        for cache in Path("/sys/devices/system/cpu").glob("cpu*/cache/index3")
    }
    return 1024 * sum(int(size) for size in sizes.values() if size.isdigit())


def _check_memory(needed_bytes: int) -> None:
    available_bytes = available_memory_bytes()
    if needed_bytes > available_bytes:
        raise RunFailedError(
            f"The baseline needs {needed_bytes >> 20} MiB of memory, and {available_bytes >> 20} "
            "MiB are free. Close other programs, or lower --matrix-size."
        )
