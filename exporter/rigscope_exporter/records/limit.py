"""The limit of a run: why it was not faster, and what would make it faster."""

from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta

from rigscope_exporter.records.record import Record

Resource = Literal[
    "memory_bandwidth",
    "compute",
    "cpu_threads",
    "offload",
    "low_concurrency",
    "server_queue",
    "kv_cache",
    "data_loading",
    "communication",
    "overhead",
    "throttling",
    "client",
    "unknown",
]


class AboutResource(NamedTuple):
    title: str
    usual_fix: str  # for places that do not have the run's own advice


# fmt: off
RESOURCES: dict[Resource, AboutResource] = {
    "memory_bandwidth":
        AboutResource("Memory bandwidth", "Use smaller weights, a larger batch or faster memory."),
    "compute":
        AboutResource("Compute", "Use shorter prompts, a lower precision or a faster device."),
    "cpu_threads":
        AboutResource("CPU threads", "Give the workload one thread for each core."),
    "offload":
        AboutResource("Offload to the CPU", "Fit the whole model in GPU memory."),
    "low_concurrency":
        AboutResource("Low concurrency", "Send more requests at once, or use a larger batch."),
    "server_queue":
        AboutResource("Server queue", "Let the server run more requests at once."),
    "kv_cache":
        AboutResource("KV cache", "Use shorter contexts, or give the KV cache more memory."),
    "data_loading":
        AboutResource("Data loading", "Prepare the batches in more workers."),
    "communication":
        AboutResource("Communication", "Fix the slowest rank or link, or synchronise less often."),
    "overhead":
        AboutResource("Fixed overhead", "Do more work in each step."),
    "throttling":
        AboutResource("Throttling", "Improve the GPU's cooling, or raise its power limit."),
    "client":
        AboutResource("Load generator", "Give the load generator more processes and free cores."),
    "unknown":
        AboutResource("Unknown", "An input was missing. The run's own message names it."),
}
# fmt: on
MAX_ADVICE = 2

PeakSource = Literal["baseline", "short_baseline", "nominal"]
Positive = Annotated[float, Meta(gt=1e-9, lt=1e24)]


class Advice(msgspec.Struct, frozen=True):
    change: str  # an imperative sentence, without its full stop
    gain_low: Positive  # factors on the headline speed: 1.5 is 50% faster
    gain_high: Positive


class Point(msgspec.Struct, frozen=True):
    """What one phase of a run achieved."""

    phase: Literal["prefill", "decode", "training"]
    flops_per_byte: Positive
    flops_per_second: Positive


class Roofline(msgspec.Struct, frozen=True):
    """The peaks of all the run's devices together, and the run's phases below them."""

    source: PeakSource
    bytes_per_second: Positive
    flops_per_second: Positive
    points: Annotated[list[Point], Meta(max_length=3)] = []


class Limit(msgspec.Struct, frozen=True):
    resource: Resource
    message: str = ""  # what limits the run, and how near the ceiling it is
    advice: Annotated[list[Advice], Meta(max_length=MAX_ADVICE)] = []  # the best first
    roofline: Roofline | None = None


def limit_of(record: Record) -> Limit | None:
    """None also where another program used the field `limit` for something else."""
    try:
        return msgspec.convert(record.limit, Limit) if record.limit else None
    except msgspec.ValidationError:
        return None


def format_gain(advice: Advice) -> str:
    """Such as `1.4 to 2.0 times`. Small gains need one more digit."""
    digits = 2 if advice.gain_high < 1.5 else 1
    return f"{advice.gain_low:.{digits}f} to {advice.gain_high:.{digits}f} times"
