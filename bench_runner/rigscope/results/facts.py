"""Reads the loose parts of a record, which another program may have filled with anything."""

import math
from collections.abc import Iterator
from typing import Any

from rigscope.results.views import telemetry_of as telemetry_of  # noqa: PLC0414
from rigscope_exporter.records.record import Record

UNVERIFIED = "unverified"  # in `params`: it came as plain columns, with no record behind them
ALL_ON_GPU = 0.995  # a model's share on the GPU, from which the rest is rounding


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def positive(value: Any) -> float | None:
    return (
        value
        if isinstance(value, int | float) and not isinstance(value, bool) and value > 0
        else None
    )


def dicts_in(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def flatten(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(item, f"{path}.{key}".lstrip("."))
    else:
        yield path, value


def figure_of(record: Record, metric: str, stat: str = "value") -> float | None:
    return getattr(record.metrics.get(metric), stat, None)


def gpus_of(record: Record) -> list[dict[str, Any]]:
    return dicts_in(dig(record.inventory, "gpus"))


def host_id_of(record: Record) -> str:
    return str(dig(record.inventory, "host_id") or record.hostname)


def hardware_of(record: Record) -> tuple[object, ...]:
    """Equal for machines of one kind, whatever they are called. With no inventory, only itself."""
    cpu = dig(record.inventory, "cpu")
    memory_bytes = positive(dig(record.inventory, "memory_bytes"))
    if not cpu:
        return (record.hostname,)
    gpus = sorted(str(gpu.get("model")) for gpu in gpus_of(record))
    # Kernels reserve slightly different amounts.
    memory_step = memory_bytes and round(2 * math.log2(memory_bytes))
    sizes = (dig(cpu, "brand"), dig(cpu, "logical_cores"), dig(record.inventory, "limits", "cpus"))
    return (*map(str, sizes), memory_step, *gpus)
