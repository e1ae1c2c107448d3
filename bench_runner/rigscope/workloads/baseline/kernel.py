"""What the CPU and GPU measurements have in common."""

import os
from collections.abc import Callable
from typing import NamedTuple

# A kernel works for at least the given seconds. It returns the work done (bytes read, or
# floating-point operations) and the seconds that it really took.
Kernel = Callable[[float], tuple[float, float]]
Kernels = dict[str, Callable[[], Kernel]]  # by metric; each allocates its arrays when called

CPU = "cpu"
BANDWIDTH, MATMUL = "memory_bandwidth_bytes_per_second", "matmul_flops_per_second"
PRECISIONS = ("float16", "bfloat16", "tf32", "float32")
CPU_MATRIX, GPU_MATRIX = 2048, 8192
# A BLAS library reads these once, when it is loaded. The first one that is set wins.
THREAD_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OMP_NUM_THREADS",
)


class Task(NamedTuple):
    """What to measure."""

    device: str
    matrix_size: int
    threads: int | None = None  # only for the CPU
    precisions: tuple[str, ...] = ()  # besides the device's main precision


def main_precision(device: str) -> str:
    return "float32" if device == CPU else "float16"


def matmul_metric(precision: str, device: str) -> str:
    is_main = precision == main_precision(device)
    return MATMUL if is_main else f"matmul_{precision}_flops_per_second"


def usable_cpus() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return count or 1


def default_threads() -> int:
    """The number of threads that NumPy multiplies with in this process."""
    values = (os.environ.get(name, "") for name in THREAD_VARIABLES)
    limit = next((int(value) for value in values if value.isdecimal() and int(value)), None)
    return min(limit or usable_cpus(), usable_cpus())
