"""Names the hardware limit of a generation, and says how near its ceiling it was."""

import msgspec

from rigscope.run.limit import LimitInput, add_utilizations, best_advice
from rigscope.workloads.token_limit import gains
from rigscope.workloads.token_limit.device import MissingInputError
from rigscope.workloads.token_limit.generation import Generation
from rigscope_exporter.records.limit import Advice, Limit, Resource
from rigscope_exporter.records.units import format_quantity

_CEILING, _OUTPUT = "ceiling_output_tokens_per_second", "output_tokens_per_second"
_PREFILL = "prefill_flops_utilization_ratio"
_USEFUL_THREAD_GAIN = 1.3
_KV_SHARE, _PREFILL_SHARE = 1 / 3, 0.5
_LEAST_RATIO = 0.25  # of a peak. Below it, that peak does not explain the speed.


def record_utilizations(run: LimitInput, generation: Generation) -> None:
    """Raises MissingInputError if the run was faster than its peaks allow."""
    results, source = run.results, generation.device.ceiling.source
    results.params["model_shape"] = msgspec.json.decode(msgspec.json.encode(generation.shape))
    cause = (
        "The peak may have been measured on a busy machine, the model's size may be wrong, or the "
        "server may decode speculatively."
    )
    ratios = {"memory_bandwidth_utilization_ratio": generation.bandwidth_ratio}
    if not add_utilizations(results, ratios, cause):
        threads = f" --threads {generation.device.threads}" if generation.device.threads else ""
        raise MissingInputError(
            "Decoding was faster than the peak memory bandwidth allows. Measure the peak again "
            f"with `rigscope baseline{threads}` while the machine is idle."
        )
    cause = "The server may multiply with fewer bits than the peak was measured with."
    for metric, ratio in (
        ("flops_utilization_ratio", generation.flops_ratio),
        (_PREFILL, generation.prefill_flops_ratio),
    ):
        if ratio and add_utilizations(results, {metric: ratio}, cause):
            results.sources[metric] = source
    results.sources |= dict.fromkeys(ratios, source)
    ceiling = generation.ceiling_tokens_per_second
    if ceiling >= (results.value(_OUTPUT) or 0):
        results.add({_CEILING: ceiling}, source)


def nearness(run: LimitInput, generation: Generation) -> str:
    """How near the peaks decoding and prefill were. Call `record_utilizations` first."""
    device, results = generation.device, run.results
    speed = format_quantity(generation.bytes_per_second, "bytes/s")
    about = "about " if generation.shape.is_estimated else ""
    each = " on each GPU" if generation.shape.tensor_parallel > 1 else ""
    text = (
        f"Decoding reads {about}{speed}{each}, {generation.bandwidth_ratio:.0%} of the "
        f"{device.ceiling.name} of {device.name}."
    )
    if (flops := results.value("flops_utilization_ratio") or 0) > generation.bandwidth_ratio:
        text += f" It uses {flops:.0%} of the peak compute."
    if prefill := results.value(_PREFILL):
        text += f" Prefill uses {prefill:.0%} of the peak compute."
    if ceiling := results.value(_CEILING):
        text += f" The ceiling is {format_quantity(ceiling, 'tokens/s')}."
    return text


def hardware_limit(run: LimitInput, generation: Generation, engine: str | None) -> Limit:
    """The first piece of advice is the one that addresses the limit."""
    threads = gains.more_threads(generation, engine)
    weights = gains.smaller_weights(generation, engine)
    timing, context = generation.timing, None
    if generation.kv_share >= _KV_SHARE or timing.prefill_share >= _PREFILL_SHARE / 2:
        context = gains.shorter_context(generation)
    resource, reason = _resource(run, generation, threads)
    fixes = {"cpu_threads": threads, "kv_cache": context, "compute": context}
    first = fixes.get(resource, weights)
    message = f"{reason} {nearness(run, generation)}".strip()
    advice = with_first(first, [threads, weights, context])
    if not advice:
        message += " Only a smaller model or faster hardware would help much."
    return Limit(resource, message, advice, generation.roofline())


def with_first(first: Advice | None, others: list[Advice | None]) -> list[Advice]:
    rest = best_advice(advice for advice in others if advice is not first)
    return [*best_advice([first]), *rest][:2]


def _resource(
    run: LimitInput, generation: Generation, threads: Advice | None
) -> tuple[Resource, str]:
    device, timing = generation.device, generation.timing
    bandwidth, flops = generation.bandwidth_ratio, generation.flops_ratio or 0
    if threads and threads.gain_high >= _USEFUL_THREAD_GAIN:
        return "cpu_threads", f"The server uses {device.threads} of {device.cores} cores."
    if timing.prefill_share >= _PREFILL_SHARE:
        return "compute", f"Prefill takes {timing.prefill_share:.0%} of the server's time."
    if generation.kv_share >= _KV_SHARE:
        return "kv_cache", (
            f"At a context of {timing.context_tokens:.0f} tokens, the KV cache is "
            f"{generation.kv_share:.0%} of what each step reads."
        )
    if max(bandwidth, flops) >= _LEAST_RATIO:
        return "memory_bandwidth" if bandwidth >= flops else "compute", ""
    if device.threads and run.finding("cpu_contention"):
        return "overhead", "Other programs took the CPUs."
    return "overhead", "Most of each step is spent on neither reading nor multiplying."
