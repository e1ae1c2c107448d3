"""Decides which devices this process tests."""

from collections.abc import Sequence

import msgspec

from rigscope.run.context import PlanContext
from rigscope.run.workload import Job
from rigscope.telemetry.machine import inventory_now
from rigscope.workloads.burn.settings import CPU_MATRIX, GPU_MATRIX, BurnSettings
from rigscope.workloads.pytorch import require_torch
from rigscope.workloads.train.launcher import rank_info
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.units import counted


def plan(asked: Sequence[BurnSettings], context: PlanContext) -> list[Job[BurnSettings]]:
    require_torch()
    from rigscope.workloads.train.ranks import join_ranks  # noqa: PLC0415 - it imports torch

    settings = asked[0]
    gpus = _gpus(settings.device, context)
    size = settings.matrix_size or (GPU_MATRIX if gpus else CPU_MATRIX)
    devices = _share_of_this_rank(gpus) if gpus else ["cpu"]
    join_ranks("cpu")  # the ranks only exchange results; their workers use the GPUs
    complete = msgspec.structs.replace(settings, devices=tuple(devices), matrix_size=size)
    subject = {"auto": "gpus", "cuda": "gpus"}.get(settings.device, settings.device)
    return [Job(subject if gpus else "cpu", complete)]


def _gpus(name: str, context: PlanContext) -> list[str]:
    from rigscope.workloads.train import devices  # noqa: PLC0415 - it imports torch

    if name == "cpu":
        return []
    if name.startswith("cuda:"):
        return [devices.choose_device(name)]
    if found := [gpu for gpu in devices.accelerators() if gpu.startswith("cuda")]:
        return found
    # A test of the CPU must not pass for a test of the GPUs.
    if name == "cuda" or inventory_now(context.options.probe_settings()).gpus:
        raise UsageError(
            "PyTorch sees no CUDA or ROCm GPU, so the GPUs cannot be tested. Check the driver, "
            "CUDA_VISIBLE_DEVICES and that PyTorch was built for them, or add --device cpu."
        )
    context.note("This machine has no GPU, so the burn-in tests the CPU.")
    return []


def _share_of_this_rank(gpus: list[str]) -> list[str]:
    """The ranks on a node share its GPUs, so every GPU is tested with any --nproc-per-node."""
    ranks = rank_info()
    if ranks.local_ranks > len(gpus):
        raise UsageError(
            f"{ranks.local_ranks} ranks cannot share {counted(len(gpus), 'GPU')}. "
            "Use --nproc-per-node 1, which tests every GPU of the node."
        )
    return gpus[ranks.local_rank :: ranks.local_ranks]
