"""Rules about the workload's GPUs."""

import statistics
from collections.abc import Iterator
from typing import Any

from rigscope.findings.base import CLAIMED_ON_GPU, LEAST_SECONDS, Observation, Rule, Scene
from rigscope.results.facts import ALL_ON_GPU
from rigscope.telemetry.summary import GpuSummary, Throttle
from rigscope_exporter.records.units import format_quantity

_THERMAL_SHARE = 0.1
_CAPPED_SHARE, _CAPPED_CLOCK = 0.25, 0.9  # a busy GPU often touches its cap and loses nothing
_NARROW_SHARE = 0.5
_STARVED = 0.3
_STRAGGLER_SHARE, _STRAGGLER_GAP = 0.7, 0.2
FOREIGN_BUSY, _FOREIGN_MEMORY = 0.05, 0.1  # a desktop's own processes stay under these
# By a metric that only that kind of run has. The first match counts.
_STARVED_ADVICE = {
    "model_on_gpu_ratio": "One request at a time cannot fill a GPU with a model this small, or the "
    "CPU holds it back.",
    "ttft_seconds": "Raise the load, or look at the server's CPU.",
    "step_seconds": "Look at data loading, batch size and the CPU.",
}


def _sampled(scene: Scene) -> list[GpuSummary]:
    return [gpu for gpu in scene.node.chosen if gpu.seconds >= LEAST_SECONDS]


def _busy(scene: Scene) -> list[tuple[GpuSummary, float]]:
    return [(g, g.utilization_ratio) for g in _sampled(scene) if g.utilization_ratio is not None]


def _tells_reasons(scene: Scene) -> bool:
    """Only NVIDIA's driver reports throttling and processes."""
    return {gpu.vendor for gpu in _sampled(scene)} == {"nvidia"}


def _was_loaded(scene: Scene) -> bool:
    """An idle link slows down to save power, so it shows nothing."""
    return any(gpu.loaded_seconds >= LEAST_SECONDS for gpu in _sampled(scene))


def _about(gpu: GpuSummary, **evidence: Any) -> dict[str, Any]:
    return {"gpu": gpu.index, "uuid": gpu.uuid, **evidence}


def _throttled(gpu: GpuSummary, throttle: Throttle, how: str, advice: str) -> Observation:
    now, most = throttle.clock_hertz, gpu.max_clock_hertz
    clocks = f" ({now / 1e6:.0f} of {most / 1e6:.0f} MHz)" if now and most else ""
    message = f"GPU {gpu.index} was {how} for {throttle.share:.0%} of the run{clocks}. {advice}"
    return message, _about(gpu, share=throttle.share, clock_hertz=now, max_clock_hertz=most)


def _thermal(scene: Scene) -> Iterator[Observation]:
    for gpu in _sampled(scene):
        if gpu.thermal and gpu.thermal.share >= _THERMAL_SHARE:
            yield _throttled(gpu, gpu.thermal, "thermally throttled", "Check its cooling.")


def _power_capped(scene: Scene) -> Iterator[Observation]:
    for gpu in _sampled(scene):
        cap = gpu.power_cap
        if cap and cap.share >= _CAPPED_SHARE:
            known = cap.clock_hertz and gpu.max_clock_hertz
            if not known or (cap.clock_hertz or 0) <= _CAPPED_CLOCK * (gpu.max_clock_hertz or 0):
                advice = "Raise its limit with `nvidia-smi -pl`, if its supply and cooling allow."
                yield _throttled(gpu, cap, "held down by power", advice)


def _narrow_link(scene: Scene) -> Iterator[Observation]:
    for gpu in _sampled(scene):
        share = gpu.narrow_link_seconds / (gpu.loaded_seconds or 1)
        if gpu.loaded_seconds >= LEAST_SECONDS and share >= _NARROW_SHARE:
            message = (
                f"GPU {gpu.index} ran at PCIe {gpu.narrow_link} for {share:.0%} of its time under "
                "load. Check that its slot has all the lanes, then reseat it and its riser."
            )
            yield message, _about(gpu, share=share, link=gpu.narrow_link)


def _starved(scene: Scene) -> Iterator[Observation]:
    busy = [ratio for _, ratio in _busy(scene)]
    explained = CLAIMED_ON_GPU in scene.params or (
        "model_on_gpu_ratio" in scene.metrics and scene.metrics["model_on_gpu_ratio"].value < 1
    )
    if busy and statistics.mean(busy) < _STARVED and not explained:
        advice = next(
            (text for metric, text in _STARVED_ADVICE.items() if metric in scene.metrics),
            "Look at what feeds them: the CPU, the disks or the network.",
        )
        if scene.node.workload_gpus_reason in {"all", "kind"} and max(busy) >= _STARVED:
            advice = "If it uses only some of them, name those with --gpus."
        mean = statistics.mean(busy)
        message = f"The workload's GPUs were busy for only {mean:.0%} of the run. {advice}"
        yield message, {"utilization_ratio": mean, "uuids": scene.node.workload_gpu_uuids}


