"""Checks of NVLink and the NVSwitch fabric."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rigscope_exporter.health.base import Check, Verdict
from rigscope_exporter.health.devices import by_model, fault_of, is_in_vm, reporting
from rigscope_exporter.health.look import Look
from rigscope_exporter.probes.readings import Reading

# How many links an SXM module has up, by its name. The first match counts. Where boards differ,
# the figure is 1, and the GPU is compared with its peers.
_SXM_LINKS = (
    (r"PCIE|\bNVL\b", 0),
    (r"\b(H100|H200|G?B[23]00)\b", 18),
    (r"\bA100.SXM", 12),
    (r"SXM|\b(H800|H20)\b", 1),
)
_WHOLE_BOARD_GPUS = 8  # a VM with fewer may have been given only some links, or none
_ERROR_SECONDS = 300
_FABRIC_STATES = {1: "has not started", 2: "is still in progress"}
_FABRIC_UNHEALTHY, _FABRIC_LIMITED = 2, 3
_NVIDIA = ("nvidia",)
_REPAIR = (
    "Check `nvidia-smi nvlink -s` and the fabric manager's log, then stop the exporter and reset "
    "all the node's GPUs together."
)


class _Links(NamedTuple):
    gpu: Reading
    up: int
    expected: int
    is_sxm: bool


def _designed_links(look: Look, gpu: Reading) -> int:
    model = look.label(gpu, "gpu_info", "model")
    return next((n for name, n in _SXM_LINKS if re.search(name, model, re.IGNORECASE)), 0)


def _links(look: Look) -> Iterator[_Links]:
    # MIG turns a GPU's NVLinks off.
    gpus = reporting(look, "gpu_nvlink_up", "NVLinks")
    gpus = [gpu for gpu in gpus if not look.value(gpu, "gpu_mig_enabled")]
    count = len(look.report("nvidia").devices)
    for peers in by_model(look, gpus):
        designed = _designed_links(look, peers[0])
        has_board = count >= (_WHOLE_BOARD_GPUS if is_in_vm(look, peers[0]) else 2)
        ups = [int(sum(s.value for s in look.samples(gpu, "gpu_nvlink_up"))) for gpu in peers]
        for gpu, up in zip(peers, ups, strict=True):
            earlier = int(look.highest(("nvlinks", gpu.labels["uuid"]), up))
            # A card without a bridge has no link up, whatever its neighbours have.
            of_peers = max(ups) if up or designed else 0
            expected = max(earlier, of_peers, designed if has_board else 0)
            yield _Links(gpu, up, expected, bool(designed))


def _down(look: Look) -> Iterator[Verdict]:
    for gpu, up, expected, is_sxm in _links(look):
        if is_sxm and expected and not up:
            yield fault_of(gpu, "has no NVLink up.")


def _degraded(look: Look) -> Iterator[Verdict]:
    for gpu, up, expected, is_sxm in _links(look):
        if up < expected and (up or not is_sxm):
            fix = "" if is_sxm else "Power the node off, and reseat the GPU's NVLink bridges."
            yield fault_of(gpu, f"has only {up} of {expected} NVLinks up.", fix)
        elif look.value(gpu, "gpu_fabric_health") == _FABRIC_LIMITED:
            yield fault_of(gpu, "has limited bandwidth to the NVSwitch fabric.")


def _errors(look: Look) -> Iterator[Verdict]:
    for gpu in reporting(look, "gpu_nvlink_errors_total", "NVLink errors"):
        if (growth := look.growth(gpu, "gpu_nvlink_errors_total", _ERROR_SECONDS)).counts:
            yield fault_of(gpu, f"counted new NVLink errors ({growth}).")


def _fabric(look: Look) -> Iterator[Verdict]:
    for gpu in reporting(look, "gpu_fabric_state", "an NVSwitch fabric"):
        start = "cannot use the NVSwitch fabric:"
        if state := _FABRIC_STATES.get(int(look.value(gpu, "gpu_fabric_state") or 0)):
            yield fault_of(gpu, f"{start} its registration {state}.")
        elif status := look.value(gpu, "gpu_fabric_status"):
            yield fault_of(gpu, f"{start} its registration failed with NVML error {status:.0f}.")
        elif look.value(gpu, "gpu_fabric_health") == _FABRIC_UNHEALTHY:
            yield fault_of(gpu, f"{start} the driver reports the fabric as unhealthy.")


# fmt: off
CHECKS = (
    Check("gpu_nvlink_down", "critical", "An SXM GPU has no NVLink up",
          "A GPU on a board with several SXM GPUs has no active NVLink.",
          f"Drain the node. {_REPAIR}", _down, "RigscopeGpuNvlinkDown", "2m", probes=_NVIDIA),
    Check("gpu_nvlink_degraded", "warning", "Some of a GPU's NVLinks are down",
          "A GPU has fewer NVLinks up than its model should have, than its peers have, or than it "
          "had before. Or the NVSwitch fabric reports limited capacity.",
          f"Drain the node when you can. {_REPAIR}",
          _degraded, "RigscopeGpuNvlinkDown", "2m", probes=_NVIDIA),
    Check("gpu_nvlink_errors", "warning", "A GPU's NVLink errors are rising",
          f"The GPU counted a replay, recovery, CRC or receive error in the last "
          f"{_ERROR_SECONDS // 60} minutes.",
          "`nvidia-smi nvlink -e` shows which link has the errors. If they continue after a reset "
          "of all GPUs, ask the vendor to check the board or the bridge.",
          _errors, "RigscopeGpuNvlinkErrors", "10m", probes=_NVIDIA),
    Check("gpu_fabric_not_ready", "critical", "The NVSwitch fabric is not ready",
          "A GPU has not registered with the NVSwitch fabric, so CUDA programs cannot start.",
          "Check `systemctl status nvidia-fabricmanager` and the fabric manager's log. Its version "
          "must be the same as the driver's. Restart it, or reboot.",
          _fabric, "RigscopeGpuFabricNotReady", "5m", probes=_NVIDIA),
)
# fmt: on
