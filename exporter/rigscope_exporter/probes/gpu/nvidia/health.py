"""Memory errors, and what the driver wants done about them."""

from collections.abc import Iterator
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
