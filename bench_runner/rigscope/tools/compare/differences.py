"""Lists the hardware, software and settings that differ between two sets of runs."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from rigscope.results.facts import flatten
from rigscope.results.views import inventory_of, params_of, telemetry_of
from rigscope_exporter.records.record import Record

_INVENTORY = (
    "os",
    "kernel",
    "instance_type",
    "cuda_driver_version",
    "packages",
    "environment",
    "limits",
)
_CPU = ("brand", "logical_cores", "governor")
# Outcomes and bookkeeping, which differ between any two runs.
_NOT_SETTINGS = {
    *("measured_seconds", "asked_prompt_tokens", "asked_output_tokens", "failures", "search"),
    *("failure_examples", "resent_requests", "epoch_times", "ranks", "attribution", "warnings"),
    *("invalid_samples", "result_root", "output", "pid", "exit_status", "file"),
    *("tuning", "withheld"),
}
_LEAST_CLOCK_CHANGE = 0.02
_MOST_VALUES = 4


class Difference(msgspec.Struct):
    what: str
    base: str
    new: str


def differences(base: Sequence[Record], new: Sequence[Record]) -> list[Difference]:
    before, after = _values(base), _values(new)
    found = [
        Difference(what, _listed(before[what]), _listed(after[what]))
        for what in [*before, *(name for name in after if name not in before)]
        if before[what] != after[what]
    ]
    for what, field, unit, size in (
        ("GPU clock", "clock_hertz", "MHz", 1e6),
        ("GPU power limit", "power_limit_watts", "W", 1),
    ):
        old, now = _gpu_mean(base, field), _gpu_mean(new, field)
        if old and now and abs(now / old - 1) >= _LEAST_CLOCK_CHANGE:
            found.append(Difference(what, f"{old / size:.0f} {unit}", f"{now / size:.0f} {unit}"))
    return found


def _values(records: Sequence[Record]) -> defaultdict[str, set[str]]:
    found = defaultdict(set)
    for record in records:
        for what, value in _facts(record):
            if value is not None:
                found[what].add(str(value))
    return found


def _facts(record: Record) -> Iterator[tuple[str, object]]:
    yield from (("host", record.hostname), ("variant", record.variant))
    inventory = inventory_of(record)
    for gpu in inventory.gpus:
        yield from (("GPU", f"{len(inventory.gpus)} x {gpu.model}"), ("driver", gpu.driver))
    for hca in inventory.hcas:
        yield "HCA firmware", hca.firmware
    yield from ((f"cpu.{key}", getattr(inventory.cpu, key)) for key in _CPU)
    for key in _INVENTORY:
        yield from flatten(msgspec.to_builtins(getattr(inventory, key)), key)
    yield from flatten({k: v for k, v in (record.params or {}).items() if k not in _NOT_SETTINGS})
    yield "bottleneck", params_of(record).attribution.bottleneck
    yield from (("findings", finding.code) for finding in record.findings or ())


def _gpu_mean(records: Sequence[Record], field: str) -> float | None:
    gpus = (gpu for record in records for node in telemetry_of(record).nodes for gpu in node.chosen)
    values = [value for gpu in gpus if (value := getattr(gpu, field))]
    return statistics.fmean(values) if values else None


def _listed(values: set[str]) -> str:
    shown = [value[:120] for value in sorted(values)[:_MOST_VALUES]]
    if len(values) > _MOST_VALUES:
        shown.append("...")
    return ", ".join(shown) or "none"
