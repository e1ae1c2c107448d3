"""Reads a result folder, and puts its parts together."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np

from rigscope.findings import find, rule_inputs
from rigscope.telemetry.summary import NodeSummary
from rigscope.tools.analyze import limits, stages, timeline
from rigscope.tools.analyze.benchmarks import Benchmark, read_benchmarks
from rigscope.tools.analyze.common import Json, Mask, Warnings
from rigscope.tools.analyze.grammar import RID
from rigscope.tools.analyze.kept_lines import keeping_lines
from rigscope.tools.analyze.logs import Logs
from rigscope.tools.analyze.node_summary import summarise_loaded
from rigscope.tools.analyze.nodes import Node
from rigscope.tools.analyze.recordings import read_recording
from rigscope.tools.analyze.table import Table
from rigscope.tools.analyze.timeline import Load, Moment, Span
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Finding

_FOLDERS = ("bench", "logs", "telemetry")
_LEFT_OUT = (
    "health_checks",
    "duplicates",
    "cut",
    "impossible",
    "other_types",
    "folded_by_ray",
    "outside_window",
)
_TIMING_FLAG = "Start SGLang with --enable-request-time-stats-logging."
_MOST_LOADS_SHOWN = 6


@dataclass
class Experiment:
    name: str
    warnings: Warnings = field(default_factory=Warnings)
    benchmarks: list[Benchmark] = field(default_factory=list)
    request_stages: Json = field(default_factory=dict)
    stages: Table = field(default_factory=Table)  # of the joined requests
    kv: Json = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    server_args: dict[str, Json] = field(default_factory=dict)
    loads: list[Load] = field(default_factory=list)
    all_loads: list[Load] = field(default_factory=list)  # including those outside the window
    window: Span | None = None
    nodes: Json = field(default_factory=dict)
    node_summaries: list[NodeSummary] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    changed_at: float = 0  # when the newest file was changed


def read_experiment(
    root: Path,
    window: tuple[Moment | None, Moment | None],
    progress: Callable[[int, int, str], None],
) -> Experiment:
    if not root.is_dir():
        raise UsageError(
            f"{root} is not a folder. Give the folder that holds {', '.join(_FOLDERS)}."
        )
    return _Reader(root, window, progress).read()


class _Reader:
    def __init__(
        self,
        root: Path,
        window: tuple[Moment | None, Moment | None],
        progress: Callable[[int, int, str], None],
    ) -> None:
        self._root, self._window, self._progress = root, window, progress
        self._found = Experiment(
            os.fsencode(root.resolve().name).decode(errors="replace") or "root"
        )
        self._warnings = self._found.warnings
        self._files = {folder: _files_in(root, folder) for folder in _FOLDERS}
        stats = [path.stat() for paths in self._files.values() for path in paths.values()]
        self._all_bytes, self._done_bytes = sum(stat.st_size for stat in stats), 0
        self._found.changed_at = int(max((stat.st_mtime for stat in stats), default=0))
        self._span: Span | None = None

    def read(self) -> Experiment:
        found = self._found
        for name, path, _ in self._each("bench"):
            for run in read_benchmarks(path, name, self._warnings):
                found.benchmarks.append(run._replace(name=run.name.partition("/")[2]))
                limits.check_count(
                    len(found.benchmarks), limits.MOST_BENCHMARKS, "bench/", "results"
                )
        self._read_logs()
        for name, path, report in self._each("telemetry"):
            self._read_node(name, path, report)
        found.findings = find(rule_inputs(found.node_summaries, {}))
        if not (found.benchmarks or found.request_stages or found.nodes):
            why = (
                " ".join(self._warnings.texts()[:3]) or f"Put files in its {'/, '.join(_FOLDERS)}/."
            )
            raise UsageError(f"Nothing in {self._root} can be read. {why}")
        return found

    def _each(self, folder: str) -> Iterator[tuple[str, Path, Callable[[int], None]]]:
        for name, path in self._files[folder].items():

            def report(read_bytes: int, name: str = name) -> None:
                self._progress(self._done_bytes + read_bytes, self._all_bytes, name)

            yield name, path, report
            self._done_bytes += path.stat().st_size

    def _read_logs(self) -> None:
        found, logs = self._found, Logs(self._warnings)
        for name, path, report in self._each("logs"):
            logs.read(path, name, report)
        tables = logs.tables()
        if tables:
            self._keep_wanted(tables, logs)
        elif self._files["logs"]:
            self._warnings.add(f"The logs have no request timing lines. {_TIMING_FLAG}")
        if lost := logs.left_out["folded_by_ray"]:
            self._warnings.add(
                f"Ray removed up to {lost:,} requests' lines as repeats. Set RAY_DEDUP_LOGS=0."
            )
        found.left_out = {name: logs.left_out[name] for name in _LEFT_OUT}
        found.server_args = logs.server_args
        found.request_stages = {role: stages.printed_durations(t) for role, t in tables.items()}
        if "prefill" in tables:
            found.kv = stages.kv_traffic(tables["prefill"])
            if "decode" in tables:
                found.stages = stages.join(tables["prefill"], tables["decode"])

    def _keep_wanted(self, tables: dict[str, Table], logs: Logs) -> None:
        """Keeps each request inside the time window once, and finds the loads among them."""
        offset = timeline.add_end_times(tables.values())
        logged = timeline.logged_span(tables.values())
        self._span = span = timeline.asked_span(*self._window, offset, logged and logged.start)
        if span != Span():
            self._found.window, self._found.all_loads = span, _loads_of(tables)
        for role, table in list(tables.items()):
            if span != Span():
                logs.left_out["outside_window"] += _drop(table, _is_outside(table, span))
            logs.left_out["duplicates"] += _drop(table, _is_repeat(table))
            if not table.rows:
                del tables[role]
        if not tables:
            extent = " to ".join(timeline.on_log_clock(t, offset) for t in logged or ())
            hint = f"The logs run from {extent}." if extent else "The logs have no times."
            raise UsageError(f"No request lies between --since and --until. {hint}")
        self._found.loads = _loads_of(tables)
        self._found.all_loads = self._found.all_loads or self._found.loads
        self._warn_of_several(self._found.loads, offset)

    def _warn_of_several(self, loads: list[Load], offset: float) -> None:
        if len(loads) > 1:
            largest = sorted(sorted(loads, key=lambda load: -load.requests)[:_MOST_LOADS_SHOWN])
            listed = "; ".join(
                f"{' to '.join(timeline.on_log_clock(t, offset) for t in load.span)} "
                f"({load.requests:,} requests)"
                for load in largest
            )
            self._warnings.add(
                f"The logs hold {len(loads)} separate loads, which these figures mix: {listed}. "
                "Pick one with --since and --until."
            )

    def _read_node(self, name: str, path: Path, report: Callable[[int], None]) -> None:
        found = self._found
        with keeping_lines() as kept:
            blocks = kept.passing(limits.blocks_of(path, "telemetry", report, self._warnings.add))
            if (recording := read_recording(blocks, name, self._warnings)) is None:
                self._warnings.add(f"{name} holds no samples.")
                return
            stem = Path(name.removesuffix(".gz")).stem
            stem = name.partition("/")[2] if stem in found.nodes else stem
            span = self._span or timeline.asked_span(
                *self._window, 0, float(recording.wall_time[0])
            )
            node, hostname = Node(recording, name, span, self._warnings), recording.hostname or stem
            loaded = node.loaded([load.span for load in found.loads])
            active = node.figures(loaded) if loaded.any() else None
            found.nodes[stem] = {"hostname": hostname, **node.figures(), "active": active}
            if summary := summarise_loaded(kept, hostname, node, loaded):
                found.node_summaries.append(summary)


def _loads_of(tables: dict[str, Table]) -> list[Load]:
    role = max(reversed(tables), key=lambda role: (role != "prefill", tables[role].rows))
    return timeline.find_loads(tables[role])


def _is_outside(table: Table, span: Span) -> Mask:
    ends = table[timeline.ENDED_AT]
    return ~((ends >= span.start) & (ends <= span.end))


def _is_repeat(table: Table) -> Mask:
    """Whether an earlier row has the same request."""
    rids = table[RID]
    rows = np.argsort(rids, kind="stable")
    rids.sort()
    is_repeat = np.zeros(table.rows, bool)
    is_repeat[rows[1:][rids[1:] == rids[:-1]]] = True
    return is_repeat


def _drop(table: Table, which: Mask) -> int:
    if count := int(which.sum()):
        table.keep(~which)
    return count


def _files_under(home: Path) -> Iterator[Path]:
    """Follows links, such as one to a node's mounted logs, and visits each folder once."""
    seen = set()
    for folder, below, names in os.walk(home, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            below.clear()
            continue
        seen.add(real)
        below.sort()
        yield from filter(Path.is_file, map(Path(folder).joinpath, names))


def _files_in(root: Path, folder: str) -> dict[str, Path]:
    """The files, by the names that messages use. Hidden files are skipped."""
    homes = [home for home in root.iterdir() if home.name.lower() == folder]
    paths = sorted(islice(chain.from_iterable(map(_files_under, homes)), limits.MOST_FILES + 1))
    limits.check_count(len(paths), limits.MOST_FILES, f"{folder}/", "files")
    names = (os.fsencode(path.relative_to(root)).decode(errors="replace") for path in paths)
    files = {name: path for name, path in zip(names, paths, strict=True) if "/." not in name}
    for name, path in files.items():
        limits.check_size(path.stat().st_size, folder, name)
    return files
