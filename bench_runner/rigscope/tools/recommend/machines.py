"""The properties of a machine that decide whether a model fits, and how fast it runs."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rigscope.results.facts import figure_of, host_id_of
from rigscope.results.views import Inventory, inventory_of, params_of
from rigscope.tools.recommend.models import Model
from rigscope_exporter.records.record import Record

Device = Literal["cpu", "gpu"]

_USABLE_RAM, _USABLE_UNIFIED = 0.8, 0.7  # the system needs the rest
_RESERVED_VRAM_BYTES = 512 << 20  # on each GPU: the driver's context
_WORKING_SHARE = 0.05  # of the weights, for a step's own buffers
_REACHABLE = 0.9  # of a bus's peak, which is about what `baseline` would measure


class Bandwidth(NamedTuple):
    bytes_per_second: float
    source: str


@dataclass
class Machine:
    id: str
    name: str
    ram_bytes: float | None = None
    vram_bytes: float = 0
    gpu_count: int = 0
    is_unified: bool = False
    kinds: dict[Device, str] = field(default_factory=dict)  # equal where the devices are alike
    bandwidths: dict[Device, Bandwidth] = field(default_factory=dict)

    @property
    def lacks_vram_size(self) -> bool:
        return "gpu" in self.kinds and not (self.vram_bytes or self.is_unified)

    def gpu_share(self, needed_bytes: float) -> float | None:
        """How much of a model goes on the GPU. None if it does not fit at all."""
        if self.is_unified:
            return 1.0 if needed_bytes <= _USABLE_UNIFIED * (self.ram_bytes or 0) else None
        on_gpu = min(needed_bytes, max(0, self.vram_bytes - self.gpu_count * _RESERVED_VRAM_BYTES))
        return (
            on_gpu / needed_bytes
            if needed_bytes - on_gpu <= _USABLE_RAM * (self.ram_bytes or 0)
            else None
        )


def needed_bytes(model: Model, context_tokens: int) -> float:
    return (1 + _WORKING_SHARE) * model.weight_bytes + model.kv_bytes_per_token * context_tokens


def machine_from(identity: str, name: str, inventory: Inventory) -> Machine:
    gpus = [gpu for gpu in inventory.gpus if gpu.model]
    sizes = [gpu.memory_bytes for gpu in gpus if gpu.memory_bytes]
    ram_bytes = inventory.limits.memory_bytes or inventory.memory_bytes
    # A GPU that reports no memory of its own shares the machine's, unless it is known not to.
    is_unified = any(
        gpu.unified_memory or (not sizes and gpu.unified_memory is None) for gpu in gpus
    )
    machine = Machine(identity, name, ram_bytes, sum(sizes), len(sizes), is_unified)
    if brand := inventory.cpu.brand:
        machine.kinds["cpu"] = f"{brand}, {inventory.cpu.logical_cores} CPUs"
    if gpus:
        machine.kinds["gpu"] = ", ".join(sorted({str(gpu.model) for gpu in gpus}))
    # Ollama splits a model by layers, so its GPUs take turns and their bandwidths do not add up.
    if peaks := [peak for gpu in gpus if (peak := gpu.memory_bandwidth_bytes_per_second)]:
        machine.bandwidths["gpu"] = Bandwidth(_REACHABLE * min(peaks), "its memory bus")
    return machine


def machines_in(records: Iterable[Record]) -> dict[str, Machine]:
    """`records` are oldest first. Each machine is as its latest run describes it."""
    latest: dict[str, Record] = {}
    measured: dict[tuple[str, Device], list[float]] = defaultdict(list)
    for record in records:
        if record.inventory or host_id_of(record) not in latest:
            latest[host_id_of(record)] = record
        value = figure_of(record, "memory_bandwidth_bytes_per_second")
        if record.kind == "baseline" and record.status == "ok" and value and value > 0:
            on_gpu = (params_of(record).device or record.subject).startswith(("cuda", "mps", "gpu"))
            measured[host_id_of(record), "gpu" if on_gpu else "cpu"].append(value)
    machines = {key: machine_from(key, r.hostname, inventory_of(r)) for key, r in latest.items()}
    for (key, device), values in measured.items():
        machines[key].bandwidths[device] = Bandwidth(statistics.median(values[-5:]), "baseline")
    return machines
