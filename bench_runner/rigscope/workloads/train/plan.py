"""Decides which reference models are trained, and on which device."""

from collections.abc import Sequence

import msgspec

from rigscope.run.context import PlanContext
from rigscope.run.workload import Job
from rigscope.workloads.baseline.ceiling import take_ceiling
from rigscope.workloads.pytorch import require_torch
from rigscope.workloads.train.launcher import rank_info
from rigscope.workloads.train.output import check_writable
from rigscope.workloads.train.settings import MODELS, TrainSettings
from rigscope_exporter.common.errors import UsageError


def check(settings: TrainSettings) -> None:
    if settings.feasible_weeks > settings.caution_weeks:
        raise UsageError("--feasible-weeks is above --caution-weeks. Raise --caution-weeks too.")
    if settings.find_batch_size and settings.epochs < 2:
        raise UsageError("--find-batch-size compares repeated trials. Give --epochs 2 or more.")
    if settings.find_batch_size and rank_info().ranks > 1:
        raise UsageError(
            "--find-batch-size works on one device. Run it without torchrun, and then give each "
            "rank the batch size that it finds."
        )


def plan(asked: Sequence[TrainSettings], context: PlanContext) -> list[Job[TrainSettings]]:
    """One job for each model. The structs in `asked` differ only in their models."""
    common = asked[0]
    check(common)
    if rank_info().rank == 0:
        check_writable(common.output_path)
    device = _prepare_device(common, context)
    variant = f"{device.partition(':')[0]}-{common.precision}"
    if common.compile:
        variant += "-compiled"
    names = dict.fromkeys(name for settings in asked for name in settings.models or MODELS)
    return [
        Job(name, msgspec.structs.replace(common, models=(name,), device=device), variant=variant)
        for name in names
    ]


def _prepare_device(settings: TrainSettings, context: PlanContext) -> str:
    """Chooses the device, and connects to the other ranks if there are any."""
    require_torch()
    from rigscope.workloads.train import devices, ranks  # noqa: PLC0415 - they import torch

    device = devices.choose_device(settings.device)
    if settings.precision == "tf32" and not device.startswith("cuda"):
        raise UsageError(f"tf32 needs a CUDA device, and this run uses {device}. Use fp32 or bf16.")
    if device == "cpu" and settings.device == "auto":
        context.note("torch sees no GPU, so the models train on the CPU.")
    if ranks.join_ranks(device).rank == 0:  # the other ranks wait for it, with idle devices
        name, threads = devices.ceiling_key(device)
        take_ceiling(
            context.options, context.note, device, name, threads, precision=settings.precision
        )
    return device
