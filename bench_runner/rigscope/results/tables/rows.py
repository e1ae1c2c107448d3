"""A run as a table row. The column `record` has the whole record except its telemetry."""

from typing import Any

import msgspec

from rigscope.results.facts import figure_of, host_id_of, parameter_label
from rigscope.results.views import Inventory, Params, inventory_of, params_of
from rigscope_exporter.records.limit import limit_of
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
    params = params_of(record)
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
        "verified": not params.unverified,
        "findings": ",".join(sorted({finding.code for finding in record.findings or ()})) or None,
        "limit": limit.resource if (limit := limit_of(record)) else None,
        **_ollama_columns(record, params),
        **_hardware_columns(inventory_of(record)),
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


def _in_units(value: float | None, unit: float) -> float | None:
    return None if value is None else value / unit


def _ollama_columns(record: Record, params: Params) -> dict[str, Any]:
    """They are empty for other kinds of run."""
    count, size = params.parameter_count, params.model_size
    columns = {
        "model_id": record.subject,
        "model_size": parameter_label(count) if count else str(size or "") or None,
        "model_bytes": params.size_bytes,
        "model_quantization": params.quantization,
    }
    for column, metric, unit in OLLAMA_FIGURES:
        columns[column] = _in_units(figure_of(record, metric), unit)
    return columns if record.kind == "ollama" else dict.fromkeys(columns)


def _hardware_columns(inventory: Inventory) -> dict[str, Any]:
    models = dict.fromkeys(gpu.model for gpu in inventory.gpus if gpu.model)
    vram_bytes = sum(gpu.memory_bytes or 0 for gpu in inventory.gpus)
    return {
        "hw_cpu_model": inventory.cpu.brand,
        "hw_cpu_cores": inventory.cpu.physical_cores,
        "hw_cpu_freq_max": _in_units(inventory.cpu.max_clock_hertz, 1e9),
        "hw_total_ram_gb": _in_units(inventory.memory_bytes, GIBIBYTE),
        "hw_gpu_model": ", ".join(models) or None,
        "hw_gpu_count": inventory.gpu_count or None,
        "hw_gpu_vram_gb": _in_units(vram_bytes or None, GIBIBYTE),
        "hw_platform": inventory.platform,
        "hw_architecture": inventory.architecture,
    }
