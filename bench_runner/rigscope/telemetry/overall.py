"""A finished recording: its summary, and the figures over the workload's GPUs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rigscope.telemetry.lines import LOCAL, GpuLine, Line, measured_lines
from rigscope.telemetry.selection import GpuSelection, choose_gpus
from rigscope.telemetry.summarise import summarise_nodes
from rigscope.telemetry.summary import GpuSummary, NodeSummary, Telemetry


class Recording:
    def __init__(
        self,
        path: Path,
        interval_seconds: float,
        selection: GpuSelection,
        expected_nodes: Sequence[str] = (),
    ) -> None:
        self._path = path
        self._gpu_variables: list[dict[str, str]] = []
        found = summarise_nodes(self._noting_variables(measured_lines(path)), interval_seconds)
        nodes = _without_duplicates(found)
        has_local = any(node.source == LOCAL for node in nodes)
        for node in nodes:
            if node.source == LOCAL:
                choice = choose_gpus(node.gpus, selection, self._gpu_variables)
            else:
                choice = choose_gpus(
                    node.gpus, _for_other_node(selection, node, has_local=has_local)
                )
            node.workload_gpus, node.workload_gpus_reason = choice
            node.workload_gpu_uuids = [gpu.uuid for gpu in node.chosen]
        silent = [url for url in expected_nodes if url not in {node.source for node in found}]
        problems = [f"No telemetry came from {url}." for url in silent]
        self.misses_nodes = bool(silent)
        self.telemetry = Telemetry(
            interval_seconds=interval_seconds, nodes=nodes, problems=problems
        )
        self.gpus: list[GpuSummary] = [gpu for node in nodes for gpu in node.chosen]
        self.busy_percents = Counter(round(mean, 2) for mean, _ in self.utilization_samples())

    def _noting_variables(self, lines: Iterable[Line]) -> Iterator[Line]:
        for line in lines:
            if line.workload:
                self._gpu_variables = line.workload.gpu_variables
            yield line

    def utilization_samples(self) -> Iterator[tuple[float, list[GpuLine]]]:
        """At each new reading of a node: the mean over its workload's GPUs, and those GPUs."""
        chosen = {n.source: {(g.index, g.uuid) for g in n.chosen} for n in self.telemetry.nodes}
        seen: dict[str, list[float]] = {}
        if not self.gpus:
            return
        for line in measured_lines(self._path):
            gpus = [g for g in line.gpus if (g.index, g.uuid) in chosen.get(line.source, ())]
            percents = [gpu.gpu_util_pct for gpu in gpus if gpu.gpu_util_pct is not None]
            times = [gpu.monotonic for gpu in gpus]
            if percents and line.mark != "begin" and times != seen.get(line.source):
                yield sum(percents) / len(percents), gpus
            seen[line.source] = times

    @property
    def utilization_ratio(self) -> float | None:
        known = [
            (g.utilization_ratio, g.seconds) for g in self.gpus if g.utilization_ratio is not None
        ]
        return sum(ratio * s for ratio, s in known) / sum(s for _, s in known) if known else None

    @property
    def energy_joules(self) -> float | None:
        """The sum over the workload's GPUs, or None if any part of it is unknown."""
        parts = [gpu.energy_joules for gpu in self.gpus if gpu.energy_joules is not None]
        whole = parts and len(parts) == len(self.gpus) and not self.telemetry.problems
        return sum(parts) if whole else None

    @property
    def peak_memory_bytes(self) -> float | None:
        """The highest memory use of any one of the workload's GPUs."""
        peaks = [gpu.peak_memory_bytes for gpu in self.gpus if gpu.peak_memory_bytes is not None]
        return max(peaks, default=None)


def _without_duplicates(nodes: list[NodeSummary]) -> list[NodeSummary]:
    """A node that was read twice, such as this one through its own exporter, counts once."""
    kept: dict[tuple[str, ...], NodeSummary] = {}
    for node in sorted(nodes, key=lambda node: (node.source != LOCAL, node.source)):
        kept.setdefault((node.hostname, *(gpu.uuid for gpu in node.gpus)), node)
    return list(kept.values())


def _for_other_node(selection: GpuSelection, node: NodeSummary, *, has_local: bool) -> GpuSelection:
    """An index in --gpus means a GPU of this machine, unless the workload runs elsewhere."""
    names = tuple(name for name in selection.named if not (has_local and name.isdecimal()))
    if has_local and not choose_gpus(node.gpus, GpuSelection(names))[0]:
        names = ()
    return GpuSelection(names, uses_gpus=selection.uses_gpus, reports_cpu=selection.reports_cpu)
