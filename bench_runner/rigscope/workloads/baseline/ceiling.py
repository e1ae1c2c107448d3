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
from rigscope.speed.peaks import nominal_peak
from rigscope.system.errors import RunFailedError
from rigscope.system.files import write_atomically
from rigscope.workloads.baseline.kernel import (
    BANDWIDTH,
    CPU,
    GPU_MATRIX,
    PRECISIONS,
    Task,
    matmul_metric,
    usable_cpus,
)
from rigscope.workloads.baseline.short import measure_peaks
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.inventory.cpu import describe_cpu, read_cpuinfo
from rigscope_exporter.probes.inventory.limits import read_limits
from rigscope_exporter.records.limit import PeakSource, Positive
from rigscope_exporter.records.record import Record

_FILE_VARIABLE, _FILE_NAME = "RIGSCOPE_CEILINGS", "ceilings.json"
_BASELINES_COMPARED = 5
_LEAST_MATRIX = 1024  # smaller products do not reach a device's peak
_KEPT_SECONDS = 30 * 86_400
_DISTURBED_KEPT_SECONDS = 600  # long enough for the runs that follow each other in a suite
_SHORT_NAMES = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}


class Ceiling(msgspec.Struct, frozen=True, kw_only=True):
    """The peaks of one GPU, or of some threads of the CPU."""

    source: PeakSource = "short_baseline"
    bytes_per_second: Positive
    flops_per_second: dict[str, Positive] = {}  # by the names in PRECISIONS
    is_disturbed: bool = False  # other programs took CPU time while it was measured

    @property
    def name(self) -> str:
        if self.source == "nominal":
            return "nominal peak"
        return "estimated peak" if self.is_disturbed else "measured peak"

    def flops(self, precision: str) -> float | None:
        return self.flops_per_second.get(_SHORT_NAMES.get(precision, precision))


class _Entry(Ceiling, frozen=True, kw_only=True):
    """A short baseline in the cache. A field that is left out matches anything."""

    device: str
    machine: str | None = None
    threads: int | None = None
    measured_at: float | None = None


def find_ceiling(
    options: RunOptions,
    device_name: str,
    threads: int | None = None,
    gpu: Gpu | None = None,
    cpus: int | None = None,
) -> Ceiling | None:
    """Measures nothing. The name is cpu, mps or a GPU's model. No threads means all of them.

    `cpus` is how many the workload may use, if it is not this process.
    """
    own = _own_ceilings(options, device_name, _running_threads(threads, cpus))
    nominal = None if device_name == CPU else nominal_ceiling(gpu or Gpu(model=device_name))
    if not own:
        return nominal
    # A baseline may lack a precision that a later, short one has measured.
    flops = {k: v for ceiling in reversed(own) for k, v in ceiling.flops_per_second.items()}
    return msgspec.structs.replace(own[0], flops_per_second=flops)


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
    count = _running_threads(threads)
    own = _own_ceilings(options, device_name, count)
    usable = (c for c in own if c.source == "short_baseline" or not c.is_disturbed)
    if any(not precision or ceiling.flops(precision) for ceiling in usable):
        return
    extra = (precision,) if precision else ()
    if device == CPU:
        task = Task(CPU, _LEAST_MATRIX if count <= 4 else 2 * _LEAST_MATRIX, count, extra)
    else:
        task = Task(device, GPU_MATRIX // 2, None, extra)
    note(f"Measuring the peaks of {describe_device(device_name, task.threads)}.")
    try:
        figures, is_disturbed = measure_peaks(task)
        entry = _Entry(
            bytes_per_second=figures[BANDWIDTH],
            flops_per_second=_by_precision(figures, device),
            is_disturbed=is_disturbed,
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
        return
    if is_disturbed:
        note("The machine is busy, so they are only estimates. A later run measures them again.")


def describe_device(device_name: str, threads: int | None) -> str:
    if device_name != CPU:
        return f"the {device_name}"
    if threads is None:
        return "the CPU"
    return "1 CPU thread" if threads == 1 else f"{threads} CPU threads"


def usable_cores() -> int:
    """A second thread on a core adds little to its bandwidth or its matrix throughput."""
    quota = read_limits(ProbeSettings(), os.cpu_count(), 0).cpus or usable_cpus()
    return min(_physical_cores(), usable_cpus(), max(1, round(quota)))


def _physical_cores() -> int:
    return psutil.cpu_count(logical=False) or usable_cpus()


def _running_threads(threads: int | None, cpus: int | None = None) -> int:
    most = min(cpus, _physical_cores()) if cpus else usable_cores()
    return min(threads or most, most)


def _by_precision(figures: Mapping[str, float], device: str) -> dict[str, float]:
    found = {name: figures.get(matmul_metric(name, device), 0) for name in PRECISIONS}
    return {name: value for name, value in found.items() if value > 0}


def _own_ceilings(options: RunOptions, device_name: str, threads: int) -> list[Ceiling]:
    """The best of the latest baselines, then the short ones, and last the disturbed ones."""
    machine, cores = _this_machine(options), _physical_cores()

    def fits(other_name: str, other_threads: int | None) -> bool:
        return other_name == device_name and min(other_threads or threads, cores) == threads

    baselines = (
        ceiling
        for record in RunFolders(options.data_dir).read_kind_newest_first("baseline")
        if _machine_of(record) == machine and fits(*_device_of(record))
        if (ceiling := _ceiling_of(record))
    )
    latest = itertools.islice(baselines, _BASELINES_COMPARED)
    short = (e for e in _read_cache(options) if e.machine in {None, machine})
    found = [
        *sorted(latest, key=lambda ceiling: -ceiling.bytes_per_second),
        *(entry for entry in short if fits(entry.device, entry.threads)),
    ]
    # A short baseline allows for the time that it lost, and a whole one does not.
    return sorted(found, key=lambda c: (c.is_disturbed, c.is_disturbed and c.source == "baseline"))


def _device_of(record: Record) -> tuple[str, int | None]:
    params = params_of(record)
    return params.gpu or params.device or record.subject, params.threads


def _ceiling_of(record: Record) -> Ceiling | None:
    # The best repeat is the peak. On a machine whose speed varies, a run can beat the mean.
    figures = {name: stat.max or stat.value for name, stat in record.metrics.items()}
    params = params_of(record)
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
    is_contended = any(finding.code == "cpu_contention" for finding in record.findings or ())
    return Ceiling(
        source="baseline",
        bytes_per_second=figures[BANDWIDTH],
        flops_per_second=flops,
        is_disturbed=is_contended and (params.device or CPU) == CPU,
    )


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
            kept = _DISTURBED_KEPT_SECONDS if entry.is_disturbed else _KEPT_SECONDS
            if entry.measured_at is None or time.time() - entry.measured_at < kept:
                yield entry
