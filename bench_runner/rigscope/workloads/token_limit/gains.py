"""The gain that each change should bring.

A step takes longer than the peaks allow, and a run does not show what the extra time depends on.
So each range has two ends: the extra time stays as it is, or it shrinks with the work.
"""

import math

from rigscope.run.limit import advise
from rigscope.workloads.token_limit.generation import Generation, Timing
from rigscope_exporter.records.limit import Advice

_GGUF_ENGINES = {"ollama", "llama-server"}
_UNPACKED_BITS = 12  # weights with fewer bits are quantised
# From how many bits a weight on, the next smaller format, and that format's bits.
_SMALLER_GGUF = ((_UNPACKED_BITS, "q8_0", 8.5), (6.5, "q4_K_M", 4.9))
_SMALLER_CHECKPOINT = ((_UNPACKED_BITS, "FP8", 8.0), (6.5, "a 4-bit format such as AWQ", 4.2))
_UNPACKING_SHARE = 0.5  # of the saved reading time, which unpacking the weights may take back
_USUAL_RATIOS = (0.4, 0.8)  # of the peak bandwidth, which good kernels reach while they read
_SMALL_BATCH = 32  # up to here, a GPU's extra time is mostly the starting of kernels
# Threads wait for each other after each operation of a layer. This is what a virtual machine lost.
_LAYER_WAIT_SECONDS = 150e-6
_NOISE = 1.1  # between two runs of the same server


def _advise(change: str, low: float, high: float) -> Advice:
    """No range is narrower than the noise on both of its sides."""
    return advise(change, min(low, high / _NOISE**2), high)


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
    # On a GPU, the rest of a slow step is the host's work, which smaller weights do not change.
    reading = min(1, run.bandwidth_ratio / _USUAL_RATIOS[0]) if run.device.gpu_count else 1
    at_peaks = min(_saving_gain(saved) / run.bandwidth_ratio, 1 / (run.flops_ratio or 1e-9))
    high = min(_saving_gain(saved * reading), at_peaks)
    if run.timing.overall_gain(high) < _NOISE:
        return None
    high = min(high * _NOISE, at_peaks)
    change = f"Quantise the model to {name}, which costs some accuracy"
    return _advise(change, *map(run.timing.overall_gain, (min(low, high), high)))


def more_threads(run: Generation, engine: str | None) -> Advice | None:
    device = run.device
    if device.threads >= device.cores:
        return None
    most = device.cores / device.threads
    # Cores share the memory, and a virtual machine's "cores" may share their arithmetic too.
    reading = multiplying = math.sqrt(most)
    high = most
    if all_cores := device.ceiling_of_cores:
        reading = min(max(all_cores.bytes_per_second / device.ceiling.bytes_per_second, 1), most)
        high = min(most, reading / run.bandwidth_ratio)
        if (flops := all_cores.flops("float32")) and run.flops_per_second:
            multiplying = min(max(flops / run.flops_per_second, 1), multiplying)
    waiting = (run.shape.layers or 0) * _LAYER_WAIT_SECONDS / run.timing.step_seconds
    low = _saving_gain(run.bandwidth_ratio * (1 - 1 / reading) - waiting)
    how = {
        "ollama": f" (`PARAMETER num_thread {device.cores}` in the Modelfile)",
        "llama-server": f" (`--threads {device.cores}`)",
    }
    return _advise(
        f"Give the server {device.cores} threads{how.get(engine or '', '')}",
        run.timing.overall_gain(low, multiplying),
        run.timing.overall_gain(high, most),
    )


def free_cpus(threads: int, share: float) -> Advice:
    """The threads got this share of their time. Several of them also wait for each other."""
    gain = 1 / share
    return _advise("Stop the other programs", gain / _NOISE, gain * (2 if threads > 1 else _NOISE))


def faster_kernels(run: Generation) -> Advice:
    return _advise(
        "Use a build of the server that has this CPU's vector instructions",
        *(ratio / max(run.bandwidth_ratio, run.flops_ratio or 0) for ratio in _USUAL_RATIOS),
    )


def larger_batch(timing: Timing, run: Generation | None, factor: float, change: str) -> Advice:
    """A step reads the weights once, however many sequences it has. All else may grow."""
    step = timing.step_seconds
    # A token of a batch cannot cost less than a token of a prompt, which is the best batch.
    shortest = max(step, factor * timing.batch * (timing.prefill_token_seconds or 0))
    longest = factor * step
    if run:
        least, least_then = (run.least_seconds(run.decode(by)) for by in (1, factor))
        shortest = max(shortest, least_then + max(0, step - least))
        if run.device.gpu_count and factor * timing.batch <= _SMALL_BATCH:
            longest = least_then + (step - least) * math.sqrt(factor)
        elif run.device.gpu_count or run.bits_per_weight >= _UNPACKED_BITS:
            longest = least_then + (step - least) * factor
        # Otherwise a CPU may unpack the weights again for each sequence, and then shares nothing.
    steps = (max(shortest, longest), shortest)
    return _advise(change, *(timing.overall_gain(factor * step / s) for s in steps))


def shorter_context(run: Generation) -> Advice:
    """The prompts are halved, which also halves prefill at least."""
    timing = run.timing
    context_factor = 1 - timing.prompt_tokens / 2 / timing.context_tokens
    saved = 1 - run.decode(context_factor=context_factor).bytes / run.decode().bytes
    # At most, all the time beyond reading the weights is attention.
    beyond_weights = 1 - run.bandwidth_ratio * (1 - run.kv_share)
    most_saved = max(saved, beyond_weights * (1 - context_factor))
    whole, half = (run.shape.prefill(timing.prompt_tokens / parts).flops for parts in (1, 2))
    return _advise(
        f"Halve the prompts, to {timing.prompt_tokens / 2:.0f} tokens",
        timing.overall_gain(_saving_gain(saved * run.bandwidth_ratio), min(1.6, whole / half)),
        timing.overall_gain(_saving_gain(most_saved), 1.25 * whole / half),
    )


def all_on_gpu(timing: Timing, step_bytes: float, gpu_bytes_per_second: float) -> Advice:
    at_peak = timing.step_seconds * gpu_bytes_per_second / step_bytes
    return _advise(
        "Fit the whole model on the GPU: free GPU memory, or lower --num-ctx",
        *(at_peak * ratio for ratio in _USUAL_RATIOS),
    )
