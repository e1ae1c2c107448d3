"""Chooses how many processes send a load."""

import math
import os
from collections.abc import Callable

from rigscope.workloads.serving.settings import (
    DEFAULT_OUTPUT_TOKENS,
    MOST_PROCESSES,
    ServingSettings,
)
from rigscope_exporter.probes.base import ProbeSettings

_TOKENS_PER_PROCESS_SECOND = 40_000  # about half of what saturates one process
_TOKENS_PER_REQUEST = 30  # sending and recording a request costs as much as reading this many
_STREAMS_PER_PROCESS = 1000
_USUAL_TPOT_SECONDS = 0.01
_SAMPLE_SECONDS = 0.2


def process_count(
    settings: ServingSettings, reply_seconds: float | None, idle_cores: Callable[[], float]
) -> int:
    """`reply_seconds` is how long a reply took in the warm-up. Under load it is seldom less."""
    most = settings.concurrency or MOST_PROCESSES
    if settings.processes:
        return min(settings.processes, most)
    wanted = min(_wanted(settings, reply_seconds), most, MOST_PROCESSES)
    if wanted <= 1:
        return 1
    # One core stays free for the parent process, the telemetry, and a server on this machine.
    return max(1, min(wanted, round(idle_cores()) - 1))


def _wanted(settings: ServingSettings, reply_seconds: float | None) -> int:
    lengths = settings.output_tokens or DEFAULT_OUTPUT_TOKENS
    tokens = (lengths.least + lengths.most) / 2 if settings.generates_tokens else 0
    seconds = reply_seconds or max(1, tokens) * _USUAL_TPOT_SECONDS
    dataset = settings.open_dataset()
    if tokens and not settings.output_tokens and dataset:  # the warm-up's lengths were not its own
        in_file = dataset.description.mean_output_tokens or tokens
        tokens, seconds = in_file, seconds * in_file / tokens
    if think := settings.think_time:
        seconds += (think.least + think.most) / 2 * (1 - 1 / settings.mean_turns)
    rate = min(_offered_rate(settings), (settings.concurrency or math.inf) / seconds)
    if rate == math.inf:
        return 1
    by_tokens = rate * (tokens + _TOKENS_PER_REQUEST) / _TOKENS_PER_PROCESS_SECOND
    return math.ceil(max(by_tokens, rate * seconds / _STREAMS_PER_PROCESS))


def _offered_rate(settings: ServingSettings) -> float:
    """Requests per second. Infinite if the load has no rate."""
    if settings.rate:
        return settings.rate * settings.mean_turns
    dataset = settings.open_dataset()
    if dataset and (checked := dataset.description.checked).seconds:
        return checked.requests / checked.seconds * (settings.trace_speed or 1)
    return math.inf


def idle_cores() -> float:
    """How many of the cores that this process may use are idle now."""
    import psutil  # noqa: PLC0415 - few runs need it

    from rigscope_exporter.probes.inventory.limits import read_limits  # noqa: PLC0415

    busy_percents = psutil.cpu_percent(_SAMPLE_SECONDS, percpu=True)
    cores = len(busy_percents)
    if hasattr(os, "sched_getaffinity") and max(allowed := os.sched_getaffinity(0)) < cores:
        busy_percents = [busy_percents[core] for core in allowed]
    idle = sum(1 - percent / 100 for percent in busy_percents)
    return float(min(idle, read_limits(ProbeSettings(), cores, 0).cpus or cores))
