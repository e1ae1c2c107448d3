"""A machine or a model that the user describes, and may not have."""

import copy
from collections.abc import Mapping
from typing import NamedTuple

from rigscope.results.facts import parameter_label
from rigscope.tools.recommend import models
from rigscope.tools.recommend.machines import Bandwidth, Device, Machine
from rigscope.tools.recommend.models import BITS_PER_WEIGHT, Model
from rigscope.tools.recommend.named_gpu import machine_with_gpu
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.records.units import GIBIBYTE


class MachineChanges(NamedTuple):
    """Memory is in GiB, and bandwidth in GB/s."""

    gpu: str | None
    ram: float | None
    vram: float | None
    cpu_bandwidth: float | None
    gpu_bandwidth: float | None


def parse_model(count: float | None, active: float | None, quant: str | None) -> Model | None:
    name = models.QUANT_SHORT_NAMES.get(quant or "", quant or models.USUAL_QUANT)
    if name not in BITS_PER_WEIGHT:
        hint = did_you_mean(name, BITS_PER_WEIGHT) or f" Use one of {', '.join(BITS_PER_WEIGHT)}."
        raise UsageError(f"The quantisation {name!r} is unknown.{hint}")
    if not count:
        if quant or active:
            raise UsageError("A described model needs its size, such as --params 8B.")
        return None
    if (active or 0) > count:
        raise UsageError("--active-params cannot be larger than --params. Swap them.")
    return models.from_parameter_count(f"{parameter_label(count)} {name}", count, name, active)


def named_machine(name: str, machines: Mapping[str, Machine]) -> Machine:
    names = {machine.name: machine for machine in machines.values()} | dict(machines)
    if name not in names:
        known = ", ".join(sorted({machine.name for machine in machines.values()})[:10]) or "none"
        hint = did_you_mean(name, names) or f" Its machines include: {known}."
        raise UsageError(f"The data has no machine {name!r}.{hint}")
    return names[name]


def changed_machine(
    base: Machine, changes: MachineChanges, machines: Mapping[str, Machine]
) -> Machine:
    """The runs of `base` count for the changed machine only if its devices stay the same."""
    if all(change is None for change in changes):
        return base
    machine = copy.deepcopy(base)
    machine.name = "The described machine"
    machine.ram_bytes = base.ram_bytes if changes.ram is None else changes.ram * GIBIBYTE
    given: dict[Device, float | None] = {"cpu": changes.cpu_bandwidth, "gpu": changes.gpu_bandwidth}
    for device, bandwidth in given.items():
        if bandwidth or (device == "gpu" and changes.gpu):
            machine.kinds.pop(device, None)
            machine.bandwidths.pop(device, None)
            machine.id = ""
    machine.is_unified &= changes.vram is None
    if changes.gpu:
        _take_gpu(machine, machine_with_gpu(changes.gpu, changes.vram, machines), changes)
    elif changes.vram is not None:
        machine.vram_bytes, machine.gpu_count = changes.vram * GIBIBYTE, 1
    elif changes.gpu_bandwidth and not (machine.vram_bytes or machine.is_unified):
        raise UsageError("--gpu-bandwidth needs --vram.")
    machine.bandwidths |= {
        device: Bandwidth(1e9 * value, "given") for device, value in given.items() if value
    }
    return machine


def _take_gpu(machine: Machine, example: Machine, changes: MachineChanges) -> None:
    name = machine.kinds["gpu"] = example.kinds["gpu"]
    machine.is_unified = example.is_unified
    machine.bandwidths |= example.bandwidths
    if example.is_unified:
        machine.vram_bytes, machine.gpu_count = 0, 0
        if changes.ram is None:
            machine.ram_bytes = example.ram_bytes
        if not machine.ram_bytes:
            raise UsageError(
                f"The {name} uses the machine's main memory. Give its size with --ram."
            )
        return
    machine.gpu_count = 1
    machine.vram_bytes = example.vram_bytes if changes.vram is None else changes.vram * GIBIBYTE
    if changes.vram is None and not example.vram_bytes:
        raise UsageError(f"The name {name} does not say how much memory it has. Add --vram.")
