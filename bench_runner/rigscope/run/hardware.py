"""What the hardware did during a run, and the figures that follow from it."""

import os
from pathlib import Path
from typing import NamedTuple

from rigscope.findings.gpus import FOREIGN_BUSY
from rigscope.run.options import RunOptions
from rigscope.run.results import Results
from rigscope.telemetry.lines import LOCAL
from rigscope.telemetry.overall import Recording
from rigscope.telemetry.selection import GpuSelection
from rigscope.telemetry.session import Session
from rigscope.telemetry.summary import NodeSummary
from rigscope.telemetry.tallies import nearest_sample
from rigscope.telemetry.visibility import CUDA, UNKNOWN_ORDER
from rigscope_exporter.records.record import Stat

_FROM_PROCESSES = "processes"
_UNKNOWN_ORDER = (
    "These GPUs differ, so the numbers in CUDA_VISIBLE_DEVICES do not say which ones were used. "
    "Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or name them with --gpus."
)


class Hardware(NamedTuple):
    recording: Recording
    is_complete: bool  # every node gave its telemetry, to the end

    @property
    def local_node(self) -> NodeSummary | None:
        return next((node for node in self.recording.telemetry.nodes if node.source == LOCAL), None)

    @property
    def is_gpu_shared(self) -> bool:
        """A GPU has one energy counter, whichever process works on it."""
        return any(
            gpu.used_by_workload and (other.utilization_ratio or 0) >= FOREIGN_BUSY
            for gpu in self.recording.gpus
            for other in gpu.strangers
        )

    @property
    def cpu_energy_joules(self) -> float | None:
        telemetry = self.recording.telemetry
        joules = [node.host.cpu_energy_joules or 0 for node in telemetry.nodes]
        return sum(joules) if joules and all(joules) and not telemetry.problems else None

    @property
    def mean_watts(self) -> float | None:
        """Unknown without the device that did the work: the CPU's share alone would mislead."""
        gpus, cpu_joules = self.recording.gpus, self.cpu_energy_joules
        joules = self.recording.energy_joules if gpus else cpu_joules
        seconds = max((node.seconds for node in self.recording.telemetry.nodes), default=0)
        if joules is None or not seconds or self.is_gpu_shared:
            return None
        if gpus and not any(gpu.integrated for gpu in gpus):  # an APU's power includes its CPU's
            joules += cpu_joules or 0
        return joules / seconds


def read_hardware(results: Results, session: Session, options: RunOptions) -> Hardware:
    recording = _read_recording(results, session, options)
    hardware = Hardware(recording, not (recording.misses_nodes or session.problem))
    problems, watched = recording.telemetry.problems, len(recording.telemetry.nodes)
    if session.problem:
        problems.append(session.problem)
    if results.status == "ok" and not session.has_begun:
        problems.append("The run ended within its warm-up, so nothing was sampled.")
    if results.node_count > max(1, watched):
        problems.append(
            f"Only {watched} of the job's {results.node_count} nodes were watched, so its "
            "energy is unknown. Name the others with --telemetry-from."
        )
    if local := hardware.local_node:
        local.pids_match = session.sees_host_pids or any(g.used_by_workload for g in local.gpus)
        local.is_limited = bool(session.inventory and session.inventory["limits"]["cpus"])
        if local.workload_gpus_reason == UNKNOWN_ORDER:
            problems.append(_UNKNOWN_ORDER)
    return hardware


def _read_recording(results: Results, session: Session, options: RunOptions) -> Recording:
    use, variables = results.gpus, dict(session.gpu_variables)
    if use.visible_devices is not None:
        variables[CUDA] = use.visible_devices
    gpus = GpuSelection(
        options.gpus or use.named, variables, use.is_possible, use.opened, use.reports_cpu
    )
    nodes = list(dict.fromkeys(options.telemetry_from))
    try:
        return Recording(session.path, options.interval, gpus, nodes)
    except OSError as error:  # the run's own results matter more
        recording = Recording(Path(os.devnull), options.interval, gpus)
        recording.telemetry.problems.append(f"The telemetry cannot be read: {error.strerror}.")
        return recording


def add_hardware_figures(results: Results, hardware: Hardware) -> None:
    _add_gpu_figures(results, hardware)
    if (joules := hardware.cpu_energy_joules) is not None:
        results.add({"cpu_energy_joules": joules})
    if local := hardware.local_node:
        measured = {
            "peak_ram_bytes": local.host.peak_workload_ram_bytes,
            "peak_vram_bytes": local.host.peak_workload_vram_bytes,
            "mean_vram_bytes": local.host.workload_vram_bytes,
        }
        for metric, value in measured.items():
            # This replaces a server's estimate, but not the workload's own measurement.
            if value and results.sources.get(metric) != _FROM_PROCESSES:
                results.add({metric: value}, _FROM_PROCESSES)


def _add_gpu_figures(results: Results, hardware: Hardware) -> None:
    recording = hardware.recording
    if (ratio := recording.utilization_ratio) is not None:
        counts = recording.busy_percents
        places = {"min": 0, "p50": 50, "p95": 95, "max": 100} if counts else {}
        spread = {name: nearest_sample(counts, place) / 100 for name, place in places.items()}
        results.add({"gpu_utilization_ratio": Stat(ratio, counts.total(), **spread)})
    if (peak_bytes := recording.peak_memory_bytes) is not None:
        results.add({"peak_gpu_memory_bytes": peak_bytes})
    if (joules := recording.energy_joules) is not None:
        is_integrated = any(gpu.energy_integrated for gpu in recording.gpus)
        source = "integrated_power" if is_integrated else "counter"
        results.add({"gpu_energy_joules": joules}, source)
        if results.output_tokens:
            results.add({"output_token_energy_joules": joules / results.output_tokens}, source)
    if results.output_tokens and hardware.is_gpu_shared:
        results.withhold("output_token_energy_joules", "Another process also worked on its GPU.")
