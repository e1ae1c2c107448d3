"""A device's memory bandwidth and matrix throughput: the two limits on any model that it runs."""

import os
from collections.abc import Callable, Sequence

from rigscope.run.context import RunContext
from rigscope.run.results import Results
from rigscope.workloads.baseline import cpu_kernels
from rigscope.workloads.baseline.kernel import Kernel
from rigscope.workloads.baseline.settings import CPU_MATRIX, BaselineSettings
from rigscope.workloads.pytorch import require_torch

METRICS = ("memory_bandwidth_bytes_per_second", "matmul_flops_per_second")


def measure(settings: BaselineSettings, context: RunContext) -> Results:
    with context.measuring() as results:
        context.telemetry.follow([os.getpid()])
        size = settings.matrix_size or CPU_MATRIX
        if settings.device == "cpu":
            _take_samples(cpu_kernels.kernels(size, results), settings, context, results)
        else:
            require_torch()
            from rigscope.workloads.baseline import gpu_kernels  # noqa: PLC0415 - it imports torch

            with gpu_kernels.kernels(settings.device or "", size, results) as kernels:
                _take_samples(kernels, settings, context, results)
    return results


def _take_samples(
    kernels: Sequence[Callable[[], Kernel]],
    settings: BaselineSettings,
    context: RunContext,
    results: Results,
) -> None:
    rounds = settings.repeats + 1
    steps = len(kernels) * rounds
    for index, (metric, prepare) in enumerate(zip(METRICS, kernels, strict=True)):
        kernel = prepare()
        for repeat in range(rounds):
            context.progress(index * rounds + repeat, steps, metric.partition("_")[0])
            is_warmup = repeat == 0
            if not is_warmup:
                context.telemetry.begin()
            work, seconds = kernel(settings.seconds / steps)
            context.keep_samples(
                [{"metric": metric, "warmup": is_warmup, "work": work, "seconds": seconds}]
            )
            if not is_warmup:
                results.add_repeat({metric: work / seconds})
        del kernel  # frees its arrays before the next kernel allocates its own
