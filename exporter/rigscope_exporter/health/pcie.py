"""Checks of the PCIe links of GPUs and RDMA adapters."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from rigscope_exporter.health.base import Check, Verdict
from rigscope_exporter.health.devices import by_model, fault_of, is_in_vm, is_laptop, reporting
from rigscope_exporter.health.look import CannotCheckError, Look
from rigscope_exporter.probes.readings import Reading
from rigscope_exporter.probes.registry import GPU_PROBES

_LOADED_UTILIZATION = 0.3
_GIGATRANSFERS = {1: 2.5, 2: 5, 3: 8, 4: 16, 5: 32, 6: 64}  # a second in each lane, by generation
# DCGM's limit for replays in a minute is this, times the link's gigatransfers in a second.
_REPLAYS_PER_GIGATRANSFER = 0.06
_LEAST_REPLAYS = 5  # fewer say nothing about the rate, however short the time
_IN_VM = "Its peers have a better link. Ask the operator of the host to check the device."


class _Link(NamedTuple):
    generation: int  # 0 if unknown
    width: int

    def __str__(self) -> str:
        return f"gen {self.generation} x{self.width}" if self.generation else f"x{self.width}"

    @property
    def gigatransfers(self) -> float:
        return _GIGATRANSFERS.get(self.generation, 0) * self.width


def _link(look: Look, device: Reading, prefix: str) -> _Link:
    return _Link(*(int(look.value(device, f"{prefix}_{part}") or 0) for part in _Link._fields))


def _best_link(look: Look, device: Reading, peers: list[Reading], prefix: str) -> _Link:
    """A VM's maximum is made up, so there the peers show what is possible."""
    if is_in_vm(look, device):
        return _Link(*map(max, zip(*(_link(look, peer, prefix) for peer in peers), strict=True)))
    card, slot = _link(look, device, f"{prefix}_max"), _link(look, device, f"{prefix}_slot")
    return _Link(*(min(own, offered or own) for own, offered in zip(card, slot, strict=True)))


def _has_fixed_link(look: Look, gpu: Reading) -> bool:
    """A GPU inside the CPU's package reports a placeholder, and a laptop's GPU is soldered on."""
    is_unified = not look.samples(gpu, "gpu_memory_total_bytes")
    return is_unified or bool(look.samples(gpu, "gpu_apu_info")) or is_laptop(look, gpu)


def _is_loaded(look: Look, gpu: Reading) -> bool:
    return (look.value(gpu, "gpu_utilization_ratio") or 0) > _LOADED_UTILIZATION


def _gpu_degraded(look: Look) -> Iterator[Verdict]:
    gpus = reporting(look, "gpu_pcie_width", "its PCIe link")
    if not (gpus := [gpu for gpu in gpus if not _has_fixed_link(look, gpu)]):
        raise CannotCheckError("The GPU is built in, so its link cannot change.", is_absent=True)
    for peers in by_model(look, gpus):
        best_in_vm = _best_link(look, peers[0], peers, "gpu_pcie")
        for gpu in peers:
            in_vm, now = is_in_vm(look, gpu), _link(look, gpu, "gpu_pcie")
            best = best_in_vm if in_vm else _best_link(look, gpu, peers, "gpu_pcie")
            # To save power, an idle GPU lowers its generation, and an idle Radeon its lanes too.
            is_loaded = _is_loaded(look, gpu)
            keeps_lanes = is_loaded or look.label(gpu, "gpu_info", "vendor") == "nvidia"
            is_slow = is_loaded and 0 < now.generation < best.generation
            if is_slow or (keeps_lanes and now.width < best.width):
                if not is_loaded:
                    now, best = _Link(0, now.width), _Link(0, best.width)
                what = f"runs at PCIe {now} instead of {best}."
                yield fault_of(gpu, what, _IN_VM if in_vm else "")


def _replays(look: Look) -> Iterator[Verdict]:
    for gpu in reporting(look, "gpu_pcie_replays_total", "PCIe replays"):
        growth = look.growth(gpu, "gpu_pcie_replays_total", 60)
        if growth.total >= _LEAST_REPLAYS:
            link = _link(look, gpu, "gpu_pcie_max")
            limit = math.ceil(_REPLAYS_PER_GIGATRANSFER * link.gigatransfers)
            if (per_minute := 60 * growth.per_second) > limit:
                what = f"sends {per_minute:.0f} PCIe packets a minute again. The limit is {limit}."
                yield fault_of(gpu, what)


def _adapter_degraded(look: Look) -> Iterator[Verdict]:
    ports = reporting(look, "hca_pcie_width", "its PCIe link")
    for peers in by_model(look, [port for port in ports if look.value(port, "hca_up")]):
        for port in peers:
            now = _link(look, port, "hca_pcie")
            gigabits = now.gigatransfers * (0.8 if now.generation < 3 else 128 / 130)  # line coding
            needed = (look.value(port, "hca_rate_bytes_per_second") or 0) * 8 / 1e9
            if not 0 < gigabits < needed:
                continue
            if (
                best := _best_link(look, port, peers, "hca_pcie")
            ).gigatransfers > now.gigatransfers:
                what = (
                    f"is on an adapter that runs at PCIe {now} instead of {best}. That carries "
                    f"at most {gigabits:.0f} of the port's {needed:g} Gb/s."
                )
                yield fault_of(port, what, _IN_VM if is_in_vm(look, port) else "")


# fmt: off
CHECKS = (
    Check("gpu_pcie_degraded", "warning", "A GPU's PCIe link is slower than it should be",
          "The link has fewer lanes than both the GPU and its slot allow, or a lower generation "
          "while the GPU is under load. In a VM, the GPU is compared with its peers. Laptops and "
          "built-in GPUs are not checked.",
          "Reseat the GPU and its riser, and check the slot's settings in the BIOS.",
          _gpu_degraded, "RigscopeGpuPcieDegraded", "5m", "pcie_downgraded",
          probes=GPU_PROBES, watches=("gpu_pcie_width", "gpu_pcie_generation")),
    Check("gpu_pcie_replays", "warning", "A GPU's PCIe link has many replays",
          "The link sends packets again more often than DCGM allows: 16 a minute at gen 4 x16, "
          "and 31 at gen 5 x16.",
          "The signal is poor. Reseat the GPU and its riser, or ask the operator of the host to.",
          _replays, "RigscopeGpuPcieReplays", "5m", probes=GPU_PROBES),
    Check("hca_pcie_degraded", "warning", "An RDMA adapter's PCIe link limits its port",
          "The adapter's PCIe link is below the adapter's maximum, and carries less than the "
          "port's link rate. In a VM, the adapter is compared with its peers.",
          "Reseat the adapter and its riser, and check the slot's settings in the BIOS. If the "
          "slot offers no more, move the adapter to a faster slot.",
          _adapter_degraded, "RigscopeHcaPcieDegraded", "5m", probes=("hca",)),
)
# fmt: on
