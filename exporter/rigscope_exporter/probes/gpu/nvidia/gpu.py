"""Reads one NVIDIA GPU, by putting its parts together."""

from collections.abc import Iterator, Sequence
from typing import Any

import pynvml

from rigscope_exporter.probes.base import Device, NotAllowedError, ProbeSettings
from rigscope_exporter.probes.gpu.history import GpuHistory
from rigscope_exporter.probes.gpu.nvidia import health, sensors
from rigscope_exporter.probes.gpu.nvidia.calls import (
    SampleBuffer,
    check_answers,
    memory_info,
    optional,
    scaled,
)
from rigscope_exporter.probes.gpu.nvidia.gpm import GPU_ACTIVITY, ActivityMeter
from rigscope_exporter.probes.gpu.nvidia.links import Links
from rigscope_exporter.probes.gpu.nvidia.mig import MigInstances
from rigscope_exporter.probes.gpu.nvidia.processes import read_processes
from rigscope_exporter.probes.gpu.nvidia.xids import XidLog
from rigscope_exporter.probes.gpu.owners import GpuOwners
from rigscope_exporter.probes.gpu.topology import topology_samples
from rigscope_exporter.probes.gpu.versions import cuda_version
from rigscope_exporter.probes.readings import GpuProcess, Sample

_NOT_ALLOWED = {pynvml.NVML_ERROR_NO_PERMISSION, pynvml.NVML_ERROR_OPERATING_SYSTEM}
_IN_A_VM = {
    pynvml.NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH: "passthrough",
    pynvml.NVML_GPU_VIRTUALIZATION_MODE_VGPU: "vgpu",
}


class NvidiaGpu(Device):
    def __init__(self, settings: ProbeSettings, index: int) -> None:
        # Even asking for the UUID can hang, so that waits for the first reading.
        super().__init__(str(index), {"gpu": str(index), "uuid": ""})
        self._settings, self._index = settings, index
        self._state: _GpuState | None = None

    def read_slow(self) -> Iterator[Sample]:
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(self._index)
            uuid = pynvml.nvmlDeviceGetUUID(handle)
        except pynvml.NVMLError as error:
            if error.value in _NOT_ALLOWED:
                raise NotAllowedError(error) from None
            raise
        if self._state is None or uuid != self.labels["uuid"]:  # another GPU may take the index
            self.close()
            self._state = _GpuState(self._settings)
            self.labels = {"gpu": self.key, "uuid": uuid}
        return self._state.read_slow(handle)

    def read_fast(self) -> Iterator[Sample]:
        return self._state.read_fast() if self._state else iter(())

    def processes(self) -> Sequence[GpuProcess]:
        return self._state.processes if self._state else ()

    def events(self) -> Sequence[Sample]:
        return self._state.xids.samples if self._state else ()

    def close(self) -> None:
        if self._state:
            self._state.xids.close()


class _GpuState:
    """All that is remembered about one GPU between readings."""

    def __init__(self, settings: ProbeSettings) -> None:
        self._settings = settings
        self._handle: Any = None
        self._history = GpuHistory(settings.silent_seconds)
        self._busy = SampleBuffer(pynvml.NVML_GPU_UTILIZATION_SAMPLES, per_unit=100)
        self._watts = SampleBuffer(pynvml.NVML_TOTAL_POWER_SAMPLES, per_unit=1000)
        self._activity = ActivityMeter(GPU_ACTIVITY, {})
        self._has_gpm = False
        self._links, self._mig, self._owners = Links(), MigInstances(), GpuOwners(settings)
        self.xids = XidLog()
        self.processes: list[GpuProcess] = []

    def read_slow(self, handle: Any) -> Iterator[Sample]:
        self._handle = handle
        self.xids.listen(handle)
        self._owners.forget()
        support = optional(pynvml.nvmlGpmQueryDeviceSupport, handle)
        self._has_gpm = bool(support and support.isSupportedDevice) and not self._settings.brief
        yield from self._identity()
        yield from sensors.read_limits(handle)
        yield from health.read_health(handle)
        yield from self._links.read_slow(handle)
        yield from self._mig.read_slow(handle)

    def read_fast(self) -> Iterator[Sample]:
        handle, brief = self._handle, self._settings.brief
        yield Sample("gpu_up", 1)
        if rates := optional(pynvml.nvmlDeviceGetUtilizationRates, handle):
            since = () if brief else self._busy.read(handle)
            yield from self._history.utilization(rates.gpu / 100, since)
            yield Sample("gpu_memory_activity_ratio", rates.memory / 100)
        if memory := memory_info(handle):
            yield Sample("gpu_memory_used_bytes", memory.used)
            yield Sample("gpu_memory_total_bytes", memory.total)
        if not (rates or memory):
            check_answers(handle)
        watts = scaled(optional(pynvml.nvmlDeviceGetPowerUsage, handle), 1000)
        joules = scaled(optional(pynvml.nvmlDeviceGetTotalEnergyConsumption, handle), 1000)
        yield from self._history.power(watts, joules, () if brief else self._watts.read(handle))
        yield from sensors.read_sensors(handle)
        yield from self._links.read_state(handle)
        if not brief:
            yield from self._links.read_traffic(handle)
        yield from self._mig.read_fast(handle, has_gpm=self._has_gpm)
        if self._has_gpm and not self._mig.enabled:
            yield from self._activity.read(pynvml.nvmlGpmSampleGet, handle)
        if self._settings.gpu_processes:
            self.processes = read_processes(handle, self._settings.interval_seconds)
            if not brief:
                self.processes = self._owners.identify(self.processes)
                yield from self._owners.samples(self.processes)

    def _identity(self) -> Iterator[Sample]:
        pci = optional(pynvml.nvmlDeviceGetPciInfo, self._handle)
        address = f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0" if pci else ""
        info = {
            "vendor": "nvidia",
            "model": optional(pynvml.nvmlDeviceGetName, self._handle) or "",
            "driver": optional(pynvml.nvmlSystemGetDriverVersion) or "",
            "pci_address": address,
            "serial": optional(pynvml.nvmlDeviceGetSerial, self._handle) or "",
        }
        yield Sample("gpu_info", 1, info)
        if cuda := optional(pynvml.nvmlSystemGetCudaDriverVersion):
            yield Sample("gpu_cuda_info", 1, {"version": cuda_version(cuda)})
        if mode := _IN_A_VM.get(optional(pynvml.nvmlDeviceGetVirtualizationMode, self._handle)):
            yield Sample("gpu_virtualization_info", 1, {"mode": mode})
        if (minor := optional(pynvml.nvmlDeviceGetMinorNumber, self._handle)) is not None:
            yield Sample("gpu_minor_number", minor)
        node = optional(pynvml.nvmlDeviceGetNumaNodeId, self._handle)
        yield from topology_samples(self._settings, address, node)
