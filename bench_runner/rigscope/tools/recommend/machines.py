"""The properties of a machine that decide whether a model fits, and how fast it runs."""

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from rigscope.results.facts import figure_of, host_id_of
from rigscope.results.views import Gpu, Inventory, inventory_of, params_of
from rigscope.speed.delivery import CPU, DeviceClass, TokenCost, gpu_class
from rigscope.speed.peaks import matching_devices, nominal_peak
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

    @property
    def is_measured(self) -> bool:
        return self.source == "baseline"

    @property
    def nominal_bytes_per_second(self) -> float:
        return self.bytes_per_second / _REACHABLE if self.is_measured else self.bytes_per_second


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

    def device_class(self, device: Device) -> DeviceClass:
        if device == "cpu":
            return CPU
        bandwidth = self.bandwidths.get(device)
        nominal = bandwidth.nominal_bytes_per_second if bandwidth else None
        return gpu_class(self.kinds.get(device, ""), nominal)

    def usual_cost(self, device: Device) -> TokenCost | None:
        """What devices of this class and bandwidth deliver."""
        if bandwidth := self.bandwidths.get(device):
            return self.device_class(device).cost(bandwidth.nominal_bytes_per_second)
        return None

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
    return (1 + _WORKING_SHARE) * model.weight_bytes + model.shape.kv_bytes(context_tokens)


def machine_from(identity: str, name: str, inventory: Inventory) -> Machine:
    gpus = [gpu for gpu in inventory.gpus if gpu.model]
    sizes = [gpu.memory_bytes for gpu in gpus if gpu.memory_bytes]
    ram_bytes = inventory.limits.memory_bytes or inventory.memory_bytes
    # A GPU that reports no memory of its own shares the machine's, unless it is known not to.
    is_unified = any(_shares_ram(gpu) or (not sizes and gpu.unified_memory is None) for gpu in gpus)
    if is_unified:
        ram_bytes, sizes = ram_bytes or max(sizes, default=None), []
    machine = Machine(identity, name, ram_bytes, sum(sizes), len(sizes), is_unified)
    if brand := inventory.cpu.brand:
        machine.kinds["cpu"] = f"{brand}, {inventory.cpu.logical_cores} CPUs"
    if gpus:
        machine.kinds["gpu"] = ", ".join(sorted({str(gpu.model) for gpu in gpus}))
    # Ollama splits a model by layers, so its GPUs take turns and their bandwidths do not add up.
    if bandwidths := list(filter(None, map(_nominal_bandwidth, gpus))):
        machine.bandwidths["gpu"] = min(bandwidths)
    return machine


def _shares_ram(gpu: Gpu) -> bool:
    """Some drivers report the system's memory as a GB10's own.

    An AMD APU's reported memory is set aside by the firmware, so it is not also counted as RAM.
    """
    devices = matching_devices(gpu.model or "")
    return bool(gpu.unified_memory) or any(d.is_unified and d.family != "radeon" for d in devices)


def _nominal_bandwidth(gpu: Gpu) -> Bandwidth | None:
    peak = nominal_peak(gpu.model, gpu.memory_bandwidth_bytes_per_second, gpu.memory_bytes)
    if not (peak and peak.bytes_per_second):
        return None
    return Bandwidth(
        peak.bytes_per_second, "nominal" if peak.source == "table" else "its memory bus"
    )


def machines_in(records: Iterable[Record]) -> dict[str, Machine]:
    """`records` are oldest first. Each machine is as its latest run describes it."""
    latest: dict[str, Record] = {}
    measured: dict[tuple[str, Device, str | None], list[float]] = defaultdict(list)
    for record in records:
        if record.inventory or host_id_of(record) not in latest:
            latest[host_id_of(record)] = record
        value = figure_of(record, "memory_bandwidth_bytes_per_second")
        if record.kind == "baseline" and record.status == "ok" and value and value > 0:
            on_gpu = (params_of(record).device or record.subject).startswith(("cuda", "mps", "gpu"))
            measured[host_id_of(record), "gpu" if on_gpu else "cpu", record.case].append(value)
    machines = {key: machine_from(key, r.hostname, inventory_of(r)) for key, r in latest.items()}
    for (key, device, _), values in measured.items():
        found = Bandwidth(statistics.median(values[-5:]), "baseline")
        known = machines[key].bandwidths.setdefault(device, found)
        if known.is_measured:  # each number of threads is a case, and the fastest one counts
            machines[key].bandwidths[device] = max(known, found)
    return machines
