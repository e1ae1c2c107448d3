"""NVIDIA GPUs, through NVML."""

from collections.abc import Sequence

from exporter.probes.base import Device, Probe
from exporter.probes.gpu_metrics import GPU_METRICS


class NvidiaProbe(Probe):
    name = "nvidia"
    metrics = GPU_METRICS
    up_metric = "gpu_up"
    isolated = True

    def discover(self) -> Sequence[Device]:
        # Imported here so that only the worker process holds pynvml in memory.
        from exporter.probes.nvidia import driver, gpu  # noqa: PLC0415

        count = driver.count_gpus(self.pci_scan)
        return [gpu.NvidiaGpu(self.settings, index) for index in range(count)]
