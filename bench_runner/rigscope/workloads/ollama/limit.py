"""Why an Ollama model did not generate faster."""

import importlib.metadata
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from rigscope.findings.base import CLAIMED_ON_GPU
from rigscope.results.facts import ALL_ON_GPU
from rigscope.results.views import ServerFacts, read_view
from rigscope.run.context import PlanContext
from rigscope.run.limit import LimitInput, best_advice, throttling_limit
from rigscope.run.options import parse_path
from rigscope.speed.shape import Shape
from rigscope.speed.sources import read_shape, stored_shape
from rigscope.telemetry.machine import inventory_now
from rigscope.workloads.baseline.ceiling import take_ceiling
from rigscope.workloads.baseline.plan import may_have_gpu
from rigscope.workloads.ollama.settings import OllamaSettings
from rigscope.workloads.token_limit import gains
from rigscope.workloads.token_limit.device import Device, MissingInputError, cpu_device, gpu_device
from rigscope.workloads.token_limit.generation import Generation, Timing, resized
from rigscope.workloads.token_limit.judge import hardware_limit, nearness, record_utilizations
from rigscope_exporter.records.limit import Limit


def take_ceilings(thread_counts: Iterable[int | None], context: PlanContext) -> None:
    """Before any model is loaded. The peak of all cores shows what more threads would gain."""
    for threads in dict.fromkeys([*thread_counts, None]):
        take_ceiling(context.options, context.note, threads=threads)
    if not (may_have_gpu() and _has_gpu_torch()):
        return
    gpus = inventory_now(context.options.probe_settings()).gpus
    # With several models of GPU, torch's numbering would not say which one is measured.
    if len({gpu.model for gpu in gpus}) == 1 and (model := gpus[0].model):
        device, name = ("mps", "mps") if gpus[0].vendor == "apple" else ("cuda:0", model)
        take_ceiling(context.options, context.note, device, name, precision="float16")


def _has_gpu_torch() -> bool:
    try:
        return not importlib.metadata.version("torch").endswith("+cpu")
    except importlib.metadata.PackageNotFoundError:
        return False


def find_limit(settings: OllamaSettings, run: LimitInput) -> Limit:
    if run.finding("cpu_offload"):
        return _offload(settings, run)
    throttled = throttling_limit(run)
    try:
        device = _device(run)
        flops = device.flops_per_second(None)
        generation = Generation(_timing(run), _shape(settings, run), device, flops)
        record_utilizations(run, generation)
    except MissingInputError as error:
        return throttled or Limit("unknown", str(error))
    if throttled:
        message = f"{throttled.message} {nearness(run, generation)}"
        return msgspec.structs.replace(throttled, message=message, roofline=generation.roofline())
    return hardware_limit(run, generation, "ollama")


def _timing(run: LimitInput) -> Timing:
    value = run.results.value
    speed, prompt_tokens = value("output_tokens_per_second"), value("request_tokens")
    if not (speed and prompt_tokens):
        raise MissingInputError("The output speed is unknown. Raise --output-tokens.")
    prompt_speed = value("prompt_tokens_per_second")
    return Timing(
        prompt_tokens=prompt_tokens,
        output_tokens=value("reply_tokens") or 1,
        step_seconds=1 / speed,
        prefill_seconds=prompt_tokens / prompt_speed if prompt_speed else None,
    )


def _shape(settings: OllamaSettings, run: LimitInput) -> Shape:
    if settings.model_config:
        given = read_shape(parse_path(settings.model_config))
        return resized(given, run.results.params.get("size_bytes"))
    if shape := stored_shape(run.results.params):
        return shape
    what = (
        "how many experts a token uses" if run.results.params.get("has_experts") else "the layers"
    )
    raise MissingInputError(f"Ollama does not report {what} of this model. Give --model-config.")


def _device(run: LimitInput) -> Device:
    on_gpu = run.results.value("model_on_gpu_ratio")
    if on_gpu is None:
        raise MissingInputError("Ollama did not say where the model was loaded. Update Ollama.")
    if on_gpu >= ALL_ON_GPU:
        return gpu_device(run, counts_idle=True)
    if not run.hardware.local_node:
        raise MissingInputError("The peaks of the server's CPU are unknown. Run rigscope there.")
    return cpu_device(run, read_view(run.results.params.get("server"), ServerFacts))


def _offload(settings: OllamaSettings, run: LimitInput) -> Limit:
    """Two devices shared the work, so no one utilisation describes the run."""
    on_gpu = 0 if CLAIMED_ON_GPU in run.results.params else run.results.value("model_on_gpu_ratio")
    message = "The whole model ran on the CPU, although the machine has a GPU."
    if on_gpu:
        message = f"The CPU ran {1 - on_gpu:.0%} of the model, and each token waits for that part."
    advice = None
    with suppress(MissingInputError):
        timing, ceiling = _timing(run), gpu_device(run, counts_idle=True).ceiling
        step_bytes = _shape(settings, run).decode(timing.context_tokens).bytes
        advice = gains.all_on_gpu(timing, step_bytes, ceiling.bytes_per_second)
    return Limit("offload", message, best_advice([advice]))
