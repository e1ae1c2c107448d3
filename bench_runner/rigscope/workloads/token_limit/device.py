"""The device that a server computed on, and its peaks."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from rigscope.results.views import Gpu, ServerFacts
from rigscope.run.limit import LimitInput
from rigscope.telemetry.lines import LOCAL
from rigscope.telemetry.remote import read_node
from rigscope.telemetry.summary import GpuSummary, NodeSummary
from rigscope.workloads.baseline.ceiling import (
    Ceiling,
    describe_device,
    find_ceiling,
    nominal_ceiling,
    usable_cores,
)
from rigscope.workloads.baseline.kernel import CPU, usable_cpus
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.probes.readings import devices_with

_BUSY_RATIO = 0.05


class MissingInputError(Exception):
    """The limit cannot be worked out. The text names what is missing, and how to supply it."""


class Device(NamedTuple):
    name: str  # for a sentence, such as "the NVIDIA L4" or "2 CPU threads"
    ceiling: Ceiling  # of one GPU, or of all the threads together
    gpu_count: int = 0
    threads: int = 0
    cores: int = 0  # on which the server may run
    ceiling_of_cores: Ceiling | None = None

    def flops_per_second(self, quantization: str | None) -> float | None:
        if not self.gpu_count:
            return self.ceiling.flops("float32")
        half = self.ceiling.flops("float16") or self.ceiling.flops("bfloat16")
        if half and (quantization or "").lower().endswith(("fp8", "int8")):
            return self.ceiling.flops("fp8") or 2 * half
        return half


def cpu_device(run: LimitInput, server: ServerFacts) -> Device:
    threads, cores = cpu_threads(run, server)
    ceiling = find_ceiling(run.options, CPU, threads, cpus=cores)
    if ceiling is None:
        raise MissingInputError(
            f"The peaks of {describe_device(CPU, threads)} are unknown. Measure them with "
            f"`rigscope baseline --threads {threads}` while the server is idle."
        )
    of_cores = find_ceiling(run.options, CPU, cores, cpus=cores) if threads < cores else None
    return Device(describe_device(CPU, threads), ceiling, 0, threads, cores, of_cores)


def cpu_threads(run: LimitInput, server: ServerFacts) -> tuple[int, int]:
    """The threads that can run at once, and the cores that the server may use."""
    cores = usable_cores()
    if server.usable_cpus:
        cores = min(server.usable_cpus, psutil.cpu_count(logical=False) or server.usable_cpus)
    quota = run.inventory.limits.cpus
    if quota and quota < usable_cpus():  # a container's quota, and not this process's affinity
        cores = min(cores, max(1, round(quota)))
    return min(server.threads or cores, cores), cores


def busy_gpus(run: LimitInput) -> list[tuple[NodeSummary, GpuSummary]]:
    return [
        (node, gpu)
        for node in run.hardware.recording.telemetry.nodes
        for gpu in node.chosen
        if gpu.utilization_ratio is None or gpu.utilization_ratio >= _BUSY_RATIO
    ]


def apple_gpu(run: LimitInput) -> Gpu | None:
    return next((gpu for gpu in run.inventory.gpus if gpu.vendor == "apple"), None)


def gpu_device(run: LimitInput, *, counts_idle: bool = False) -> Device:
    """With `counts_idle`, the workload's GPUs count even if none of them was busy."""
    used = busy_gpus(run)
    if counts_idle and not used:
        used = [(n, gpu) for n in run.hardware.recording.telemetry.nodes for gpu in n.chosen]
    if apple := apple_gpu(run):
        gpus, name, is_local = [apple], "mps", True
    else:
        gpus = [gpu for node in _nodes(used) for gpu in _described(run, node, used)]
        name, is_local = _only_model(gpus), used[0][0].source == LOCAL
    gpu = gpus[0]
    ceiling = find_ceiling(run.options, name, gpu=gpu) if is_local else nominal_ceiling(gpu)
    if ceiling is None:
        raise MissingInputError(
            f"The peaks of the {gpu.model} are unknown. Install PyTorch on its machine, run "
            "`rigscope baseline` there while the GPU is idle, and measure from that machine."
        )
    return Device(f"the {gpu.model}", ceiling, len(gpus))


def _nodes(used: Sequence[tuple[NodeSummary, GpuSummary]]) -> list[NodeSummary]:
    return list({node.source: node for node, _ in used}.values())


def _only_model(gpus: Sequence[Gpu]) -> str:
    models = {gpu.model for gpu in gpus}
    if len(models) > 1:
        raise MissingInputError("The GPUs are of several models. Name the server's with --gpus.")
    if not (model := next(iter(models), None)):
        raise MissingInputError(
            "The server's GPUs were not seen. Name its machine's exporter with --telemetry-from."
        )
    return model


def _described(
    run: LimitInput, node: NodeSummary, used: Sequence[tuple[NodeSummary, GpuSummary]]
) -> list[Gpu]:
    listed = run.inventory.gpus if node.source == LOCAL else _remote_gpus(run, node.source)
    by_index = {gpu.index: gpu for gpu in listed}
    return [by_index.get(gpu.index, Gpu()) for own, gpu in used if own is node]


def _remote_gpus(run: LimitInput, url: str) -> list[Gpu]:
    with suppress(UsageError):
        snapshot = read_node(url, run.options.node_tokens().get(url, "")).probes
        return [
            Gpu(
                index=int(gpu.labels["gpu"]),
                model=gpu.label("gpu_info", "model"),
                memory_bytes=gpu.value("gpu_memory_total_bytes"),
            )
            for gpu in devices_with(snapshot, "gpu")
        ]
    return []
