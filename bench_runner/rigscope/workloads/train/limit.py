"""Names what limits a training run, from how the time of a step divides."""

import statistics
from collections.abc import Callable

import msgspec

from rigscope.run.limit import LimitInput, add_utilizations, best_advice, throttling_limit
from rigscope.workloads.baseline.ceiling import Ceiling, describe_device, find_ceiling
from rigscope.workloads.train import gains
from rigscope.workloads.train.evidence import EVIDENCE, Evidence
from rigscope.workloads.train.findings import slow_ranks
from rigscope.workloads.train.gains import Step
from rigscope_exporter.records.limit import Advice, Limit
from rigscope_exporter.records.units import format_quantity

_LARGE_SHARE = 0.25  # of a step: waiting for data or for other ranks
_MOSTLY = 0.5
_BUSY_GPU = 0.7
_HIGH_FLOPS_RATIO, _LOW_FLOPS_RATIO = 0.3, 0.15
_SHORT_STEP_SECONDS = 0.01
_SMALL_MATRIX_EFFICIENCY = 0.3  # of the peak, as far as the time grows with the batch


def training_limit(_settings: object, run: LimitInput) -> Limit | None:
    step = _describe_step(run)
    if step is None:
        return None
    judges: tuple[Callable[[], Limit | None], ...] = (
        lambda: _waits_for_loader(step),
        lambda: _waits_for_slow_rank(step, run),
        lambda: throttling_limit(run),
        lambda: _judge_reference(step),
        lambda: _judge_by_utilization(step),
    )
    limit = next(filter(None, (judge() for judge in judges)), None) or _unknown(step, run)
    return msgspec.structs.replace(limit, message=f"{limit.message} {_nearness(step)}".strip())


def _describe_step(run: LimitInput) -> Step | None:
    results = run.results
    if not (seconds := results.value("step_seconds")):
        return None
    evidence = msgspec.convert(results.params.get(EVIDENCE, {}), Evidence)
    name = evidence.device_name
    ceiling = find_ceiling(run.options, name, evidence.threads) if name and evidence.flops else None
    if ceiling and evidence.flops and (peak := ceiling.flops(evidence.precision)):
        ratio = evidence.flops / seconds / (peak * evidence.devices)
        cause = "Check flops_per_sample and precision, or run `rigscope baseline` again."
        if evidence.is_reference:
            cause = "Run `rigscope baseline` again while the machine is idle."
        add_utilizations(results, {"flops_utilization_ratio": ratio}, cause)
    data_seconds = results.value("step_data_seconds")
    return Step(
        seconds,
        None if data_seconds is None else min(data_seconds / seconds, 1),
        None if name == "cpu" else results.value("gpu_utilization_ratio"),
        results.value("flops_utilization_ratio"),
        evidence,
        ceiling,
    )


def _nearness(step: Step) -> str:
    evidence, ceiling = step.evidence, step.ceiling
    if step.flops_ratio is None or ceiling is None:
        return ""
    share = f"{step.flops_ratio:.0%}" if step.flops_ratio >= 0.01 else "under 1%"
    device = describe_device(evidence.device_name or "", evidence.threads)
    return f"Matrix products use {share} of the {ceiling.name} of {device} in {evidence.precision}."


def _waits_for_loader(step: Step) -> Limit | None:
    loader, share = step.evidence.loader, step.data_share or 0
    if loader is None or share < _LARGE_SHARE:
        return None
    message = (
        f"The loop waits for its loader for {'up to ' if loader.is_upper_bound else ''}{share:.0%} "
        f"of each {format_quantity(step.seconds, 'seconds')} step."
    )
    prepared = gains.without_share("Prepare the batches beforehand and keep them in memory", share)
    # Workers come first even though their gain is smaller: they are the easier change.
    advice = [*best_advice([gains.more_workers(step, loader)]), *best_advice([prepared])]
    return Limit("data_loading", message, advice)


def _waits_for_slow_rank(step: Step, run: LimitInput) -> Limit | None:
    ranks = run.results.params.get("ranks", ())
    times = step.evidence.alone_seconds or [rank["own_step_seconds"] for rank in ranks]
    if not slow_ranks(times, step.seconds):
        return None
    rank = times.index(max(times))
    share = min((times[rank] - statistics.median_low(times)) / max(step.seconds, times[rank]), 1)
    name = f"rank {rank} on {ranks[rank]['hostname']}"
    message = f"The other ranks wait for {name} for {share:.0%} of each step."
    advice = gains.without_share(f"Make {name} as fast as the others, or replace its node", share)
    return Limit("communication", message, best_advice([advice]))


