"""SM, tensor and memory activity on Hopper and later, from the difference of two GPM samples."""

import math
import time
import weakref
from collections.abc import Callable
from typing import Any

import pynvml

from rigscope_exporter.probes.gpu.nvidia.calls import optional
from rigscope_exporter.probes.readings import Labels, Sample

GPU_ACTIVITY = {
    "gpu_sm_active_ratio": pynvml.NVML_GPM_METRIC_SM_UTIL,
    "gpu_sm_occupancy_ratio": pynvml.NVML_GPM_METRIC_SM_OCCUPANCY,
    "gpu_tensor_active_ratio": pynvml.NVML_GPM_METRIC_ANY_TENSOR_UTIL,
    "gpu_memory_bandwidth_ratio": pynvml.NVML_GPM_METRIC_DRAM_BW_UTIL,
}
MIG_ACTIVITY = {"gpu_mig_sm_active_ratio": pynvml.NVML_GPM_METRIC_SM_UTIL}

_LEAST_SECONDS = 0.11  # NVML wants its samples over 100 ms apart


class ActivityMeter:
    def __init__(self, metrics: dict[str, int], labels: Labels) -> None:
        self._metrics, self._labels = metrics, labels
        self._buffers: list[Any] = []  # the older sample, then the newer
        self._sampled_at: float | None = None
        self._latest: list[Sample] = []
        self._request = pynvml.c_nvmlGpmMetricsGet_t()  # kept, because it is slow to build
        self._request.version = pynvml.NVML_GPM_METRICS_GET_VERSION
        self._request.numMetrics = len(metrics)
        self._slots = self._request.metrics[: len(metrics)]
        for slot, metric_id in zip(self._slots, metrics.values(), strict=True):
            slot.metricId = metric_id

    def read(self, take_sample: Callable[..., Any], *subject: Any) -> list[Sample]:
        """Returns nothing the first time, because two samples are needed."""
        now, earlier = time.monotonic(), self._sampled_at
        if earlier is not None and now - earlier < _LEAST_SECONDS:
            return self._latest
        self._sampled_at, self._latest = None, []
        if self._allocate():
            self._buffers.reverse()
            if optional(take_sample, *subject, self._buffers[1]) is not None:
                self._sampled_at = now
                self._latest = [] if earlier is None else self._difference()
        return self._latest

    def _allocate(self) -> bool:
        while len(self._buffers) < 2 and (buffer := optional(pynvml.nvmlGpmSampleAlloc)):
            self._buffers.append(buffer)
            weakref.finalize(self, pynvml.nvmlGpmSampleFree, buffer)
        return len(self._buffers) == 2

    def _difference(self) -> list[Sample]:
        self._request.sample1, self._request.sample2 = self._buffers
        if optional(pynvml.nvmlGpmMetricsGet, self._request) is None:
            return []
        return [
            Sample(metric, percent / 100, self._labels)
            for metric, slot in zip(self._metrics, self._slots, strict=True)
            if slot.nvmlReturn == pynvml.NVML_SUCCESS and math.isfinite(percent := slot.value)
        ]
