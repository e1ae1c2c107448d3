"""Decides which reference models are trained, and on which device."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from rigscope.run.context import PlanContext
from rigscope.run.workload import Job
from rigscope.system.files import has_content
from rigscope.workloads.pytorch import with_torch
from rigscope.workloads.train.launcher import own_place
from rigscope.workloads.train.settings import MODELS, TrainSettings
from rigscope_exporter.common.errors import UsageError, did_you_mean


def plan(asked: Sequence[TrainSettings], context: PlanContext) -> list[Job[TrainSettings]]:
    first, place = asked[0], own_place()
    names = list(dict.fromkeys(name for settings in asked for name in models_in(settings)))
    if first.feasible_weeks > first.caution_weeks:
        raise UsageError("--feasible-weeks is above --caution-weeks. Raise that too.")
    if place.rank == 0:
        _check_writable(Path(first.output).expanduser())
    device = with_torch("train.devices").choose_device(first.device)
    if first.precision == "tf32" and not device.startswith("cuda"):
        raise UsageError(f"tf32 is CUDA's, and this runs on {device}. Use fp32 or bf16.")
    if device == "cpu" and first.device == "auto" and place.rank == 0:
        context.note("torch sees no GPU, so this trains on the CPU.")
    with_torch("train.team").join_team(device)
    variant = "-".join([device.partition(":")[0], first.precision, *["compiled"] * first.compile])
    jobs = []
    for name in names:
        # The ranks share the built-in epoch, as they would share real data.
        steps = first.steps_per_epoch or math.ceil(MODELS[name].steps_per_epoch / place.ranks)
        target = first.target_epochs or MODELS[name].target_epochs
        settings = msgspec.structs.replace(
            first,
            models=name,
            device=device,
            steps_per_epoch=steps,
            target_epochs=target,
            asked=first,
        )
        jobs.append(Job(name, settings, variant=variant))
    return jobs


def models_in(settings: TrainSettings) -> list[str]:
    names = (settings.models or "").upper().replace("-", "").replace(",", " ").split()
    for name in set(names) - {"ALL", *MODELS}:
        hint = did_you_mean(name, MODELS) or f" Choose from {', '.join(MODELS)}."
        raise UsageError(f"There is no model {name[:40]}.{hint}")
    return list(MODELS) if "ALL" in names or not names else names


def _check_writable(path: Path) -> None:
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UsageError(f"Cannot write a file at {path}. Choose another --output.")
    if has_content(path) and not _is_summary(path):
        raise UsageError(
            f"{path} exists, and is not a summary that `rigscope train` wrote. "
            "Choose another --output."
        )


def _is_summary(path: Path) -> bool:
    try:
        summary = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
    except (OSError, ValueError):
        return False
    return {"gpu_info", "estimates", "total_high_hours"} <= summary.keys()
