"""NVIDIA GPUs, through NVML."""

from collections.abc import Sequence

from rigscope_exporter.probes.base import Device
from rigscope_exporter.probes.gpu.base import GpuProbe


class NvidiaProbe(GpuProbe):
    name = "nvidia"
    isolated = True

    def discover(self) -> Sequence[Device]:
        # Imported here so that only the worker process holds pynvml in memory.
        from rigscope_exporter.probes.gpu.nvidia import driver, gpu  # noqa: PLC0415

        count = driver.count_gpus(self.pci_scan)
        return [gpu.NvidiaGpu(self.settings, index) for index in range(count)]
