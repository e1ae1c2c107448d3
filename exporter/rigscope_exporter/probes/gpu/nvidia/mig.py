"""The instances of a GPU that MIG has split."""

from collections.abc import Iterator
from typing import Any

import pynvml

from rigscope_exporter.probes.gpu.nvidia.calls import memory_info, optional
from rigscope_exporter.probes.gpu.nvidia.gpm import MIG_ACTIVITY, ActivityMeter
from rigscope_exporter.probes.readings import Sample


class MigInstances:
    def __init__(self) -> None:
        self.enabled = False
        self._handles: dict[int, Any] = {}  # by GPU instance id
        self._meters: dict[int, ActivityMeter] = {}

    def read_slow(self, gpu: Any) -> Iterator[Sample]:
        """Lists the instances again, because handles go stale when the GPU is split again."""
        mode = optional(pynvml.nvmlDeviceGetMigMode, gpu)
        self.enabled = bool(mode and mode[0] == pynvml.NVML_DEVICE_MIG_ENABLE)
        if mode:
            yield Sample("gpu_mig_enabled", int(self.enabled))
        self._handles = dict(_instances(gpu)) if self.enabled else {}
        self._meters = {
            number: self._meters.get(number) or ActivityMeter(MIG_ACTIVITY, _labels(number))
            for number in self._handles
        }
        for number, handle in self._handles.items():
            profile = (optional(pynvml.nvmlDeviceGetName, handle) or "").partition(" MIG ")[2]
            uuid = optional(pynvml.nvmlDeviceGetUUID, handle) or ""
            yield Sample(
                "gpu_mig_info", 1, _labels(number) | {"profile": profile, "mig_uuid": uuid}
            )

    def read_fast(self, gpu: Any, *, has_gpm: bool) -> Iterator[Sample]:
        for number, handle in self._handles.items():
            if memory := memory_info(handle):
                yield Sample("gpu_mig_memory_used_bytes", memory.used, _labels(number))
                yield Sample("gpu_mig_memory_total_bytes", memory.total, _labels(number))
            if has_gpm:
                yield from self._meters[number].read(pynvml.nvmlGpmMigSampleGet, gpu, number)


def _instances(gpu: Any) -> Iterator[tuple[int, Any]]:
    """By GPU instance id. Compute instances share that id, so their memory counts once."""
    for slot in range(optional(pynvml.nvmlDeviceGetMaxMigDeviceCount, gpu) or 0):
        handle = optional(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, slot)
        if handle and (number := optional(pynvml.nvmlDeviceGetGpuInstanceId, handle)) is not None:
            yield number, handle


def _labels(number: int) -> dict[str, str]:
    return {"mig_instance": str(number)}
