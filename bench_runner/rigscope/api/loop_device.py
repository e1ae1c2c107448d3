"""The device that the user's own training loop runs on. Nothing here imports a framework."""

import sys

from rigscope.run.results import Results
from rigscope.telemetry.torch_gpus import gpu_name, used_devices
from rigscope.workloads.baseline.ceiling import usable_cores
from rigscope.workloads.train.evidence import Evidence
from rigscope.workloads.train.launcher import rank_info

_OTHER_FRAMEWORKS = {"jax", "tensorflow", "mlx", "cupy"}


def record_gpu_use(results: Results) -> None:
    used = used_devices()
    if "torch" in sys.modules and not _OTHER_FRAMEWORKS & sys.modules.keys():
        results.gpus.reports_cpu = not used
    if rank_info().local_ranks == 1:  # with more, this list would miss the other ranks' GPUs
        names = (gpu_name(index) for backend, index in used if backend == "cuda")
        results.gpus.opened = tuple(filter(None, names))


def describe_device(precision: str | None) -> Evidence:
    """The device is not known if a framework other than PyTorch may have chosen a GPU."""
    torch, used, process = sys.modules.get("torch"), used_devices(), rank_info()
    cores = max(1, usable_cores() // process.local_ranks)
    if torch and used:
        backend, index = used[-1]
        name = "mps" if backend == "mps" else getattr(torch, backend).get_device_name(index)
        # A rank has one GPU, even if it has also opened the first one by accident.
        count = len(used) if process.ranks == 1 else 1
        usual = "fp16" if backend == "mps" else "bf16"
        return Evidence(device_name=name, devices=count, precision=precision or usual, cores=cores)
    if _OTHER_FRAMEWORKS & sys.modules.keys():
        return Evidence(precision=precision or "bf16", cores=cores)
    threads = torch.get_num_threads() if torch else None
    return Evidence(device_name="cpu", precision=precision or "fp32", threads=threads, cores=cores)
