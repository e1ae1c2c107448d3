"""Why a server did not deliver more tokens: the client, the load, its queue, or its hardware."""

import math
from typing import NamedTuple

import msgspec

from rigscope.results.views import ServerFacts, read_view
from rigscope.run.limit import LimitInput, advise, best_advice, throttling_limit
from rigscope.speed.shape import Shape
from rigscope.workloads.serving.server_model import describe_served_model
from rigscope.workloads.serving.settings import ServingSettings
from rigscope.workloads.token_limit import gains
from rigscope.workloads.token_limit.device import (
    Device,
    MissingInputError,
    apple_gpu,
    busy_gpus,
    cpu_device,
    gpu_device,
)
from rigscope.workloads.token_limit.generation import Generation, Timing
from rigscope.workloads.token_limit.judge import (
    hardware_limit,
    nearness,
    record_utilizations,
    with_first,
)
from rigscope_exporter.records.limit import Advice, Limit

_BUSY_CLIENT, _LAG_SHARE = 0.85, 0.5
_MOST_BATCH_GROWTH = 4  # a run says too little about a batch that is larger still
_USEFUL_BATCH_GAIN = 1.5
_KEPT_UP = 0.9  # of the offered rate
_SLOT_FLAGS = {
    "ollama": "OLLAMA_NUM_PARALLEL={}",
    "llama-server": "--parallel {}",
    "vllm": "--max-num-seqs {}",
    "sglang": "--max-running-requests {}",
}


class _Load(NamedTuple):
    """Mean numbers of requests in the server."""

    running: float
    waiting: float
    is_queued: bool


def find_limit(settings: ServingSettings, run: LimitInput) -> Limit:
    facts = run.results.params.get("server", {})
    shape = describe_served_model(settings, facts)
    server = read_view(facts, ServerFacts)
    load, timing, generation, missing = _load(run, server), None, None, ""
    try:
        timing = _timing(run, load)
        generation = _generation(run, server, timing, shape)
    except MissingInputError as error:
        missing = str(error)
    outer = (
        _client(run)
        or throttling_limit(run)
        or _full_cache(run, timing, generation)
        or _queue(run, server, load, timing, generation)
    )
    if generation is None:
        if outer is None:
            return Limit("unknown", missing)
        return msgspec.structs.replace(outer, message=f"{outer.message} {missing}")
    inner = hardware_limit(run, generation, server.engine)
    if outer is None and inner.resource != "cpu_threads":
        outer = _low_load(run, server, load, generation)
    if outer is None:
        return inner
    advice = with_first(next(iter(outer.advice), None), list(inner.advice))
    message = f"{outer.message} {nearness(run, generation)}"
    return Limit(outer.resource, message, advice, inner.roofline)


def _value(run: LimitInput, metric: str) -> float:
    return run.results.value(metric) or 0


def _load(run: LimitInput, server: ServerFacts) -> _Load:
    """By Little's law, the requests in a stage are their rate times the time that it takes."""
    rate = _value(run, "requests_per_second")
    in_flight = rate * _value(run, "e2e_latency_seconds")
    ttft = run.results.metrics.get("ttft_seconds")
    if finding := run.finding("server_queueing"):
        running = min(finding.evidence["running"], server.slots or math.inf)
        has_free_slots = (server.slots or 0) >= _value(run, "peak_concurrency")
        if not has_free_slots:
            return _Load(running, finding.evidence["waiting"], is_queued=True)
    elif server.slots and in_flight >= server.slots + max(0.5, server.slots / 4):
        return _Load(server.slots, in_flight - server.slots, is_queued=True)
    elif server.engine == "ollama" and not server.slots and ttft and ttft.p50 and ttft.min:
        waiting = rate * (ttft.p50 - ttft.min)
        if waiting >= max(1, in_flight / 2):
            return _Load(max(1, in_flight - waiting), waiting, is_queued=True)
    return _Load(min(in_flight, server.slots or math.inf), 0, is_queued=False)


def _timing(run: LimitInput, load: _Load) -> Timing:
    speed, tpot = _value(run, "output_tokens_per_second"), _value(run, "tpot_seconds")
    prompt_tokens = _value(run, "request_tokens") or run.results.params.get("asked_prompt_tokens")
    if not (speed and tpot and prompt_tokens):
        raise MissingInputError(
            "The limit needs the time between generated tokens. Measure an --endpoint that "
            "streams them, with --output-tokens of 2 or more."
        )
    batch, step_seconds = max(1, load.running), tpot
    if batch > 1 and (gaps := run.results.metrics.get("itl_seconds")) and gaps.p50:
        step_seconds = min(tpot, gaps.p50)  # the longer gaps hold other requests' prefill
    rate = _value(run, "requests_per_second")
    steps_per_second = (speed - rate) / batch  # a request's first token comes from its prefill
    decode_share = min(1, steps_per_second * step_seconds / min(1, load.running or 1))
    prefill_seconds = None
    if _value(run, "peak_concurrency") == 1:
        prefill_seconds = _value(run, "server_prefill_seconds") or _value(run, "ttft_seconds")
    elif batch == 1:
        # With a queue, the one slot is never idle, and TTFT is mostly waiting.
        rest_seconds = (1 - decode_share) / rate if load.is_queued else 0
        prefill_seconds = _value(run, "server_prefill_seconds") or rest_seconds
    return Timing(
        prompt_tokens=prompt_tokens,
        output_tokens=_value(run, "reply_tokens") or 1,
        step_seconds=step_seconds,
        batch=batch,
        cached_ratio=_value(run, "cached_prompt_ratio"),
        prefill_seconds=prefill_seconds or None,
        decode_share=decode_share,
    )