def _straggler(scene: Scene) -> Iterator[Observation]:
    busy = _busy(scene)
    for gpu, ratio in busy if len(busy) > 1 else ():
        peers = statistics.median(other for peer, other in busy if peer is not gpu)
        if ratio < _STRAGGLER_SHARE * peers and peers - ratio >= _STRAGGLER_GAP:
            message = (
                f"GPU {gpu.index} was busy for {ratio:.0%} of the run, and its peers for "
                f"{peers:.0%}. Check its share of the work, and the CPU and link that feed it."
            )
            yield message, _about(gpu, utilization_ratio=ratio, peers_utilization_ratio=peers)


def _errors(scene: Scene) -> Iterator[Observation]:
    for gpu in scene.node.chosen:
        faults = [f"reported XID {xid}" for xid in gpu.xids]
        faults += [f"had {gpu.ecc_uncorrected:g} uncorrected ECC errors"] * bool(
            gpu.ecc_uncorrected
        )
        faults += [f"was down ({gpu.error})"] * bool(gpu.error)
        if faults:
            message = f"GPU {gpu.index} {' and '.join(faults)}. Distrust this run, and see `dmesg`."
            yield message, _about(gpu, xids=gpu.xids, ecc=gpu.ecc_uncorrected, error=gpu.error)


def _foreign(scene: Scene) -> Iterator[Observation]:
    # If none of its own was seen, the workload may be the one in the container: `docker run`.
    found_own = any(gpu.used_by_workload for gpu in scene.node.gpus)
    for gpu in _sampled(scene) if scene.node.pids_match else ():
        for other in gpu.strangers:
            busy, held = other.utilization_ratio or 0, other.peak_memory_bytes or 0
            large = gpu.memory_total_bytes and held >= _FOREIGN_MEMORY * gpu.memory_total_bytes
            if (busy >= FOREIGN_BUSY or large) and (found_own or not other.in_other_container):
                took = [f"{busy:.0%} of the time"] * (other.utilization_ratio is not None)
                took += [format_quantity(held, "bytes")] * bool(held)
                message = (
                    f"Another process, {other.command}, took {' and '.join(took)} on GPU "
                    f"{gpu.index}. Stop it, or use another GPU."
                )
                yield message, _about(gpu, command=other.command, busy=busy, memory_bytes=held)


def _offload(scene: Scene) -> Iterator[Observation]:
    share = scene.metrics.get("model_on_gpu_ratio")
    if claimed := scene.params.get(CLAIMED_ON_GPU):
        message = (
            f"Ollama says that {claimed:.0%} of the model is on a GPU, but the GPUs stayed idle. "
            "It probably ran on the CPU: see Ollama's log, and restart Ollama."
        )
        yield message, {CLAIMED_ON_GPU: claimed}
    elif share and 0 < share.value < ALL_ON_GPU:
        advice = "Use a smaller quantisation or context."
        message = f"Only {share.value:.0%} of the model fit on the GPU; the CPU ran the rest."
        yield f"{message} {advice}", {"model_on_gpu_ratio": share.value}
    elif share and share.value == 0 and scene.node.gpus:
        message = "The model ran on the CPU, though this machine has a GPU. Ollama's log says why."
        yield message, {"model_on_gpu_ratio": 0}


# fmt: off
RULES = (
    Rule("gpu_error", "error", "An XID, an uncorrected ECC error, or a GPU that was lost or hung",
         _errors, lambda scene: scene.node.chosen),
    Rule("gpu_thermal_throttle", "warning",
         f"Heat kept a GPU's clocks down for {_THERMAL_SHARE:.0%} of the run",
         _thermal, _tells_reasons),
    Rule("gpu_power_capped", "warning",
         f"The power limit kept a GPU's clocks below {_CAPPED_CLOCK:.0%} of maximum for "
         f"{_CAPPED_SHARE:.0%} of the run",
         _power_capped, _tells_reasons),
    Rule("pcie_downgraded", "warning",
         f"The link was below its maximum for {_NARROW_SHARE:.0%} of the time under load",
         _narrow_link, _was_loaded),
    Rule("gpu_starved", "warning", f"The workload's GPUs were under {_STARVED:.0%} busy",
         _starved, _busy),
    Rule("gpu_straggler", "warning",
         f"One GPU's utilisation was below {_STRAGGLER_SHARE:.0%} of the others' median, and "
         f"{_STRAGGLER_GAP * 100:g} points lower", _straggler, _busy),
    Rule("foreign_process", "warning",
         f"Another process took {FOREIGN_BUSY:.0%} of a GPU's time, or {_FOREIGN_MEMORY:.0%} "
         "of its memory",
         _foreign, lambda scene: scene.node.pids_match and _tells_reasons(scene)),
    Rule("cpu_offload", "warning", "An Ollama model ran partly or wholly on the CPU, beside a GPU",
         _offload, lambda scene: "model_on_gpu_ratio" in scene.metrics, per_node=False),
)
# fmt: on
