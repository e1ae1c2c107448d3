"""Chooses the kernels for a task."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from rigscope.run.results import Results
from rigscope.workloads.baseline import cpu_kernels
from rigscope.workloads.baseline.kernel import CPU, Kernels, Task, default_threads, matmul_metric
from rigscope.workloads.pytorch import require_torch


@contextmanager
def local_kernels(task: Task, results: Results) -> Iterator[Kernels]:
    """They run in this process, where the number of BLAS threads cannot be changed."""
    size = task.matrix_size
    if task.device == CPU and set(task.precisions) <= {"float32"}:
        yield cpu_kernels.kernels(size, task.threads or default_threads(), results)
        return
    require_torch()
    from rigscope.workloads.baseline import gpu_kernels  # noqa: PLC0415 - it imports torch

    if task.device != CPU:
        with gpu_kernels.kernels(task, results) as kernels:
            yield kernels
        return
    # NumPy has no fast 16-bit products, so torch measures those.
    yield cpu_kernels.kernels(size, task.threads or default_threads(), results) | {
        matmul_metric(name, CPU): functools.partial(gpu_kernels.precision_kernel, CPU, size, name)
        for name in task.precisions
        if name in {"float16", "bfloat16"}
    }