def _generation(
    run: LimitInput, server: ServerFacts, timing: Timing, shape: Shape | None
) -> Generation:
    if shape is None:
        raise MissingInputError(
            "The server does not report its model's size. Give the model's config.json or GGUF "
            "file with --model-config."
        )
    device, replicas = _device(run), 1
    if device.gpu_count > 1 and server.engine not in {"ollama", "llama-server"}:
        # Those two run one GPU's layers after another's. Other servers use all their GPUs at once.
        ranks = server.tensor_parallel or device.gpu_count
        shape = msgspec.structs.replace(shape, tensor_parallel=ranks)
        replicas = max(1, device.gpu_count // ranks)
    flops = device.flops_per_second(server.quantization)
    generation = Generation(timing, shape, device, flops, replicas)
    record_utilizations(run, generation)
    return generation


def _device(run: LimitInput) -> Device:
    if busy_gpus(run) or apple_gpu(run):
        return gpu_device(run)
    node = run.hardware.local_node
    # A server that keeps no local CPU busy only passes the requests on, or has an unseen GPU.
    if node and node.host.workload_cpus:
        return cpu_device(run, read_view(run.results.params.get("server"), ServerFacts))
    raise MissingInputError(
        "The server's hardware was not seen. Name its machine's exporter with --telemetry-from, "
        "or its GPUs with --gpus."
    )


def _client(run: LimitInput) -> Limit | None:
    """A client that is only sometimes late spoils the latencies, but not the throughput."""
    if not run.finding("client_saturated"):
        return None
    cpu, lag = _value(run, "client_cpu_ratio"), _value(run, "client_lag_seconds")
    if cpu >= _BUSY_CLIENT:
        message = f"The load generator used {cpu:.0%} of a core, so the server waited for it."
        change = "Double --processes, and give each of them a free core"
        return Limit("client", message, [advise(change, 1, 2)])
    # A stream is late twice for each request: in reading the reply, and in sending the next one.
    late_share = lag / (_value(run, "e2e_latency_seconds") or math.inf)
    if late_share < _LAG_SHARE or not _value(run, "offered_concurrency"):
        return None
    message = f"The load generator waited for a CPU for {late_share:.0%} of a response's time."
    advice = advise("Give the load generator a free core", 1 + late_share / 2, 1 + 2 * late_share)
    return Limit("client", message, [advice])


def _full_cache(
    run: LimitInput, timing: Timing | None, generation: Generation | None
) -> Limit | None:
    if not run.finding("kv_cache_full"):
        return None
    message = "The server's KV cache was full, which limits how many requests run at once."
    if timing is None:
        return Limit("kv_cache", message)
    in_flight = timing.batch + _value(run, "server_waiting_requests")
    factor = min(2, max(in_flight, _value(run, "offered_concurrency")) / timing.batch)
    change = "Double the KV cache's room, with more memory or an 8-bit cache"
    advice = gains.larger_batch(timing, generation, factor, change)
    return Limit("kv_cache", message, best_advice([advice]))


def _queue(
    run: LimitInput,
    server: ServerFacts,
    load: _Load,
    timing: Timing | None,
    generation: Generation | None,
) -> Limit | None:
    if not load.is_queued:
        return None
    message = f"On average {load.waiting:.1f} requests waited while {load.running:.1f} ran."
    if timing is None:
        return Limit("server_queue", message)
    offered = _value(run, "offered_concurrency") or load.running + load.waiting
    wanted = math.ceil(min(offered, _MOST_BATCH_GROWTH * timing.batch) - 0.1)
    flag = _SLOT_FLAGS.get(server.engine or "", "").format(wanted)
    change = f"Let the server run {wanted} requests at once" + (f" (`{flag}`)" if flag else "")
    advice = gains.larger_batch(timing, generation, max(1, wanted / timing.batch), change)
    return Limit("server_queue", message, best_advice([advice]))


def _low_load(
    run: LimitInput, server: ServerFacts, load: _Load, generation: Generation
) -> Limit | None:
    """The server has room for more requests, and they would share its reading of the weights."""
    timing, rate = generation.timing, _value(run, "offered_requests_per_second")
    batch = timing.batch if rate else _value(run, "offered_concurrency") or timing.batch
    factor = max(1, min(_MOST_BATCH_GROWTH, (server.slots or math.inf) / batch))
    change = f"Raise --concurrency to {batch * factor:.0f}"
    advice = gains.larger_batch(timing, generation, factor, change)
    if rate:
        if _value(run, "requests_per_second") < _KEPT_UP * rate:
            return None
        idle_gain = 1 / min(1, load.running or 1)
        low, high = (min(2, idle_gain * gain) for gain in (advice.gain_low, advice.gain_high))
        advice = advise(f"Raise --rate to {2 * rate:.3g}", _KEPT_UP * low, high)
    if not _is_useful(advice):
        return None
    message = f"On average only {load.running:.1f} requests ran, and the server has room for more."
    return Limit("low_concurrency", message, [advice])


def _is_useful(advice: Advice) -> bool:
    return math.sqrt(advice.gain_low * advice.gain_high) >= _USEFUL_BATCH_GAIN
