"""NVIDIA GPUs, through NVML."""

from collections.abc import Sequence

from rigscope_exporter.probes.base import Device, Probe
from rigscope_exporter.probes.gpu.metrics import GPU_METRICS


class NvidiaProbe(Probe):
    name = "nvidia"
    metrics = GPU_METRICS
    up_metric = "gpu_up"
    isolated = True

    def discover(self) -> Sequence[Device]:
        # Imported here so that only the worker process holds pynvml in memory.
        from rigscope_exporter.probes.gpu.nvidia import driver, gpu  # noqa: PLC0415

        count = driver.count_gpus(self.pci_scan)
        return [gpu.NvidiaGpu(self.settings, index) for index in range(count)]
