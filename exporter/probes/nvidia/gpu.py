"""Reads one NVIDIA GPU."""

from collections.abc import Iterator
from typing import Any

import pynvml

from exporter.probes.base import Device
from exporter.probes.nvidia.driver import optional
from exporter.probes.readings import GpuProcess, Sample, known

_CLOCKS = {
    "graphics": pynvml.NVML_CLOCK_GRAPHICS,
    "sm": pynvml.NVML_CLOCK_SM,
    "memory": pynvml.NVML_CLOCK_MEM,
}


class NvidiaGpu(Device):
    def __init__(self, index: int) -> None:
        # Even asking for the UUID can hang, so that waits for the GPU's own thread.
        super().__init__(str(index), {"gpu": str(index), "uuid": ""})
        self._index = index
        self._handle: Any = None

    def read_slow(self) -> Iterator[Sample]:
        self._handle = handle = pynvml.nvmlDeviceGetHandleByIndex(self._index)
        self.labels = {"gpu": self.key, "uuid": pynvml.nvmlDeviceGetUUID(handle)}
        pci = optional(pynvml.nvmlDeviceGetPciInfo, handle)
        info = {
            "vendor": "nvidia",
            "model": optional(pynvml.nvmlDeviceGetName, handle) or "",
            "driver": optional(pynvml.nvmlSystemGetDriverVersion) or "",
            "pci_address": f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0" if pci else "",
        }
        yield Sample("gpu_info", 1, info)

    def read_fast(self) -> Iterator[Sample]:
        handle = self._handle
        yield Sample("gpu_up", 1)
        if rates := optional(pynvml.nvmlDeviceGetUtilizationRates, handle):
            yield Sample("gpu_utilization_ratio", rates.gpu / 100)
        yield from self._memory()
        if (milliwatts := optional(pynvml.nvmlDeviceGetPowerUsage, handle)) is not None:
            yield Sample("gpu_power_watts", milliwatts / 1000)
        if (energy := optional(pynvml.nvmlDeviceGetTotalEnergyConsumption, handle)) is not None:
            yield Sample("gpu_energy_joules_total", energy / 1000)
        yield from known([("gpu_temperature_celsius", self._temperature())])
        for name, clock in _CLOCKS.items():
            if (megahertz := optional(pynvml.nvmlDeviceGetClockInfo, handle, clock)) is not None:
                yield Sample("gpu_clock_hertz", megahertz * 10**6, {"clock": name})

    def read_processes(self) -> Iterator[GpuProcess]:
        for process in optional(pynvml.nvmlDeviceGetComputeRunningProcesses, self._handle) or ():
            yield GpuProcess(process.pid, process.usedGpuMemory)

    def _memory(self) -> Iterator[Sample]:
        # Version 1 counts the driver's reserve as used; drivers before 510 have nothing else.
        read = pynvml.nvmlDeviceGetMemoryInfo
        memory = optional(read, self._handle, pynvml.nvmlMemory_v2) or optional(read, self._handle)
        if memory:
            yield Sample("gpu_memory_used_bytes", memory.used)
            yield Sample("gpu_memory_total_bytes", memory.total)

    def _temperature(self) -> int | None:
        for read in (pynvml.nvmlDeviceGetTemperatureV, pynvml.nvmlDeviceGetTemperature):
            celsius: int | None = optional(read, self._handle, pynvml.NVML_TEMPERATURE_GPU)
            if celsius is not None:
                return celsius
        return None
