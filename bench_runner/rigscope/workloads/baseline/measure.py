"""A device's memory bandwidth and matrix throughput: the two limits on any model that it runs."""

import os

from rigscope.results.views import Gpu, Inventory, read_view
from rigscope.run.context import RunContext
from rigscope.run.results import Results
from rigscope.workloads.baseline.ceiling import nominal_ceiling
from rigscope.workloads.baseline.child_kernels import child_kernels
from rigscope.workloads.baseline.kernel import (
    BANDWIDTH,
    CPU,
    CPU_MATRIX,
    MATMUL,
    Kernels,
    Task,
    default_threads,
)
from rigscope.workloads.baseline.kernels import local_kernels
from rigscope.workloads.baseline.settings import BaselineSettings

NOMINAL_SHARES = {BANDWIDTH: "nominal_bandwidth_ratio", MATMUL: "nominal_matmul_ratio"}


def measure(settings: BaselineSettings, context: RunContext) -> Results:
    with context.measuring() as results:
        context.telemetry.follow([os.getpid()])
        size = settings.matrix_size or CPU_MATRIX
        task = Task(settings.device or CPU, size, settings.threads, settings.precision)
        open_kernels = local_kernels if task.threads in {None, default_threads()} else child_kernels
        with open_kernels(task, results) as kernels:
            _take_samples(kernels, settings, context, results)
        if task.device != CPU:
            results.summarise_repeats()
            add_nominal_shares(results, read_view(context.telemetry.inventory, Inventory))
    return results


def add_nominal_shares(results: Results, inventory: Inventory) -> None:
    """How much of the maker's figures the GPU reached."""
    name = results.params.get("gpu")
    listed = (gpu for gpu in inventory.gpus if gpu.model == name or gpu.vendor == "apple")
    nominal = nominal_ceiling(next(listed, Gpu(model=name)))
    if nominal is None:
        return
    for metric, peak in ((BANDWIDTH, nominal.bytes_per_second), (MATMUL, nominal.flops("float16"))):
        if peak and (value := results.value(metric)):
            if value <= peak:
                results.add({NOMINAL_SHARES[metric]: value / peak}, "nominal")
            else:
                reason = (
                    "The GPU was faster than its nominal peak. It may run above its base clock."
                )
                results.withhold(NOMINAL_SHARES[metric], reason)


def _take_samples(
    kernels: Kernels, settings: BaselineSettings, context: RunContext, results: Results
) -> None:
    rounds = settings.repeats + 1
    steps = len(kernels) * rounds
    for index, (metric, prepare) in enumerate(kernels.items()):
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
