"""The runs of `rigscope train` as one plan: what `--output` holds."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from rigscope.results.facts import figure_of
from rigscope.workloads.train.projection import DAY, HOUR, JOULES_PER_KWH, WEEK, pace, verdict
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import MEBIBYTE, format_quantity


def summarise_training(records: Sequence[Record], config: dict[str, Any]) -> dict[str, Any]:
    """`config` has the settings, with all the `models` that were asked for."""
    good = [record for record in records if record.status == "ok"]
    estimates = [
        {"model": _model(r), "benchmark": _benchmark(r), "estimate": _estimate(r)} for r in good
    ]
    reasons = {_model(record): record.error or record.status for record in records}
    missing = [name for name in config["models"] if name not in map(_model, good)]
    seconds = _total(good, "projected_training_seconds")
    weeks, judged = _per(seconds, WEEK), None
    if weeks is not None:
        judged = verdict(weeks, config["feasible_weeks"], config["caution_weeks"])
    return {
        "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
        "gpu_info": _gpu_info(records),
        "config": config,
        "benchmarks": [entry["benchmark"] for entry in estimates],
        "estimates": estimates,
        "failed": [{"model": name, "error": reasons.get(name, "not run")} for name in missing],
        "total_hours": _per(seconds, HOUR),
        "total_days": _per(seconds, DAY),
        "total_weeks": weeks,
        "total_low_hours": _per(_total(good, "projected_training_seconds", "ci_low"), HOUR),
        "total_high_hours": _per(_total(good, "projected_training_seconds", "ci_high"), HOUR),
        "total_energy_kwh": _per(_total(good, "projected_energy_joules"), JOULES_PER_KWH),
        "total_cost": _total(good, "projected_cost"),
        # A part of the plan can show that it is too long, but never that it is short enough.
        "pace": None if missing or weeks is None else pace(weeks, config["projected_weeks"]),
        "verdict": None if missing and judged != "rent" else judged,
    }


def _model(record: Record) -> str:
    return str((record.params or {})["models"])


def _per(value: float | None, unit: float) -> float | None:
    return None if value is None else value / unit


def _total(records: Sequence[Record], metric: str, stat: str = "value") -> float | None:
    parts = [figure_of(record, metric, stat) for record in records]
    return sum(filter(None, parts)) if parts and None not in parts else None


def _benchmark(record: Record) -> dict[str, Any]:
    params, epoch = record.params or {}, record.metrics["epoch_seconds"]
    return {
        "model": _model(record),
        "run_id": record.run_id,
        "epochs_tested": epoch.n,
        **{
            name: params[name]
            for name in ("batch_size", "sequence_length", "steps_per_epoch", "samples_per_epoch")
        },
        "avg_epoch_time_seconds": epoch.value,
        "min_epoch_time_seconds": epoch.min or epoch.value,
        "max_epoch_time_seconds": epoch.max or epoch.value,
        "total_time_seconds": epoch.value * (epoch.n or 1),
        "avg_gpu_utilization_percent": _per(figure_of(record, "gpu_utilization_ratio"), 0.01),
        "avg_vram_mb": _per(figure_of(record, "mean_vram_bytes"), MEBIBYTE),
        "peak_vram_mb": _per(figure_of(record, "peak_vram_bytes"), MEBIBYTE),
        "epoch_times": params["epoch_times"],
    }


def _estimate(record: Record) -> dict[str, Any]:
    projected = record.metrics["projected_training_seconds"]
    units = {"seconds": 1, "minutes": 60, "hours": HOUR, "days": DAY}
    return {
        "target_epochs": (record.params or {})["target_epochs"],
        **{f"estimated_{name}": projected.value / size for name, size in units.items()},
        "formatted": format_quantity(projected.value, "seconds"),
        "low_seconds": projected.ci_low,
        "high_seconds": projected.ci_high,
        "energy_kwh": _per(figure_of(record, "projected_energy_joules"), JOULES_PER_KWH),
        "cost": figure_of(record, "projected_cost"),
    }


def _gpu_info(records: Sequence[Record]) -> dict[str, Any]:
    """Of the device that trained. On a CPU all but `device` is null."""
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