def _judge_reference(step: Step) -> Limit | None:
    """From the extra steps that `rigscope train` took alone, and at another batch size."""
    evidence = step.evidence
    if evidence.fixed_share is None:
        return None
    alone_share = min(max(evidence.alone_seconds, default=step.seconds) / step.seconds, 1)
    exchanging, overhead = 1 - alone_share, evidence.fixed_share * alone_share
    growing = alone_share - overhead
    threads = gains.more_threads(step, growing)
    advice = best_advice(
        [gains.larger_batch(step, 1 - growing), threads, gains.lower_precision(step)]
    )
    if exchanging >= max(_LARGE_SHARE, overhead):
        message = f"Exchanging gradients between the ranks takes {exchanging:.0%} of each step."
        return Limit("communication", message, advice)
    if (step.data_share or 0) >= _MOSTLY:
        message = (
            f"Making the batch, or playing the games, takes {step.data_share:.0%} of each step."
        )
        return Limit("data_loading", message, advice)
    if overhead > growing:
        message = (
            f"{overhead:.0%} of each step does not depend on the batch size. It goes to Python, "
            "to starting kernels and to the optimiser."
        )
        return Limit("overhead", message, advice)
    if threads:
        return Limit("cpu_threads", _few_threads(evidence), advice)
    message = f"{growing:.0%} of each step is work on the samples, which grows with the batch size."
    return _moves_memory(step, advice) or Limit("compute", message, advice)


def _moves_memory(step: Step, advice: list[Advice]) -> Limit | None:
    moved_bytes, ceiling = step.evidence.moved_bytes, step.ceiling
    if not (moved_bytes and ceiling):
        return None
    share = moved_bytes / ceiling.bytes_per_second / step.seconds
    # Above the peak, the tensors stayed in a cache.
    if not max(_LARGE_SHARE, step.flops_ratio or 0) <= share <= 1:
        return None
    message = (
        f"The operations of a step read and write {format_quantity(moved_bytes, 'bytes')}, which "
        f"is {share:.0%} of the {ceiling.name} bandwidth. Caches may serve a part of that."
    )
    return Limit("memory_bandwidth", message, best_advice([gains.fused_operations(share), *advice]))


def _few_threads(evidence: Evidence) -> str:
    return (
        f"PyTorch uses {evidence.threads} of the {evidence.cores} cores that this process may use."
    )


def _judge_by_utilization(step: Step) -> Limit | None:
    busy, ratio = step.gpu_busy_ratio, step.flops_ratio
    if ratio is not None and ratio >= _HIGH_FLOPS_RATIO:
        threads = gains.more_threads(step, min(ratio / _BUSY_GPU, 0.9))
        advice = best_advice([threads, gains.lower_precision(step)])
        if threads:
            return Limit("cpu_threads", _few_threads(step.evidence), advice)
        return Limit("compute", "The device's arithmetic takes most of each step.", advice)
    if step.data_share is None:  # the loader may be the cause of all that follows
        return None
    if busy is not None and busy < _BUSY_GPU:
        message = (
            f"The GPU is idle for {1 - busy:.0%} of the time, and the wait for data is only "
            f"{step.data_share:.0%}. The rest goes to Python and to starting kernels."
        )
        # The GPU's work grows with the batch, and overlaps with the CPU's.
        gain = min(1 / max(busy + step.data_share, 0.01), gains.BATCH_FACTOR)
        fixed_share = (1 - 1 / gain) / (1 - 1 / gains.BATCH_FACTOR)
        return Limit("overhead", message, best_advice([gains.larger_batch(step, fixed_share)]))
    if ratio is not None and ratio < _LOW_FLOPS_RATIO and step.seconds < _SHORT_STEP_SECONDS:
        message = (
            f"A step takes only {format_quantity(step.seconds, 'seconds')}, so most of it goes to "
            "Python, to starting kernels and to the optimiser."
        )
        fixed_share = 1 - ratio / _SMALL_MATRIX_EFFICIENCY - step.data_share
        return Limit("overhead", message, best_advice([gains.larger_batch(step, fixed_share)]))
    return None


def _unknown(step: Step, run: LimitInput) -> Limit:
    missing = []
    if step.data_share is None:
        missing.append("To time the wait for data, write `for batch in run.batches(loader)`.")
    if not step.evidence.flops:
        missing.append(
            "To judge the arithmetic, pass flops_per_sample to measure() and samples to step()."
        )
    elif step.flops_ratio is None:
        missing.append(_missing_peak(step.evidence, step.ceiling, run))
    other = (
        "The wait for data and the matrix products do not explain the time of a step. A profiler "
        "such as torch.profiler shows the other operations, and any wait for other ranks."
    )
    return Limit("unknown", " ".join(missing) or other)


def _missing_peak(evidence: Evidence, ceiling: Ceiling | None, run: LimitInput) -> str:
    if ceiling and ceiling.flops(evidence.precision):
        return str(run.results.params["withheld"]["flops_utilization_ratio"])
    if not evidence.device_name:
        return "The device is not known, so the arithmetic cannot be compared with its peak."
    threads = f" --threads {evidence.threads}" if evidence.threads else ""
    return (
        f"The device's peak in {evidence.precision} is not known. Run `rigscope baseline{threads}`."
    )
