"""A run as a row. The column `record` holds it whole, but for its telemetry."""

from typing import Any

import msgspec

from rigscope.results.facts import UNVERIFIED, dig, figure_of, gpus_of, host_id_of, positive
from rigscope.tools.recommend.models import parameter_label
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import GIBIBYTE, MEBIBYTE

# A column, the metric that it repeats, and the column's unit.
OLLAMA_FIGURES = (
    ("tokens_per_second", "output_tokens_per_second", 1),
    ("peak_ram_mb", "peak_ram_bytes", MEBIBYTE),
    ("peak_vram_mb", "peak_vram_bytes", MEBIBYTE),
    ("response_time", "e2e_latency_seconds", 1),
)
_STATS = ("n", "stdev", "p50", "p90", "p95", "p99", "ci_low", "ci_high")


def row_of(record: Record) -> dict[str, Any]:
    row = {
        **{
            name: getattr(record, name)
            for name in ("run_id", "kind", "subject", "case", "variant", "hostname")
        },
        "host_id": host_id_of(record),
        "group_id": record.group_id,
        "timestamp": record.started_at,
        "ended_at": record.ended_at,
        "status": record.status,
        "success": record.status == "ok",
        "error_message": record.error,
        "verified": not dig(record.params, UNVERIFIED),
        "findings": ",".join(sorted({finding.code for finding in record.findings or ()})) or None,
        **_model(record),
        **_hardware(record),
        **{f"tag_{key}": str(value) for key, value in (record.tags or {}).items()},
    }
    for metric, stat in record.metrics.items():
        name = (
            f"metric_{metric}"
            if metric in row or metric == "record" or metric.startswith("tag_")
            else metric
        )
        row[name] = stat.value
        row |= {f"{name}_{s}": value for s in _STATS if (value := getattr(stat, s)) is not None}
    return row | {
        "record": msgspec.json.encode(msgspec.structs.replace(record, telemetry=None)).decode()
    }


def _per(value: Any, unit: float) -> float | None:
    return value / unit if positive(value) else None


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _model(record: Record) -> dict[str, Any]:
    params = record.params if record.kind == "ollama" else None
    count = positive(dig(params, "parameter_count"))
    figures = {
        column: None
        if record.kind != "ollama" or (value := figure_of(record, metric)) is None
        else value / unit
        for column, metric, unit in OLLAMA_FIGURES
    }
    return {
        "model_id": record.subject if record.kind == "ollama" else None,
        "model_size": parameter_label(count) if count else _text(dig(params, "model_size")),
        "model_bytes": positive(dig(params, "size_bytes")),
        "model_quantization": _text(dig(params, "quantization")),
    } | figures


def _hardware(record: Record) -> dict[str, Any]:
    cpu, gpus = dig(record.inventory, "cpu"), gpus_of(record)
    models = dict.fromkeys(str(gpu["model"]) for gpu in gpus if gpu.get("model"))
    return {
        "hw_cpu_model": _text(dig(cpu, "brand")),
        "hw_cpu_cores": positive(dig(cpu, "physical_cores")),
        "hw_cpu_freq_max": _per(dig(cpu, "max_clock_hertz"), 1e9),
        "hw_total_ram_gb": _per(dig(record.inventory, "memory_bytes"), GIBIBYTE),
        "hw_gpu_model": ", ".join(models) or None,
        "hw_gpu_count": positive(dig(record.inventory, "gpu_count")),
        "hw_gpu_vram_gb": _per(
            sum(positive(gpu.get("memory_bytes")) or 0 for gpu in gpus), GIBIBYTE
        ),
        "hw_platform": _text(dig(record.inventory, "platform")),
        "hw_architecture": _text(dig(record.inventory, "architecture")),
    }
