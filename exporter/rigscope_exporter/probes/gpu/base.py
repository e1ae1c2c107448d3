"""What the probes of all GPU vendors share."""

from rigscope_exporter.probes.base import Probe
from rigscope_exporter.probes.gpu.metrics import GPU_METRICS


class GpuProbe(Probe):
    title = "GPUs"
    notes = "Every GPU metric has the labels `gpu` (the index) and `uuid`."
    metrics = GPU_METRICS
    up_metric = "gpu_up"
    lists_readings_on_page = False  # the page has a table of GPUs
