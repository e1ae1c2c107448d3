"""Decides which GPUs the workload used."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rigscope.telemetry.summary import GpuSummary
from rigscope.telemetry.visibility import CUDA, gpu_variables_of, has_name, visible_gpus

CPU_ONLY = "cpu_only"
_WORKING_RATIO = 0.05
_WORKING_INTEGRATED_RATIO = 0.3  # it also draws the desktop
_SMALL_CARVE_OUT_BYTES = 2 << 30


class GpuSelection(NamedTuple):
    """What is known about a workload's GPUs besides the recording."""

    named: tuple[str, ...] = ()  # by --gpus
    variables: Mapping[str, str] = {}  # its CUDA_VISIBLE_DEVICES and the like
    uses_gpus: bool = True
    opened: tuple[str, ...] = ()  # the GPUs that its framework has used
    reports_cpu: bool = False  # trusted unless its processes are seen on a GPU


def visible_devices_of(pid: int) -> str | None:
    return gpu_variables_of(pid).get(CUDA)


def is_named(name: str, index: int, uuids: Sequence[str]) -> bool:
    """By index as nvidia-smi shows it, or by the start of a UUID: its own, or a MIG instance's."""
    return int(name) == index if name.isdecimal() else has_name(name, uuids)


def choose_gpus(
    gpus: Sequence[GpuSummary],
    selection: GpuSelection,
    descendants: Sequence[Mapping[str, str]] = (),
) -> tuple[list[int], str]:
    """Positions in `gpus`, and the reason. `descendants` has each child process's variables."""
    chosen, reason = _known(gpus, selection) or _allowed(gpus, selection.variables, descendants)
    return [place for place, gpu in enumerate(gpus) if any(gpu is c for c in chosen)], reason


def is_integrated(gpu: GpuSummary) -> bool:
    """Not every kernel or exporter marks an APU. Its memory is usually a small part of the RAM."""
    is_small = 0 < (gpu.memory_total_bytes or 0) <= _SMALL_CARVE_OUT_BYTES
    return gpu.integrated or (gpu.vendor == "amd" and is_small)


def cards(gpus: Sequence[GpuSummary]) -> list[GpuSummary]:
    """Without the integrated GPUs, unless there are no others."""
    return [gpu for gpu in gpus if not is_integrated(gpu)] or list(gpus)


def _known(
    gpus: Sequence[GpuSummary], selection: GpuSelection
) -> tuple[list[GpuSummary], str] | None:
    used = [gpu for gpu in gpus if gpu.used_by_workload]
    if selection.reports_cpu and not used:
        return [], CPU_ONLY
    if selection.named:
        return _named(gpus, selection.named), "named"
    if not selection.uses_gpus:
        return [], CPU_ONLY
    used = used or _named(gpus, selection.opened)
    return (used, "processes") if used else None


def _named(gpus: Sequence[GpuSummary], names: Sequence[str]) -> list[GpuSummary]:
    chosen = []
    for name in names:
        found = [gpu for gpu in gpus if is_named(name, gpu.index, gpu.names)]
        # Each vendor counts from 0, but a number means one GPU.
        chosen += sorted(found, key=_precedence)[:1] if name.isdecimal() else found
    return chosen


def _precedence(gpu: GpuSummary) -> tuple[bool, bool, bool]:
    return is_integrated(gpu), gpu.vendor != "nvidia", gpu.vendor is not None


def _allowed(
    gpus: Sequence[GpuSummary],
    variables: Mapping[str, str],
    descendants: Sequence[Mapping[str, str]],
) -> tuple[list[GpuSummary], str]:
    if own := visible_gpus(gpus, variables):
        return _of_the_kinds_in_use(own[0]), own[1]
    # A script may set a variable for the programs that it starts.
    found = [visible for v in descendants if (visible := visible_gpus(gpus, v)) and visible[0]]
    if found:
        return _of_the_kinds_in_use([gpu for listed, _ in found for gpu in listed]), found[0][1]
    # Under Slurm, the GPUs of other jobs are counted but cannot be opened.
    usable = [gpu for gpu in gpus if not gpu.is_forbidden]
    if any(gpu.rocm_numbers for gpu in cards(usable)):
        usable = [gpu for gpu in usable if gpu.vendor != "amd" or gpu.rocm_numbers]
    chosen = _of_the_kinds_in_use(usable)
    return chosen, "all" if len(chosen) == len(usable) else "kind"


def _of_the_kinds_in_use(gpus: list[GpuSummary]) -> list[GpuSummary]:
    """A job uses either integrated GPUs or cards, and no vendor whose cards are all idle."""
    kinds: dict[tuple[bool, str | None], list[GpuSummary]] = defaultdict(list)
    for gpu in gpus:
        if gpu.vendor:
            kinds[is_integrated(gpu), gpu.vendor].append(gpu)
    if len(kinds) < 2:
        return gpus
    unread = [gpu for gpu in gpus if not gpu.vendor]  # kept, so that their faults are reported
    for integrated, least_ratio in ((False, _WORKING_RATIO), (True, _WORKING_INTEGRATED_RATIO)):
        working = [
            gpu
            for kind, members in kinds.items()
            if kind[0] == integrated
            and any((member.utilization_ratio or 0) >= least_ratio for member in members)
            for gpu in members
        ]
        if working:
            return working + unread
    return cards(gpus)
