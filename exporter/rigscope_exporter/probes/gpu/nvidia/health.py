"""Memory errors, pending repairs, and the state of the NVSwitch fabric."""

from collections.abc import Iterator
from ctypes import byref
from typing import Any

import pynvml

from rigscope_exporter.probes.gpu.nvidia.calls import field_values, optional
from rigscope_exporter.probes.readings import Sample, known

_ERROR_TYPES = {
    "corrected": pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED,
    "uncorrected": pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
}
_ECC_COUNTERS = {
    "gpu_ecc_errors_total": pynvml.NVML_VOLATILE_ECC,
    "gpu_ecc_lifetime_errors_total": pynvml.NVML_AGGREGATE_ECC,
}


def read_health(handle: Any) -> Iterator[Sample]:
    for name, error_type in _ERROR_TYPES.items():
        counts = [
            (metric, optional(pynvml.nvmlDeviceGetTotalEccErrors, handle, error_type, counter))
            for metric, counter in _ECC_COUNTERS.items()
        ]
        yield from known(counts, type=name)
    if rows := optional(pynvml.nvmlDeviceGetRemappedRows, handle):
        corrected, uncorrected, pending, failed = rows
        yield Sample("gpu_remapped_rows", corrected, {"type": "corrected"})
        yield Sample("gpu_remapped_rows", uncorrected, {"type": "uncorrected"})
        yield Sample("gpu_remap_pending", int(bool(pending)))
        yield Sample("gpu_remap_failed", int(bool(failed)))
    (action,) = field_values(handle, [pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION])
    yield from known([("gpu_recovery_action", action)])
    yield from _repairs(handle)
    sram = pynvml.c_nvmlEccSramErrorStatus_v1_t()
    if optional(pynvml.nvmlDeviceGetSramEccErrorStatus, handle, byref(sram)) is not None:
        yield Sample("gpu_sram_threshold_exceeded", int(bool(sram.bThresholdExceeded)))
    yield from _fabric(handle)


def _repairs(handle: Any) -> Iterator[Sample]:
    channel, tpc = optional(pynvml.nvmlDeviceGetRepairStatus, handle) or (None, None)
    page = optional(pynvml.nvmlDeviceGetRetiredPagesPendingStatus, handle)
    for part, pending in (("channel", channel), ("tpc", tpc), ("page", page)):
        if pending is not None:
            yield Sample("gpu_repair_pending", int(bool(pending)), {"part": part})


def _fabric(handle: Any) -> Iterator[Sample]:
    for version in (pynvml.c_nvmlGpuFabricInfo_v3_t, pynvml.c_nvmlGpuFabricInfo_v2_t):
        info = version()
        if optional(pynvml.nvmlDeviceGetGpuFabricInfoV, handle, byref(info)) is None:
            continue
        if info.state and info.status != pynvml.NVML_ERROR_NOT_SUPPORTED:
            yield Sample("gpu_fabric_state", info.state)
            yield Sample("gpu_fabric_status", info.status)
            yield from known([("gpu_fabric_health", getattr(info, "healthSummary", 0) or None)])
        return
