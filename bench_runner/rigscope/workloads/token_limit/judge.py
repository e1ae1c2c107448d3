"""Names the hardware limit of a generation, and says how near its ceiling it was."""

from typing import NamedTuple

import msgspec

from rigscope.run.limit import LimitInput, add_utilizations, best_advice
from rigscope.workloads.token_limit import gains
from rigscope.workloads.token_limit.device import MissingInputError
from rigscope.workloads.token_limit.generation import Generation
from rigscope_exporter.records.limit import MAX_ADVICE, Advice, Limit, Resource
from rigscope_exporter.records.units import format_quantity

_CEILING, _OUTPUT = "ceiling_output_tokens_per_second", "output_tokens_per_second"
_BANDWIDTH, _PREFILL = "memory_bandwidth_utilization_ratio", "prefill_flops_utilization_ratio"
# A measured peak varies by this much. A run just above it has no ratio, but is clearly at the peak.
_MOST_PEAK_DRIFT = 1.2
_USEFUL_THREAD_GAIN = 1.3
_KV_SHARE, _PREFILL_SHARE = 1 / 3, 0.5
_LEAST_RATIO = 0.25  # of a peak. Below it, that peak does not explain the speed.
# A prompt's token shares its reading of the weights. If it still takes this share of a decoding
# step, then reading is not what takes the time.
_SLOW_KERNEL_SHARE = 0.5
_LEAST_FREE_CPUS = 0.05


def record_utilizations(run: LimitInput, generation: Generation) -> None:
    """Raises MissingInputError if the run was faster than its peaks allow."""
    results, source = run.results, generation.device.ceiling.source
    results.params["model_shape"] = msgspec.json.decode(msgspec.json.encode(generation.shape))
    cause = (
        "The peak may have been measured on a busy machine, the model's size may be wrong, or the "
        "server may decode speculatively."
    )
    ratios = {_BANDWIDTH: generation.unchecked_bandwidth_ratio}
    is_possible = add_utilizations(results, ratios, cause)
    if ratios[_BANDWIDTH] > (1 if source == "nominal" else _MOST_PEAK_DRIFT):
        threads = f" --threads {generation.device.threads}" if generation.device.threads else ""
        raise MissingInputError(
            "Decoding was faster than the peak memory bandwidth allows. Unless the server decodes "
            "speculatively, check the model's size with --model-config, or measure the peak again "
            f"with `rigscope baseline{threads}` while the machine is idle."
        )
    cause = "The server may multiply with fewer bits than the peak was measured with."
    for metric, ratio in (
        ("flops_utilization_ratio", generation.flops_ratio),
        (_PREFILL, generation.prefill_flops_ratio),
    ):
        if ratio and add_utilizations(results, {metric: ratio}, cause):
            results.sources[metric] = source
    if not is_possible:
        return
    results.sources[_BANDWIDTH] = source
    ceiling = generation.ceiling_tokens_per_second
    if ceiling >= (results.value(_OUTPUT) or 0):
        results.add({_CEILING: ceiling}, source)


def nearness(run: LimitInput, generation: Generation) -> str:
    """How near the peaks decoding and prefill were. Call `record_utilizations` first."""
    device, results = generation.device, run.results
    speed = format_quantity(generation.bytes_per_second, "bytes/s")
    about = "about " if generation.shape.is_estimated else ""
    each = " on each GPU" if generation.shape.tensor_parallel > 1 else ""
    share = f"{ratio:.0%} of" if (ratio := results.value(_BANDWIDTH)) else "at least as much as"
    text = (
        f"Decoding reads {about}{speed}{each}, {share} the {device.ceiling.name} of {device.name}."
    )
    if (flops := results.value("flops_utilization_ratio") or 0) > generation.bandwidth_ratio:
        text += f" It uses {flops:.0%} of the peak compute."
    if prefill := results.value(_PREFILL):
        text += f" Prefill uses {prefill:.0%} of the peak compute."
    if ceiling := results.value(_CEILING):
        text += f" The ceiling is {format_quantity(ceiling, 'tokens/s')}."
    return text


class _Verdict(NamedTuple):
    resource: Resource
    reason: str
    fix: Advice | None


class _Changes(NamedTuple):
    threads: Advice | None
    weights: Advice | None
    context: Advice | None


def hardware_limit(run: LimitInput, generation: Generation, engine: str | None) -> Limit:
    """The first piece of advice is the one that addresses the limit."""
    is_long = (
        generation.kv_share >= _KV_SHARE or generation.timing.prefill_share >= _PREFILL_SHARE / 2
    )
    changes = _Changes(
        gains.more_threads(generation, engine),
        gains.smaller_weights(generation, engine),
        gains.shorter_context(generation) if is_long else None,
    )
    verdict = _lacks_cpus(run, generation, changes) or _judge_device(generation, changes)
    message = f"{verdict.reason} {nearness(run, generation)}".strip()
    advice = with_first(verdict.fix, list(changes))
    if not advice and verdict.resource == "overhead":
        message += " Several requests at once would share that time."
    elif not advice:
        message += " Only a smaller model or faster hardware would help much."
    return Limit(verdict.resource, message, advice, generation.roofline())


def with_first(first: Advice | None, others: list[Advice | None]) -> list[Advice]:
    rest = best_advice(advice for advice in others if advice is not first)
    return [*best_advice([first]), *rest][:MAX_ADVICE]


def _lacks_cpus(run: LimitInput, generation: Generation, changes: _Changes) -> _Verdict | None:
    device, contention = generation.device, run.finding("cpu_contention")
    if device.threads and contention:
        cpus, others = contention.evidence["cpus"], contention.evidence["other_cpus"]
        share = max(cpus - others, _LEAST_FREE_CPUS) / device.threads
        if share * _USEFUL_THREAD_GAIN <= 1:
            reason = f"Other programs took {others:.1f} of the {cpus:g} CPUs."
            return _Verdict("cpu_threads", reason, gains.free_cpus(device.threads, share))
    if changes.threads and changes.threads.gain_high >= _USEFUL_THREAD_GAIN:
        reason = f"The server uses {device.threads} of {device.cores} cores."
        return _Verdict("cpu_threads", reason, changes.threads)
    return None


def _judge_device(generation: Generation, changes: _Changes) -> _Verdict:
    timing = generation.timing
    bandwidth, flops = generation.bandwidth_ratio, generation.flops_ratio or 0
    is_far_from_peaks = max(bandwidth, flops) < _LEAST_RATIO
    token_share = (timing.prefill_token_seconds or 0) / timing.step_seconds
    if is_far_from_peaks and generation.device.threads and token_share >= _SLOW_KERNEL_SHARE:
        reason = "Prompts are read hardly faster than replies are written, so arithmetic is slow."
        return _Verdict("compute", reason, gains.faster_kernels(generation))
    if timing.prefill_share >= _PREFILL_SHARE:
        reason = f"Prefill takes {timing.prefill_share:.0%} of the server's time."
        return _Verdict("compute", reason, changes.context)
    if generation.kv_share >= _KV_SHARE:
        reason = (
            f"At a context of {timing.context_tokens:.0f} tokens, the KV cache is "
            f"{generation.kv_share:.0%} of what each step reads."
        )
        return _Verdict("kv_cache", reason, changes.context)
    if is_far_from_peaks:
        reason = "The server's own code takes most of each step, and no peak is near."
        return _Verdict("overhead", reason, changes.weights)
    if bandwidth >= flops:
        return _Verdict("memory_bandwidth", "", changes.weights)
    return _Verdict("compute", "", changes.context)
