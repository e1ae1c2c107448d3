"""The CPU's memory bandwidth and matrix throughput: the two limits on any model that it runs."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import psutil
from msgspec import Meta
from numpy.typing import NDArray

from bench_runner.settings import Settings, option
from bench_runner.workloads.base import Job, Measurement, RunFailedError, Workload
from exporter.probes.base import ProbeSettings
from exporter.probes.inventory.limits import read_limits
from exporter.probes.sysfs import read_text

_MIN_BUFFER_BYTES = 512 << 20
_CACHE_MULTIPLE = 4  # STREAM's rule for keeping the caches out of the figure

# A kernel works for at least the seconds given. It returns the work done and the seconds taken.
_Kernel = Callable[[float], tuple[float, float]]


class BaselineSettings(Settings, frozen=True, kw_only=True):
    matrix_size: Annotated[
        int,
        Meta(ge=64, le=16384),
        option("Side of the float32 matrices.", "N", case_key="matrix", sweep=True),
    ] = 2048
    repeats: Annotated[int, Meta(ge=1, le=1000), option("Measurements of each figure.", "N")] = 7
    seconds: Annotated[
        float, Meta(gt=0, le=3600), option("Time for both figures, warm-up included.", "S")
    ] = 4.0


def plan(asked: Sequence[BaselineSettings], _: object) -> list[Job[BaselineSettings]]:
    return [Job("cpu", settings) for settings in asked]


def measure(settings: BaselineSettings, run: Measurement) -> None:
    threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = threads or 1
    buffer_bytes = max(_MIN_BUFFER_BYTES, _CACHE_MULTIPLE * _last_level_cache_bytes())
    _check_memory(max(buffer_bytes, 3 * 4 * settings.matrix_size**2))
    run.uses_gpus = False
    run.telemetry.follow([os.getpid()])
    limits = {k: v for k, v in os.environ.items() if k.endswith("_NUM_THREADS")}
    run.params |= {"threads": threads, "buffer_bytes": buffer_bytes, "numpy": np.__version__}
    run.params |= limits
    # Bandwidth goes first: after a product, the BLAS threads spin for a while and take the cores.
    kernels: dict[str, Callable[[], _Kernel]] = {
        "memory_bandwidth_bytes_per_second": lambda: reading_kernel(buffer_bytes, threads),
        "matmul_flops_per_second": lambda: matmul_kernel(settings.matrix_size),
    }
    rounds = settings.repeats + 1
    steps = len(kernels) * rounds
    for place, (metric, prepare) in enumerate(kernels.items()):
        kernel = prepare()
        for repeat in range(rounds):
            run.progress(place * rounds + repeat, steps, metric.partition("_")[0])
            if repeat:
                run.telemetry.begin()
            work, seconds = kernel(settings.seconds / steps)
            run.keep_samples(
                [{"metric": metric, "warmup": not repeat, "work": work, "seconds": seconds}]
            )
            if repeat:
                run.observe({metric: work / seconds})
        del kernel  # frees its arrays before the next are made


def reading_kernel(buffer_bytes: int, threads: int) -> _Kernel:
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
        # max() is vectorised and frees the GIL, so memory is all that it waits for.
        spans = on_every_thread(lambda index: _repeat(shares[index].max, seconds))
        passes, starts, ends = zip(*spans, strict=True)
        return sum(passes) * shares[0].nbytes, max(ends) - min(starts)

    return kernel


def matmul_kernel(size: int) -> _Kernel:
    left, right = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    product = np.empty_like(left)

    def kernel(seconds: float) -> tuple[float, float]:
        products, start, end = _repeat(lambda: np.matmul(left, right, out=product), seconds)
        return products * 2 * size**3, end - start

    return kernel


def _repeat(call: Callable[[], object], seconds: float) -> tuple[int, float, float]:
    """Calls made, and when they started and ended."""
    calls = 0
    start = end = time.perf_counter()
    while end - start < seconds:
        call()
        calls, end = calls + 1, time.perf_counter()
    return calls, start, end


def _pin_thread(index: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        cpus = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cpus[index % len(cpus)]})


def _last_level_cache_bytes() -> int:
    """Summed over the chiplets and sockets; 0 where the system does not say."""
    sizes = {
        read_text(cache / "shared_cpu_list"): (read_text(cache / "size") or "").removesuffix("K")
        for cache in Path("/sys/devices/system/cpu").glob("cpu*/cache/index3")
    }
    return 1024 * sum(int(size) for size in sizes.values() if size.isdigit())


def _check_memory(needed_bytes: int) -> None:
    memory = psutil.virtual_memory()
    limit_bytes = read_limits(ProbeSettings(), None, memory.total).memory_bytes
    available_bytes = min(memory.available, limit_bytes or memory.available)
    if needed_bytes > available_bytes:
        raise RunFailedError(
            f"It needs {needed_bytes >> 20} MiB of memory and {available_bytes >> 20} MiB are "
            "free. Close other programs, or lower --matrix-size."
        )


BASELINE = Workload(
    kind="baseline",
    settings=BaselineSettings,
    plan=plan,
    measure=measure,
    headline=("memory_bandwidth_bytes_per_second", "matmul_flops_per_second"),
)
