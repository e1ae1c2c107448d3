"""A device's memory bandwidth and matrix throughput: the two limits on any model that it runs."""

import os
import platform
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from rigscope.run.settings import Settings, option
from rigscope.run.workload import Job, Kernel, Measurement, RunFailedError, Workload
from rigscope.telemetry.machine import available_memory_bytes
from rigscope.workloads.pytorch import with_torch
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.probes.sysfs import read_text

_MIN_BUFFER_BYTES = 512 << 20
_CACHE_MULTIPLE = 4  # STREAM's rule for keeping the caches out of the figure
_CPU_MATRIX, _GPU_MATRIX = 2048, 8192
_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")
_METRICS = ("memory_bandwidth_bytes_per_second", "matmul_flops_per_second")


class BaselineSettings(Settings, frozen=True, kw_only=True):
    matrix_size: Annotated[
        Annotated[int, Meta(ge=64, le=16384)] | None,
        option(
            f"Side of the matrices. Default: {_CPU_MATRIX}, and {_GPU_MATRIX} on a GPU",
            "N",
            case_key="matrix",
            sweep=True,
        ),
    ] = None
    device: Annotated[
        str | None,
        option(
            "cpu, mps or cuda:N. Default: the CPU, and each GPU that torch sees", "NAME", sweep=True
        ),
    ] = None
    repeats: Annotated[int, Meta(ge=1, le=1000), option("Measurements of each figure.", "N")] = 7
    seconds: Annotated[
        float,
        Meta(gt=0, le=3600),
        option("Seconds for both figures, warm-up included.", "S", also="--duration"),
    ] = 4.0


def plan(
    asked: Sequence[BaselineSettings], note: Callable[[str], None]
) -> list[Job[BaselineSettings]]:
    jobs = []
    for settings in asked:
        wish = (settings.device or "").strip().lower()
        for device in [_device_named(wish)] if wish else ["cpu", *_gpus(note)]:
            size = settings.matrix_size or (_CPU_MATRIX if device == "cpu" else _GPU_MATRIX)
            complete = msgspec.structs.replace(settings, device=device, matrix_size=size)
            jobs.append(Job(device, complete))
    return jobs


def _device_named(wish: str) -> str:
    return wish if wish == "cpu" else str(with_torch("train.devices").choose_device(wish))


def _gpus(note: Callable[[str], None]) -> list[str]:
    """Torch takes seconds to load, so only where there may be a GPU."""
    is_apple = sys.platform == "darwin" and platform.machine() == "arm64"
    if not (is_apple or any(Path(name).exists() for name in _GPU_DEVICE_FILES)):
        return []
    try:
        return list(with_torch("train.devices").accelerators())
    except UsageError as error:
        note(f"The GPUs are not measured. {error}")
        return []


def measure(settings: BaselineSettings, run: Measurement) -> None:
    run.telemetry.follow([os.getpid()])
    size = settings.matrix_size or _CPU_MATRIX
    if settings.device == "cpu":
        _take_samples(_cpu_kernels(size, run), settings, run)
    else:
        with with_torch("baseline.gpu_kernels").kernels(settings.device, size, run) as kernels:
            _take_samples(kernels, settings, run)


def _cpu_kernels(size: int, run: Measurement) -> list[Callable[[], Kernel]]:
    threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = threads or 1
    buffer_bytes = max(_MIN_BUFFER_BYTES, _CACHE_MULTIPLE * _last_level_cache_bytes())
    _check_memory(max(buffer_bytes, 3 * 4 * size**2))
    run.uses_gpus = False
    limits = {k: v for k, v in os.environ.items() if k.endswith("_NUM_THREADS")}
    run.params |= {"threads": threads, "buffer_bytes": buffer_bytes, "numpy": np.__version__}
    run.params |= limits
    # Bandwidth goes first: after a product, the BLAS threads spin for a while and take the cores.
    return [lambda: reading_kernel(buffer_bytes, threads), lambda: matmul_kernel(size)]


def _take_samples(
    kernels: Sequence[Callable[[], Kernel]], settings: BaselineSettings, run: Measurement
) -> None:
    rounds = settings.repeats + 1
    steps = len(kernels) * rounds
    for place, (metric, prepare) in enumerate(zip(_METRICS, kernels, strict=True)):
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
        # max() is vectorised and frees the GIL, so memory is all that it waits for.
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
    available_bytes = available_memory_bytes()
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
)
