"""Adds the hardware's side of the story to a run: its figures, findings and gates."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rigscope.findings import GATE_MISSED, find, forbidden, scenes_of
from rigscope.findings.base import CLAIMED_ON_GPU, LEAST_SECONDS, WITHHELD
from rigscope.findings.gpus import FOREIGN_BUSY
from rigscope.run.gates import Gate, evidence_of
from rigscope.run.workload import Measurement
from rigscope.stats.repeats import summarise
from rigscope.telemetry.lines import LOCAL
from rigscope.telemetry.overall import Recording
from rigscope.telemetry.selection import Wish
from rigscope.telemetry.session import Session
from rigscope.telemetry.summary import NodeSummary, Telemetry
from rigscope.telemetry.tallies import nearest_sample
from rigscope.telemetry.visibility import CUDA, UNKNOWN_ORDER
from rigscope_exporter.records.record import MAX_FINDINGS, Finding, Stat

_ENERGIES = ("gpu_energy_joules", "cpu_energy_joules")
_GPU_ENERGIES = ("gpu_energy_joules", "output_token_energy_joules")
_IDLE_RATIO = 0.05  # a model that is wholly on GPUs keeps them far busier
_UNKNOWN_ORDER = (
    "These GPUs differ, so the numbers in CUDA_VISIBLE_DEVICES do not say which ones were used. "
    "Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or name them with --gpus."
)


class Watching(NamedTuple):
    """How a run is to be watched, and what it must keep to."""

    interval_seconds: float = 1.0
    gpus: tuple[str, ...] = ()
    nodes: Mapping[str, str] = {}  # each exporter's URL, with the token that it may be sent
    gates: tuple[Gate, ...] = ()
    fail_on: tuple[str, ...] = ()


class Explanation(NamedTuple):
    metrics: dict[str, Stat]
    sources: dict[str, str]
    telemetry: Telemetry
    findings: list[Finding]


def explain(run: Measurement, session: Session, watching: Watching) -> Explanation:
    recording = _read(run, session, watching)
    _check_claim_to_gpus(run, recording)
    telemetry = recording.telemetry
    telemetry.problems += filter(None, [session.problem])
    if run.status == "ok" and not session.has_begun:
        telemetry.problems.append("It ended within its warm-up, so nothing was sampled.")
    if len(telemetry.nodes) < run.node_count > 1:
        telemetry.problems.append(
            f"Only {len(telemetry.nodes)} of the job's {run.node_count} nodes were watched, so its "
            "energy is unknown. Name the others with --telemetry-from."
        )
    local = next((node for node in telemetry.nodes if node.source == LOCAL), None)
    if local:
        local.pids_match = session.sees_host_pids or any(g.used_by_workload for g in local.gpus)
        local.is_limited = bool(session.inventory and session.inventory["limits"]["cpus"])
        if local.workload_gpus_reason == UNKNOWN_ORDER:
            telemetry.problems.append(_UNKNOWN_ORDER)
    is_shared = _is_shared(recording)
    if is_shared and run.output_tokens:
        run.withhold("output_token_energy_joules", "Another process also worked on its GPU.")
    metrics = {name: summarise(values) for name, values in run.repeated.items() if values}
    metrics |= {name: Stat(value) for name, value in run.figures.items()} | run.distributions
    sources = dict(run.sources)
    _add_gpu_figures(recording, run.output_tokens, metrics, sources)
    _add_host_figures(telemetry, local, metrics, sources)
    for metric in run.params.get(WITHHELD, ()):
        metrics.pop(metric, None)
        sources.pop(metric, None)
    metrics |= run.from_power(None if is_shared else _mean_watts(recording, metrics))

    scenes = scenes_of(telemetry.nodes, metrics, list(run.repeated), run.params)
    findings = find(scenes)
    is_whole = not (recording.misses_nodes or session.problem)
    evidence = evidence_of(recording, metrics["duration_seconds"].value, is_whole=is_whole)
    evidence = evidence._replace(metrics=metrics)
    misses = [(gate.name, gate.miss(evidence)) for gate in watching.gates]
    misses += [
        (code, forbidden(code, scenes, findings, is_whole=is_whole)) for code in watching.fail_on
    ]
    missed = [Finding(GATE_MISSED, "error", why, {"gate": name}) for name, why in misses if why]
    kept = findings[: max(0, MAX_FINDINGS - len(missed))] + missed[:MAX_FINDINGS]
    return Explanation(metrics, sources, telemetry, kept)


def _read(run: Measurement, session: Session, watching: Watching) -> Recording:
    variables = dict(session.gpu_variables)
    if run.visible_devices is not None:
        variables[CUDA] = run.visible_devices
    wish = Wish(
        watching.gpus or run.gpus, variables, run.uses_gpus, run.opened_gpus, run.reports_cpu
    )
    try:
        return Recording(session.path, watching.interval_seconds, wish, list(watching.nodes))
    except OSError as error:  # the run's own results matter more
        recording = Recording(Path(os.devnull), watching.interval_seconds, wish)
        recording.telemetry.problems.append(f"The telemetry cannot be read: {error.strerror}.")
        return recording


def _check_claim_to_gpus(run: Measurement, recording: Recording) -> None:
    """Ollama reports where it planned to put a model, even after it has fallen back to the CPU."""
    claimed = run.figures.get("model_on_gpu_ratio")
    gpus = [
        gpu
        for node in recording.telemetry.nodes
        # The user may have named other GPUs than the server chose.
        for gpu in (node.gpus if node.workload_gpus_reason == "named" else node.chosen)
    ]
    ratios = [g.utilization_ratio for g in gpus if g.utilization_ratio is not None]
    was_seen = gpus and len(ratios) == len(gpus) and all(g.seconds >= LEAST_SECONDS for g in gpus)
    if claimed and was_seen and sum(ratios) < _IDLE_RATIO * claimed:
        run.params[CLAIMED_ON_GPU] = claimed
        estimates = [metric for metric, source in run.sources.items() if source == "api"]
        for metric in ("model_on_gpu_ratio", *estimates, *_GPU_ENERGIES):
            run.withhold(metric, "The GPUs stayed idle, against what Ollama reports.")


def _is_shared(recording: Recording) -> bool:
    """A GPU has one energy counter, whoever works on it."""
    return any(
        gpu.used_by_workload and (other.utilization_ratio or 0) >= FOREIGN_BUSY
        for gpu in recording.gpus
        for other in gpu.strangers
    )


def _add_gpu_figures(
    recording: Recording, tokens: int, metrics: dict[str, Stat], sources: dict[str, str]
) -> None:
    if (ratio := recording.utilization_ratio) is not None:
        counts = recording.busy_percents
        places = {"min": 0, "p50": 50, "p95": 95, "max": 100} if counts else {}
        spread = {name: nearest_sample(counts, place) / 100 for name, place in places.items()}
        metrics["gpu_utilization_ratio"] = Stat(ratio, counts.total(), **spread)
    if (peak_bytes := recording.peak_memory_bytes) is not None:
        metrics["peak_gpu_memory_bytes"] = Stat(peak_bytes)
    if (joules := recording.energy_joules) is not None:
        figures = {"gpu_energy_joules": joules}
        if tokens:
            figures["output_token_energy_joules"] = joules / tokens
        integrated = any(gpu.energy_integrated for gpu in recording.gpus)
        for name, value in figures.items():
            metrics[name] = Stat(value)
            sources[name] = "integrated_power" if integrated else "counter"


def _mean_watts(recording: Recording, metrics: dict[str, Stat]) -> float | None:
    """Unknown unless it has the device that did the work: a CPU's share alone would mislead."""
    parts = {name: metrics[name].value for name in _ENERGIES if name in metrics}
    seconds = max((node.seconds for node in recording.telemetry.nodes), default=0)
    if any(gpu.integrated for gpu in recording.gpus):  # an APU's power includes its CPU's
        parts.pop("cpu_energy_joules", None)
    is_known = _ENERGIES[0] in parts if recording.gpus else parts
    return sum(parts.values()) / seconds if is_known and seconds else None


def _add_host_figures(
    telemetry: Telemetry,
    local: NodeSummary | None,
    metrics: dict[str, Stat],
    sources: dict[str, str],
) -> None:
    joules = [node.host.cpu_energy_joules for node in telemetry.nodes]
    if joules and all(joules) and not telemetry.problems:
        metrics["cpu_energy_joules"] = Stat(sum(filter(None, joules)))
    if local is None:
        return
    for name, value in (
        ("peak_ram_bytes", local.host.peak_workload_ram_bytes),
        ("peak_vram_bytes", local.host.peak_workload_vram_bytes),
        ("mean_vram_bytes", local.host.workload_vram_bytes),
    ):
        # A workload's own measurement stands. A server's estimate does not.
        if value and sources.get(name) != "processes":
            metrics[name], sources[name] = Stat(value), "processes"
