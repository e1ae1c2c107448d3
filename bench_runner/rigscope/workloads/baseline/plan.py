"""Decides which devices a baseline measures."""

import platform
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from rigscope.results.push import count_stored_runs
from rigscope.run.context import PlanContext
from rigscope.run.workload import Job
from rigscope.servers import environment
from rigscope.workloads.baseline.kernel import CPU_MATRIX, GPU_MATRIX, default_threads, usable_cpus
from rigscope.workloads.baseline.settings import BaselineSettings
from rigscope.workloads.pytorch import require_torch
from rigscope_exporter.common.errors import UsageError

_GPU_DEVICE_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def plan(asked: Sequence[BaselineSettings], context: PlanContext) -> list[Job[BaselineSettings]]:
    if asked[0].if_store_empty and not _is_store_empty(context):
        return []
    jobs = []
    for settings in asked:
        for device in _devices(settings, context):
            size = settings.matrix_size or (CPU_MATRIX if device == "cpu" else GPU_MATRIX)
            threads = _threads(settings) if device == "cpu" else None
            complete = msgspec.structs.replace(
                settings, device=device, matrix_size=size, threads=threads
            )
            jobs.append(Job(device, complete))
    return list(dict.fromkeys(jobs))


def _threads(settings: BaselineSettings) -> int:
    if "tf32" in settings.precision and settings.device == "cpu":
        raise UsageError("A CPU has no tf32. Choose another --precision or --device.")
    threads = settings.threads or default_threads()
    if threads > usable_cpus():
        raise UsageError(f"--threads is {threads}, but only {usable_cpus()} CPUs can be used.")
    return threads


def _is_store_empty(context: PlanContext) -> bool:
    stored = count_stored_runs(environment.push_url(context.options.push), environment.token())
    if stored != 0:
        why = "has results already" if stored else "needs RIGSCOPE_TOKEN"
        context.note(f"The exporter {why}, so nothing was measured.")
    return stored == 0


def _devices(settings: BaselineSettings, context: PlanContext) -> list[str]:
    name = settings.device
    if name == "cpu" or (context.options.name and not name):  # --name can name only one device
        return ["cpu"]
    if name and settings.threads and name != "auto":
        raise UsageError(f"--threads applies only to the CPU, and --device is {name}.")
    if settings.threads and not name:
        return ["cpu"]
    if name:
        require_torch()
        from rigscope.workloads.train.devices import choose_device  # noqa: PLC0415 - needs torch

        return [choose_device(name)]
    return ["cpu", *_gpus(context.note)]


def may_have_gpu() -> bool:
    is_apple = sys.platform == "darwin" and platform.machine() == "arm64"
    return is_apple or any(Path(name).exists() for name in _GPU_DEVICE_FILES)


def _gpus(note: Callable[[str], None]) -> list[str]:
    """Importing torch takes seconds, so it is skipped on a machine that cannot have a GPU."""
    if not may_have_gpu():
        return []
    try:
        require_torch()
    except UsageError as error:
        note(f"The GPUs are not measured. {error}")
        return []
    from rigscope.workloads.train.devices import accelerators  # noqa: PLC0415 - needs torch

    return accelerators()
