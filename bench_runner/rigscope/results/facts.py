"""Facts about a run that several tools need."""

import math
from collections.abc import Iterator
from typing import Any

from rigscope.results.views import inventory_of, params_of
from rigscope_exporter.records.record import Record

UNVERIFIED = "unverified"  # the key in `params` that marks a table row without a full record
ALL_ON_GPU = 0.995  # from this share on, a model counts as fully on the GPU


def flatten(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(item, f"{path}.{key}".lstrip("."))
    else:
        yield path, value


def figure_of(record: Record, metric: str, stat: str = "value") -> float | None:
    return getattr(record.metrics.get(metric), stat, None)


def host_id_of(record: Record) -> str:
    """Reads the one field directly, because this is called several times for each run."""
    return str((record.inventory or {}).get("host_id") or record.hostname)


def model_name_of(record: Record) -> str:
    """The model's own name, even if --name gave the run another subject."""
    return params_of(record).model or record.subject


def hardware_of(record: Record) -> tuple[object, ...]:
    """A key that is equal for machines of the same kind. Without an inventory, the host name."""
    if not (record.inventory or {}).get("cpu"):
        return (record.hostname,)
    inventory = inventory_of(record)
    gpus = sorted(str(gpu.model) for gpu in inventory.gpus)
    # Rounded, because kernels reserve slightly different amounts.
    memory_step = inventory.memory_bytes and round(2 * math.log2(inventory.memory_bytes))
    cpu = inventory.cpu
    return (cpu.brand, cpu.logical_cores, inventory.limits.cpus, memory_step, *gpus)


def parameter_label(count: float) -> str:
    """A model's number of parameters, such as 8.03B or 135M."""
    return f"{count / 1e9:.3g}B" if count >= 1e9 else f"{count / 1e6:.3g}M"
