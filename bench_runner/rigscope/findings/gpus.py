"""Rules about the workload's GPUs."""

import statistics
from collections.abc import Iterator
from typing import Any

from rigscope.findings.base import CLAIMED_ON_GPU, LEAST_SECONDS, Observation, Rule, RuleInput
from rigscope.telemetry.summary import GpuSummary, Throttle
from rigscope_exporter.records.units import format_quantity

_THERMAL_SHARE = 0.1
_CAPPED_SHARE, _CAPPED_CLOCK = 0.25, 0.9  # a busy GPU often touches its cap and loses nothing
_STARVED = 0.3
_STRAGGLER_SHARE, _STRAGGLER_GAP = 0.7, 0.2
FOREIGN_BUSY, _FOREIGN_MEMORY = 0.05, 0.1  # a desktop's own processes stay under these


def _sampled(run: RuleInput) -> list[GpuSummary]:
    return [gpu for gpu in run.node.chosen if gpu.seconds >= LEAST_SECONDS]


def _busy(run: RuleInput) -> list[tuple[GpuSummary, float]]:
    return [(g, g.utilization_ratio) for g in _sampled(run) if g.utilization_ratio is not None]


def _tells_reasons(run: RuleInput) -> bool:
    """Only NVIDIA's driver always reports throttling and each process's use of the GPU."""
    return {gpu.vendor for gpu in _sampled(run)} == {"nvidia"}


def about(gpu: GpuSummary, **evidence: Any) -> dict[str, Any]:
    return {"gpu": gpu.index, "uuid": gpu.uuid, **evidence}


def _throttled(gpu: GpuSummary, throttle: Throttle, how: str, advice: str) -> Observation:
    now, most = throttle.clock_hertz, gpu.max_clock_hertz
    clocks = f" ({now / 1e6:.0f} of {most / 1e6:.0f} MHz)" if now and most else ""
    message = f"GPU {gpu.index} was {how} for {throttle.share:.0%} of the run{clocks}. {advice}"
    return message, about(gpu, share=throttle.share, clock_hertz=now, max_clock_hertz=most)


def _thermal(run: RuleInput) -> Iterator[Observation]:
    for gpu in _sampled(run):
        if gpu.thermal and gpu.thermal.share >= _THERMAL_SHARE:
            yield _throttled(gpu, gpu.thermal, "thermally throttled", "Check its cooling.")


def _is_at_highest_limit(gpu: GpuSummary) -> bool:
    """Then the GPU works as it was designed to, and there is nothing to raise."""
    limit, highest = gpu.power_limit_watts, gpu.max_power_limit_watts
    return bool(limit and highest and limit >= highest)


def _power_capped(run: RuleInput) -> Iterator[Observation]:
    for gpu in _sampled(run):
        cap = gpu.power_cap
        if cap and cap.share >= _CAPPED_SHARE and not _is_at_highest_limit(gpu):
            known = cap.clock_hertz and gpu.max_clock_hertz
            if not known or (cap.clock_hertz or 0) <= _CAPPED_CLOCK * (gpu.max_clock_hertz or 0):
                advice = "Raise its limit with `nvidia-smi -pl`, if its supply and cooling allow."
                yield _throttled(gpu, cap, "throttled by its power limit", advice)


def _starved(run: RuleInput) -> Iterator[Observation]:
    busy = [ratio for _, ratio in _busy(run)]
    explained = CLAIMED_ON_GPU in run.params or (
        "model_on_gpu_ratio" in run.metrics and run.metrics["model_on_gpu_ratio"].value < 1
    )
    if busy and statistics.mean(busy) < _STARVED and not explained:
        usual = "Look at what feeds them: the CPU, the disks or the network."
        advice = run.advice.get("gpu_starved", usual)
        if run.node.workload_gpus_reason in {"all", "kind"} and max(busy) >= _STARVED:
            advice = "If it uses only some of them, name those with --gpus."
        mean = statistics.mean(busy)
        message = f"The workload's GPUs were busy for only {mean:.0%} of the run. {advice}"
        yield message, {"utilization_ratio": mean, "uuids": run.node.workload_gpu_uuids}


def _straggler(run: RuleInput) -> Iterator[Observation]:
    busy = _busy(run)
    if len(busy) < 2:
        return
    for gpu, ratio in busy:
        peers = statistics.median(other for peer, other in busy if peer is not gpu)
        if ratio < _STRAGGLER_SHARE * peers and peers - ratio >= _STRAGGLER_GAP:
            message = (
                f"GPU {gpu.index} was busy for {ratio:.0%} of the run, and its peers for "
                f"{peers:.0%}. Check its share of the work, and the CPU and link that feed it."
            )
            yield message, about(gpu, utilization_ratio=ratio, peers_utilization_ratio=peers)


def _foreign(run: RuleInput) -> Iterator[Observation]:
    # If none of its own was seen, the workload may be the one in the container: `docker run`.
    found_own = any(gpu.used_by_workload for gpu in run.node.gpus)
    if not run.node.pids_match:
        return
    for gpu in _sampled(run):
        for other in gpu.strangers:
            busy, held = other.utilization_ratio or 0, other.peak_memory_bytes or 0
            large = gpu.memory_total_bytes and held >= _FOREIGN_MEMORY * gpu.memory_total_bytes
            if (busy >= FOREIGN_BUSY or large) and (found_own or not other.in_other_container):
                took = [] if other.utilization_ratio is None else [f"{busy:.0%} of the time"]
                if held:
                    took.append(format_quantity(held, "bytes"))
                message = (
                    f"Another process, {other.command}, took {' and '.join(took)} on GPU "
                    f"{gpu.index}. Stop it, or use another GPU."
                )
                yield message, about(gpu, command=other.command, busy=busy, memory_bytes=held)


# fmt: off
RULES = (
    Rule("gpu_thermal_throttle", "warning",
         f"A GPU was thermally throttled for {_THERMAL_SHARE:.0%} of the run",
         _thermal, _tells_reasons),
    Rule("gpu_power_capped", "warning",
         f"The power limit kept a GPU's clocks below {_CAPPED_CLOCK:.0%} of maximum for "
         f"{_CAPPED_SHARE:.0%} of the run",
         _power_capped, _tells_reasons),
    Rule("gpu_starved", "warning", f"The workload's GPUs were under {_STARVED:.0%} busy",
         _starved, _busy),
    Rule("gpu_straggler", "warning",
         f"One GPU's utilisation was below {_STRAGGLER_SHARE:.0%} of the others' median, and "
         f"{_STRAGGLER_GAP * 100:g} points lower", _straggler, _busy),
    Rule("foreign_process", "warning",
         f"Another process took {FOREIGN_BUSY:.0%} of a GPU's time, or {_FOREIGN_MEMORY:.0%} "
         "of its memory",
         _foreign, lambda run: run.node.pids_match and _tells_reasons(run)),
)
# fmt: on
