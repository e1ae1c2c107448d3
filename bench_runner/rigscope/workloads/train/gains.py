"""The changes that could make a training step faster, and the gain that each should bring."""

import math
from typing import NamedTuple

from rigscope.run.limit import advise
from rigscope.workloads.baseline.ceiling import Ceiling
from rigscope.workloads.train.evidence import Evidence, Loader
from rigscope_exporter.records.limit import Advice

BATCH_FACTOR = 4

_MOST_WORKERS = 16
_LEAST_REACHED = 0.55  # of the ideal gain
_NOISE = 1.1  # between two runs of the same loop
_FUSED_SHARE = 0.7  # of the memory traffic
_MOST_SHARE = 0.95  # some part of a step always stays


class Step(NamedTuple):
    """The mean step of a run."""

    seconds: float
    data_share: float | None
    gpu_busy_ratio: float | None
    flops_ratio: float | None
    evidence: Evidence
    ceiling: Ceiling | None


def near_ideal(change: str, gain: float) -> Advice | None:
    """A change seldom brings all of the gain that a formula gives for it."""
    if gain < _NOISE:
        return None
    return advise(change, 1 + (gain - 1) * _LEAST_REACHED, gain * _NOISE)


def without_share(change: str, share: float) -> Advice | None:
    """For a change that removes this share of a step."""
    return near_ideal(change, 1 / (1 - min(share, _MOST_SHARE)))


def fused_operations(traffic_share: float) -> Advice | None:
    """Fused operations keep their intermediate results out of memory."""
    return without_share("Add --compile, which fuses operations", _FUSED_SHARE * traffic_share)


def larger_batch(step: Step, fixed_share: float) -> Advice | None:
    """The fixed part of a step is then spread over more samples."""
    if step.evidence.is_batch_searched:
        return None
    batch = step.evidence.batch_size
    change = f"Make the batch {BATCH_FACTOR} times as large, if the memory allows it"
    if batch:
        change = f"Use --batch-size {BATCH_FACTOR * batch}, if the memory allows it"
    return near_ideal(change, BATCH_FACTOR / (fixed_share + BATCH_FACTOR * (1 - fixed_share)))


def more_workers(step: Step, loader: Loader) -> Advice | None:
    """Workers load while the model trains, but they cannot use more cores than there are."""
    evidence, share = step.evidence, min(step.data_share or 0, _MOST_SHARE)
    training = step.seconds * (1 - share)
    if loader.workers:  # all of them are busy, and their CPU time is not seen
        loading = loading_cpu = loader.workers * step.seconds
        all_cpu = (evidence.cpu_seconds or 0) + loading_cpu
    else:
        loading = step.seconds * share
        loading_cpu = loading * loader.cpu_share
        all_cpu = evidence.cpu_seconds or loading_cpu
    # More workers than cores help only while they wait for a disk or a network.
    useful = math.ceil(evidence.cores * loading / max(loading_cpu, loading / _MOST_WORKERS))
    workers = min(math.floor(loading / training) + 1, useful, max(_MOST_WORKERS, evidence.cores))
    change = f"Set the loader's num_workers to {workers}"
    if loader.workers is None:
        change = f"Load batches in the background, with {workers} or more worker processes"
    return near_ideal(
        change, step.seconds / max(training, loading / workers, all_cpu / evidence.cores)
    )


def more_threads(step: Step, parallel_share: float) -> Advice | None:
    """Amdahl's law. At most four times the threads are advised, because the gain soon flattens."""
    threads, cores = step.evidence.threads, step.evidence.cores
    if not threads or threads >= cores:
        return None
    wanted = min(cores, 4 * threads)
    gain = 1 / (1 - parallel_share + parallel_share * threads / wanted)
    return near_ideal(f"Use {wanted} threads (set OMP_NUM_THREADS={wanted})", gain)


def lower_precision(step: Step) -> Advice | None:
    """Only matrix products get faster. They run at 40% to 100% of the peak."""
    evidence, ceiling = step.evidence, step.ceiling
    if not (ceiling and step.flops_ratio and evidence.precision in {"fp32", "tf32"}):
        return None
    name = "bf16" if ceiling.flops("bf16") else "fp16"
    speedup = (ceiling.flops(name) or 0) / (ceiling.flops(evidence.precision) or math.inf)
    if speedup <= _NOISE:
        return None
    shares = (min(step.flops_ratio / reached, 0.8) for reached in (1, 0.4))
    low, high = (1 / (1 - share + share / speedup) for share in shares)
    change = f"Use --precision {name}" if evidence.is_reference else f"Train with {name} autocast"
    return advise(change, 1 + (low - 1) * _LEAST_REACHED, high)
