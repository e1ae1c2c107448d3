"""The gain that each change should bring.

A step takes longer than the peaks allow, and a run does not show what the extra time depends on.
So each range has two ends: the extra time stays as it is, or it shrinks with the work.
"""

import math

from rigscope.run.limit import advise
from rigscope.workloads.token_limit.generation import Generation, Timing
from rigscope_exporter.records.limit import Advice

_GGUF_ENGINES = {"ollama", "llama-server"}
# From how many bits a weight on, the next smaller format, and that format's bits.
_SMALLER_GGUF = ((12, "q8_0", 8.5), (6.5, "q4_K_M", 4.9))
_SMALLER_CHECKPOINT = ((12, "FP8", 8.0), (6.5, "a 4-bit format such as AWQ", 4.2))
_UNPACKING_SHARE = 0.5  # of the saved reading time, which unpacking the weights may take back
_GPU_BANDWIDTH_RATIOS = (0.4, 0.8)  # that decoding reaches when a model is wholly on a GPU


def _saving_gain(share: float) -> float:
    return 1 / (1 - share)


def smaller_weights(run: Generation, engine: str | None) -> Advice | None:
    formats, bits = (
        _SMALLER_GGUF if engine in _GGUF_ENGINES else _SMALLER_CHECKPOINT,
        run.bits_per_weight,
    )
    name, new_bits = next(((n, new) for least, n, new in formats if bits >= least), ("", 0))
    if not name:
        return None
    saved = (1 - run.kv_share) * (1 - new_bits / bits)  # of a step's bytes
    low = _saving_gain(saved * run.bandwidth_ratio * (1 - _UNPACKING_SHARE))
    high = min(_saving_gain(saved), 1 / (run.flops_ratio or 1e-9))
    change = f"Quantise the model to {name}, which costs some accuracy"
    return advise(change, *map(run.timing.overall_gain, (min(low, high), high)))


def more_threads(run: Generation, engine: str | None) -> Advice | None:
    device = run.device
    if device.threads >= device.cores:
        return None
    most = device.cores / device.threads
    if all_cores := device.ceiling_of_cores:
        bandwidth_gain = all_cores.bytes_per_second / device.ceiling.bytes_per_second
        bandwidth_gain = min(max(bandwidth_gain, 1), most)
        high = min(most, bandwidth_gain / run.bandwidth_ratio)
    else:
        bandwidth_gain, high = math.sqrt(most), most
    low = _saving_gain(run.bandwidth_ratio * (1 - 1 / bandwidth_gain))
    how = {
        "ollama": f" (`PARAMETER num_thread {device.cores}` in the Modelfile)",
        "llama-server": f" (`--threads {device.cores}`)",
    }
    return advise(
        f"Give the server {device.cores} threads{how.get(engine or '', '')}",
        run.timing.overall_gain(low, math.sqrt(most)),
        run.timing.overall_gain(high, most),
    )


def larger_batch(timing: Timing, run: Generation | None, factor: float, change: str) -> Advice:
    """A step reads the weights once, however many sequences it has. All else may grow."""
    step = timing.step_seconds
    # A token of a batch cannot cost less than a token of a prompt, which is the best batch.
    new_tokens = max(1, timing.prompt_tokens * (1 - timing.cached_ratio))
    shortest = max(step, factor * timing.batch * (timing.prefill_seconds or 0) / new_tokens)
    shared = 0.0
    if run:
        bandwidth = run.device.ceiling.bytes_per_second
        more_bytes = run.decode(factor).bytes - run.decode().bytes
        shared = (factor * run.decode().bytes - run.decode(factor).bytes) / bandwidth
        shortest = max(shortest, step + more_bytes / bandwidth)
        shortest = max(shortest, run.least_seconds(run.decode(factor)))
    longest = max(shortest, factor * step - shared)
    return advise(change, *(timing.overall_gain(factor * step / s) for s in (longest, shortest)))


def shorter_context(run: Generation) -> Advice:
    """The prompts are halved, which also halves prefill at least."""
    timing = run.timing
    context_factor = 1 - timing.prompt_tokens / 2 / timing.context_tokens
    saved = 1 - run.decode(context_factor=context_factor).bytes / run.decode().bytes
    # At most, all the time beyond reading the weights is attention.
    beyond_weights = 1 - run.bandwidth_ratio * (1 - run.kv_share)
    most_saved = max(saved, beyond_weights * (1 - context_factor))
    whole, half = (run.shape.prefill(timing.prompt_tokens / parts).flops for parts in (1, 2))
    return advise(
        f"Halve the prompts, to {timing.prompt_tokens / 2:.0f} tokens",
        timing.overall_gain(_saving_gain(saved * run.bandwidth_ratio), min(1.6, whole / half)),
        timing.overall_gain(_saving_gain(most_saved), 1.25 * whole / half),
    )


def all_on_gpu(timing: Timing, step_bytes: float, gpu_bytes_per_second: float) -> Advice:
    at_peak = timing.step_seconds * gpu_bytes_per_second / step_bytes
    return advise(
        "Fit the whole model on the GPU: free GPU memory, or lower --num-ctx",
        *(at_peak * ratio for ratio in _GPU_BANDWIDTH_RATIOS),
    )
