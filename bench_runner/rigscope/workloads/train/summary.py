"""Adds up the runs of `rigscope train` into the summary that `--output` holds."""

import itertools
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from rigscope.results.facts import figure_of
from rigscope.workloads.train.launcher import rank_info
from rigscope.workloads.train.projection import DAY, HOUR, JOULES_PER_KWH, WEEK, pace, verdict
from rigscope.workloads.train.settings import TrainSettings
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import MEBIBYTE, format_quantity


def summarise_training(
    planned: Sequence[TrainSettings], records: Sequence[Record]
) -> dict[str, Any]:
    """`records` are in the order of `planned`. There are fewer after an interruption."""
    common, models = planned[0], [settings.model for settings in planned]
    config = msgspec.structs.asdict(common) | {"models": models, "ranks": rank_info().ranks}
    good, estimates, failed = [], [], []
    for settings, record in itertools.zip_longest(planned, records):
        if record is None:
            failed.append({"model": settings.model, "error": "not run"})
        elif record.status != "ok":
            failed.append({"model": settings.model, "error": record.error or record.status})
        else:
            good.append(record)
            benchmark, estimate = _benchmark(settings, record), _estimate(settings, record)
            estimates.append(
                {"model": settings.model, "benchmark": benchmark, "estimate": estimate}
            )
    seconds = _total(good, "projected_training_seconds")
    weeks, judged = _per(seconds, WEEK), None
    if weeks is not None:
        judged = verdict(weeks, common.feasible_weeks, common.caution_weeks)
    return {
        "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
        "gpu_info": _gpu_info(records),
        "config": config,
        "benchmarks": [entry["benchmark"] for entry in estimates],
        "estimates": estimates,
        "failed": failed,
        "total_hours": _per(seconds, HOUR),
        "total_days": _per(seconds, DAY),
        "total_weeks": weeks,
        "total_low_hours": _per(_total(good, "projected_training_seconds", "ci_low"), HOUR),
        "total_high_hours": _per(_total(good, "projected_training_seconds", "ci_high"), HOUR),
        "total_energy_kwh": _per(_total(good, "projected_energy_joules"), JOULES_PER_KWH),
        "total_cost": _total(good, "projected_cost"),
        # With a model missing, the total can prove the job too long, but never short enough.
        "pace": None if failed or weeks is None else pace(weeks, common.projected_weeks),
        "verdict": None if failed and judged != "rent" else judged,
    }


def _per(value: float | None, unit: float) -> float | None:
    return None if value is None else value / unit


def _total(records: Sequence[Record], metric: str, stat: str = "value") -> float | None:
    parts = [figure_of(record, metric, stat) for record in records]
    return sum(filter(None, parts)) if parts and None not in parts else None


def _benchmark(settings: TrainSettings, record: Record) -> dict[str, Any]:
    params, epoch = record.params or {}, record.metrics["epoch_seconds"]
    return {
        "model": settings.model,
        "run_id": record.run_id,
        "epochs_tested": epoch.n,
        "batch_size": settings.batch_size,
        "sequence_length": settings.sequence_length,
        "steps_per_epoch": settings.epoch_steps,
        "samples_per_epoch": params["samples_per_epoch"],
        "avg_epoch_time_seconds": epoch.value,
        "min_epoch_time_seconds": epoch.min or epoch.value,
        "max_epoch_time_seconds": epoch.max or epoch.value,
        "total_time_seconds": epoch.value * (epoch.n or 1),
        "avg_gpu_utilization_percent": _per(figure_of(record, "gpu_utilization_ratio"), 0.01),
        "avg_vram_mb": _per(figure_of(record, "mean_vram_bytes"), MEBIBYTE),
        "peak_vram_mb": _per(figure_of(record, "peak_vram_bytes"), MEBIBYTE),
        "epoch_times": params["epoch_times"],
    }


def _estimate(settings: TrainSettings, record: Record) -> dict[str, Any]:
    projected = record.metrics["projected_training_seconds"]
    units = {"seconds": 1, "minutes": 60, "hours": HOUR, "days": DAY}
    return {
        "target_epochs": settings.projected_epochs,
        **{f"estimated_{name}": projected.value / size for name, size in units.items()},
        "formatted": format_quantity(projected.value, "seconds"),
        "low_seconds": projected.ci_low,
        "high_seconds": projected.ci_high,
        "energy_kwh": _per(figure_of(record, "projected_energy_joules"), JOULES_PER_KWH),
        "cost": figure_of(record, "projected_cost"),
    }


def _gpu_info(records: Sequence[Record]) -> dict[str, Any]:
    """Describes the device that trained. For a CPU, every value except `device` is null."""
    params = next((record.params for record in records if record.params), {})
    gpus: list[Any] = next(
        (r.inventory["gpus"] for r in records if r.inventory and "gpu" in params), []
    )
    return {
        "device": params.get("device"),
        "name": params.get("gpu"),
        "memory_total_mb": _per(params.get("gpu_memory_bytes"), MEBIBYTE),
        "driver_version": gpus[0]["driver"] if gpus else None,
        "cuda_version": params.get("cuda"),
    }
