"""The GPUs that a process's environment variables let it use."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from rigscope.telemetry.summary import GpuSummary

CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
UNKNOWN_ORDER = "unknown_order"
_ORDER = "CUDA_DEVICE_ORDER"
_NAMES = (CUDA, HIP, ROCR, _ORDER)
_SIMILAR_MEMORY_SHARE = 0.85  # turning ECC on takes up to an eighth


def gpu_variables_of(pid: int, inherited: Mapping[str, str] = os.environ) -> dict[str, str]:
    """A child that has just started or ended shows no variables, so `inherited` is used."""
    try:
        block = b"" if pid == os.getpid() else Path(f"/proc/{pid}/environ").read_bytes()
    except PermissionError:
        return {}
    except OSError:
        block = b""
    entries = (entry.partition("=") for entry in block.decode(errors="replace").split("\0"))
    variables = {name: value for name, _, value in entries} if block else inherited
    return {name: variables[name] for name in _NAMES if name in variables}


def has_name(name: str, uuids: Sequence[str]) -> bool:
    """Matches the start of a UUID. PyTorch gives that of a MIG instance without its `MIG-`."""
    start = _bare(name).partition("/")[0]
    return any(_bare(uuid).startswith(start) for uuid in uuids if uuid)


def visible_gpus(
    gpus: Sequence[GpuSummary], variables: Mapping[str, str]
) -> tuple[list[GpuSummary], str] | None:
    """The GPUs and the variable that chose them. None if no variable concerns these GPUs."""
    amd = [gpu for gpu in gpus if gpu.vendor == "amd"]
    others = [gpu for gpu in gpus if gpu.vendor == "nvidia"]
    others = others or [gpu for gpu in gpus if gpu.vendor not in {"amd", None}]
    chosen: list[GpuSummary] = []
    reason = None
    if amd and (ROCR in variables or HIP in variables or (CUDA in variables and not others)):
        chosen, reason = _for_rocm(amd, variables)
    if others and CUDA in variables:
        listed = _listed(others, variables[CUDA])
        if 0 < len(listed) < len(others) and _is_order_unknown(others, variables):
            return [], UNKNOWN_ORDER
        return chosen + listed, CUDA
    if others and not chosen and reason:  # the variable only hides the AMD GPUs
        return others, reason
    return (chosen, reason) if reason else None


def _for_rocm(gpus: list[GpuSummary], variables: Mapping[str, str]) -> tuple[list[GpuSummary], str]:
    """ROCR's list applies first. HIP's list, or CUDA's if that is not set, counts within it."""
    numbered = {number: gpu for gpu in gpus for number in gpu.rocm_numbers}
    chosen = [numbered[number] for number in sorted(numbered)] or gpus
    names = [name for name in (ROCR, HIP if HIP in variables else CUDA) if name in variables]
    for name in names:
        chosen = _listed(chosen, variables[name])
    return chosen, names[-1]


def _listed(gpus: list[GpuSummary], variable: str) -> list[GpuSummary]:
    """In the variable's order. As in CUDA and ROCm, a bad entry ends the list."""
    chosen = []
    for name in (part.strip() for part in variable.split(",")):
        if name.isdecimal():
            found = gpus[int(name) : int(name) + 1]
        else:
            found = [gpu for gpu in gpus if name and has_name(name, gpu.names)]
        if len({gpu.uuid for gpu in found}) != 1:
            break
        chosen.append(found[0])
    return chosen


def _is_order_unknown(gpus: list[GpuSummary], variables: Mapping[str, str]) -> bool:
    """CUDA puts the GPU that it thinks fastest first, and only equal ones in PCI order."""
    has_numbers = any(part.strip().isdecimal() for part in variables[CUDA].split(","))
    sizes = [gpu.memory_total_bytes for gpu in gpus if gpu.memory_total_bytes]
    differ = bool(sizes) and min(sizes) < _SIMILAR_MEMORY_SHARE * max(sizes)
    return has_numbers and differ and variables.get(_ORDER) != "PCI_BUS_ID"


def _bare(uuid: str) -> str:
    return uuid.lower().removeprefix("mig-").removeprefix("gpu-")
