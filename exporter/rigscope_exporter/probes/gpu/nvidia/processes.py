"""The processes on a GPU."""

import time
from collections import defaultdict
from typing import Any

import pynvml

from rigscope_exporter.probes.gpu.nvidia.calls import optional
from rigscope_exporter.probes.readings import GpuProcess

_LISTS = (pynvml.nvmlDeviceGetComputeRunningProcesses, pynvml.nvmlDeviceGetGraphicsRunningProcesses)
_NO_INSTANCE = 0xFFFFFFFF
_LEAST_WINDOW_SECONDS = 2.0  # the driver may take only one sample a second


def read_processes(handle: Any, interval_seconds: float) -> list[GpuProcess]:
    # A process that both computes and draws is in both lists, with the same memory.
    found = {p.pid: p for read in _LISTS for p in optional(read, handle) or ()}
    if not found:
        return []
    busy = _utilization(handle, max(interval_seconds, _LEAST_WINDOW_SECONDS))
    # The driver leaves idle processes out.
    return [
        GpuProcess(pid, p.usedGpuMemory, None if busy is None else busy.get(pid, 0.0), _instance(p))
        for pid, p in found.items()
    ]


def _instance(process: Any) -> str:
    return "" if process.gpuInstanceId == _NO_INSTANCE else str(process.gpuInstanceId)


def _utilization(handle: Any, window_seconds: float) -> dict[int, float] | None:
    try:
        samples = pynvml.nvmlDeviceGetProcessUtilization(
            handle, int((time.time() - window_seconds) * 1e6)
        )
    except pynvml.NVMLError as error:
        # Success is how the binding reports an empty list here.
        return {} if error.value in {pynvml.NVML_ERROR_NOT_FOUND, pynvml.NVML_SUCCESS} else None
    percents = defaultdict(list)
    for sample in samples:
        if sample.smUtil <= 100:
            percents[sample.pid].append(sample.smUtil)
    return {pid: sum(values) / len(values) / 100 for pid, values in percents.items()}
