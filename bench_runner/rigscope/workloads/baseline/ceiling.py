"""The peaks that a run is judged against: a baseline of this machine, or nominal figures."""

import itertools
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from rigscope.results.folders import RunFolders
from rigscope.results.views import Gpu, inventory_of, params_of
from rigscope.run.options import RunOptions
from rigscope.run.results import Results
from rigscope.speed.peaks import nominal_peak
from rigscope.system.errors import RunFailedError
from rigscope.system.files import write_atomically
from rigscope.workloads.baseline.child_kernels import child_kernels
from rigscope.workloads.baseline.kernel import (
    BANDWIDTH,
    CPU,
    GPU_MATRIX,
    PRECISIONS,
    Task,
    matmul_metric,
    usable_cpus,
)
from rigscope_exporter.probes.inventory.cpu import describe_cpu, read_cpuinfo
from rigscope_exporter.records.limit import PeakSource, Positive
from rigscope_exporter.records.record import Record

_FILE_VARIABLE, _FILE_NAME = "RIGSCOPE_CEILINGS", "ceilings.json"
_BASELINES_COMPARED = 5
_LEAST_MATRIX = 1024  # smaller products do not reach a device's peak
_KEPT_SECONDS = 30 * 86_400
# Other programs can only slow a kernel down, so the best of many short samples is the peak.
_SAMPLES, _SAMPLE_SECONDS, _TIMEOUT_SECONDS = 8, 0.05, 120.0
_SHORT_NAMES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


class Ceiling(msgspec.Struct, frozen=True, kw_only=True):
    """The peaks of one GPU, or of some threads of the CPU."""

    source: PeakSource = "short_baseline"
    bytes_per_second: Positive
    flops_per_second: dict[str, Positive] = {}  # by the names in PRECISIONS

    @property
    def name(self) -> str:
        return "nominal peak" if self.source == "nominal" else "measured peak"

    def flops(self, precision: str) -> float | None:
        return self.flops_per_second.get(_SHORT_NAMES.get(precision, precision))


class _Entry(Ceiling, frozen=True, kw_only=True):
    """A short baseline in the cache. A field that is left out matches anything."""

    device: str
    machine: str | None = None
    threads: int | None = None
    measured_at: float | None = None


def find_ceiling(
    options: RunOptions, device_name: str, threads: int | None = None, gpu: Gpu | None = None
) -> Ceiling | None:
    """Measures nothing. The name is cpu, mps or a GPU's model. No threads means all of them."""
    own = _own_ceilings(options, device_name, threads)
    nominal = None if device_name == CPU else nominal_ceiling(gpu or Gpu(model=device_name))
    if not own:
        return nominal
    # A baseline may lack a precision that a later, short one has measured.
    flops = {k: v for ceiling in reversed(own) for k, v in ceiling.flops_per_second.items()}
    return Ceiling(
        source=own[0].source, bytes_per_second=own[0].bytes_per_second, flops_per_second=flops
    )


def nominal_ceiling(gpu: Gpu) -> Ceiling | None:
    peak = nominal_peak(gpu.model, gpu.memory_bandwidth_bytes_per_second, gpu.memory_bytes)
    if peak is None or not peak.bytes_per_second:
        return None
    flops = {_SHORT_NAMES.get(name, name): value for name, value in peak.flops_per_second.items()}
    return Ceiling(source="nominal", bytes_per_second=peak.bytes_per_second, flops_per_second=flops)


def take_ceiling(  # noqa: PLR0913
    options: RunOptions,
    note: Callable[[str], None],
    device: str = CPU,
    device_name: str = CPU,
    threads: int | None = None,
    *,
    precision: str | None = None,
) -> None:
    """Takes a short baseline, unless one is stored. Call it while the device is idle.

    `device` is torch's name. `precision` is one that the run needs besides float32 or float16.
    """
    precision = precision and _SHORT_NAMES.get(precision, precision)
    own = _own_ceilings(options, device_name, threads)
    if any(not precision or ceiling.flops(precision) for ceiling in own):
        return
    extra = (precision,) if precision else ()
    if device == CPU:
        count = min(threads or usable_cpus(), usable_cpus())
        task = Task(CPU, _LEAST_MATRIX if count <= 4 else 2 * _LEAST_MATRIX, count, extra)
    else:
        task = Task(device, GPU_MATRIX // 2, None, extra)
    note(f"Measuring the peaks of {describe_device(device_name, task.threads)}. They are kept.")
    try:
        figures = _best_figures(task)
        entry = _Entry(
            bytes_per_second=figures[BANDWIDTH],
            flops_per_second=_by_precision(figures, device),
            device=device_name,
            machine=_this_machine(options),
            threads=task.threads,
            measured_at=time.time(),
        )
        path = _cache_path(options)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, msgspec.json.encode([entry, *_read_cache(options)]))
    except (RunFailedError, OSError) as error:  # the run itself can do without
        note(f"The peaks stay unknown. {error}")


