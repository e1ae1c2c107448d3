"""Which GPUs are the workload's."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bench_runner.telemetry.summary import GpuSummary


class Wish(NamedTuple):
    """What is known about a workload's GPUs before it runs."""

    named: tuple[str, ...] = ()  # by --gpus
    visible: str | None = None  # its CUDA_VISIBLE_DEVICES
    uses_gpus: bool = True


def visible_devices_of(pid: int) -> str | None:
    """The process's CUDA_VISIBLE_DEVICES, or our own where its variables cannot be read."""
    name = b"CUDA_VISIBLE_DEVICES="
    with suppress(OSError):
        if pid != os.getpid() and (block := Path(f"/proc/{pid}/environ").read_bytes()):
            found = [entry for entry in block.split(b"\0") if entry.startswith(name)]
            return os.fsdecode(found[0].removeprefix(name)) if found else None
    return os.environ.get("CUDA_VISIBLE_DEVICES")


def is_named(name: str, index: int, uuids: Sequence[str]) -> bool:
    """By index as nvidia-smi shows it, or by the start of a UUID: its own, or a MIG instance's."""
    if name.isdecimal():
        return int(name) == index
    name = name.removeprefix("MIG-").partition("/")[0] if name.startswith("MIG-GPU-") else name
    return any(uuid.lower().startswith(name.lower()) for uuid in uuids if uuid)


def choose_gpus(gpus: Sequence[GpuSummary], wish: Wish) -> tuple[list[int], str]:
    """Places in `gpus`, and the reason."""
    places = range(len(gpus))
    if wish.named:
        return [p for p in places if any(_matches(name, gpus[p]) for name in wish.named)], "named"
    if not wish.uses_gpus:
        return [], "cpu_only"
    if used := [place for place in places if gpus[place].used_by_workload]:
        return used, "processes"
    if wish.visible is not None:
        return _visible(gpus, wish.visible), "CUDA_VISIBLE_DEVICES"
    # Under Slurm, the GPUs of other jobs are counted but cannot be opened.
    return [place for place in places if not is_forbidden(gpus[place])], "all"


def is_forbidden(gpu: GpuSummary) -> bool:
    text = (gpu.error or "").lower()
    return not gpu.seconds and ("permission" in text or "operating system" in text)


def _matches(name: str, gpu: GpuSummary) -> bool:
    return is_named(name, gpu.index, [gpu.uuid, *gpu.mig_uuids])


def _visible(gpus: Sequence[GpuSummary], variable: str) -> list[int]:
    """As CUDA reads it: numbers count the GPUs that it can open, and a bad entry ends the list."""
    usable = [place for place, gpu in enumerate(gpus) if gpu.vendor == "nvidia"]
    usable = usable or [place for place, gpu in enumerate(gpus) if gpu.vendor]  # ROCm obeys it too
    chosen: list[int] = []
    for name in (part.strip() for part in variable.split(",")):
        if name.isdecimal():
            found = usable[int(name) : int(name) + 1]
        else:
            found = [place for place in usable if name and _matches(name, gpus[place])]
        if len(found) != 1:
            break
        chosen += found
    return sorted(set(chosen))