def describe_device(device_name: str, threads: int | None) -> str:
    if device_name != CPU:
        return f"the {device_name}"
    if threads is None:
        return "the CPU"
    return "1 CPU thread" if threads == 1 else f"{threads} CPU threads"


def usable_cores() -> int:
    """A second thread on a core adds little to its bandwidth or its matrix throughput."""
    return min(psutil.cpu_count(logical=False) or usable_cpus(), usable_cpus())


def _best_figures(task: Task) -> dict[str, float]:
    figures = {}
    with child_kernels(task, Results(), _TIMEOUT_SECONDS) as kernels:
        for metric, prepare in kernels.items():
            kernel = prepare()
            samples = (kernel(_SAMPLE_SECONDS) for _ in range(_SAMPLES))
            figures[metric] = max(work / seconds for work, seconds in samples)
    return figures


def _by_precision(figures: Mapping[str, float], device: str) -> dict[str, float]:
    found = {name: figures.get(matmul_metric(name, device), 0) for name in PRECISIONS}
    return {name: value for name, value in found.items() if value > 0}


def _own_ceilings(options: RunOptions, device_name: str, threads: int | None) -> list[Ceiling]:
    """The best of the latest baselines, and then the short ones."""
    machine, cores = _this_machine(options), psutil.cpu_count(logical=False) or usable_cpus()

    def fits(other_name: str, other_threads: int | None) -> bool:
        wanted = min(threads or usable_cpus(), usable_cpus(), cores)
        return other_name == device_name and min(other_threads or wanted, cores) == wanted

    baselines = (
        ceiling
        for record in RunFolders(options.data_dir).read_kind_newest_first("baseline")
        if _machine_of(record) == machine and fits(*_device_of(record))
        if (ceiling := _ceiling_of(record))
    )
    latest = itertools.islice(baselines, _BASELINES_COMPARED)
    short = (e for e in _read_cache(options) if e.machine in {None, machine})
    return [
        *sorted(latest, key=lambda ceiling: -ceiling.bytes_per_second),
        *(entry for entry in short if fits(entry.device, entry.threads)),
    ]


def _device_of(record: Record) -> tuple[str, int | None]:
    params = params_of(record)
    return params.gpu or params.device or record.subject, params.threads


def _ceiling_of(record: Record) -> Ceiling | None:
    figures, params = {name: stat.value for name, stat in record.metrics.items()}, params_of(record)
    if record.status != "ok" or figures.get(BANDWIDTH, 0) <= 0:
        return None
    # Earlier releases limited only the matrix product by these variables.
    is_mixed = any(
        str(value) != str(params.threads)
        for name, value in (record.params or {}).items()
        if name.endswith("_NUM_THREADS")
    )
    is_small = (params.matrix_size or _LEAST_MATRIX) < _LEAST_MATRIX
    flops = {} if is_mixed or is_small else _by_precision(figures, params.device or CPU)
    return Ceiling(source="baseline", bytes_per_second=figures[BANDWIDTH], flops_per_second=flops)


def _machine_of(record: Record) -> str:
    cpu = inventory_of(record).cpu
    return _machine(record.hostname, cpu.brand, cpu.logical_cores)


def _this_machine(options: RunOptions) -> str:
    settings = options.probe_settings()
    cpu = describe_cpu(settings, read_cpuinfo(settings))
    return _machine(settings.hostname, cpu.brand, cpu.logical_cores)


def _machine(hostname: str, cpu_brand: str | None, cpus: float | None) -> str:
    """Nodes may share a data folder, and a resized virtual machine keeps its name."""
    brand = cpu_brand if psutil.LINUX else None  # elsewhere it takes a process to find out
    return f"{hostname} {brand} {cpus}"


def _cache_path(options: RunOptions) -> Path:
    return Path(os.environ.get(_FILE_VARIABLE) or options.data_dir / _FILE_NAME)


def _read_cache(options: RunOptions) -> Iterator[_Entry]:
    with suppress(OSError, ValueError, msgspec.DecodeError):  # a damaged cache is measured again
        for entry in msgspec.json.decode(_cache_path(options).read_bytes(), type=list[_Entry]):
            if entry.measured_at is None or time.time() - entry.measured_at < _KEPT_SECONDS:
                yield entry
