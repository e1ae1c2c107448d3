"""`GPUMonitor`: watches a process from inside a test suite, and checks its GPU use."""

import json
import logging
import os
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from rigscope.run.gates import Evidence, evidence_of, gates_in
from rigscope.run.options import RunOptions
from rigscope.system.files import write_atomically
from rigscope.telemetry.overall import Recording
from rigscope.telemetry.selection import GpuSelection
from rigscope.telemetry.session import Session
from rigscope.telemetry.tallies import nearest_sample
from rigscope.telemetry.torch_gpus import wait_for_gpus

_PERCENTILES = (5, 10, 25, 50, 75, 90, 95)
_LEAST_INTERVAL_SECONDS = 0.05

log = logging.getLogger("rigscope")


def should_monitor(thresholds: Mapping[str, Any] | None = None) -> bool:
    """True if a GPU threshold is set, or GPU_UTIL_LOG is 1, true or yes."""
    wanted = os.environ.get("GPU_UTIL_LOG", "").strip().lower() in {"1", "true", "yes"}
    given = (name for name, limit in (thresholds or {}).items() if limit is not None)
    return wanted or any(str(name).startswith("gpu_") for name in given)


class GPUMonitor:
    """Samples in a process of its own, from `start` until `stop` or the target's end.

    As a context manager it watches the current process, unless `start` names another.
    """

    def __init__(self, output_dir: str | os.PathLike[str] = ".", interval: float = 2.0) -> None:
        if not _LEAST_INTERVAL_SECONDS <= interval <= 3600:
            raise ValueError(f"interval must be from {_LEAST_INTERVAL_SECONDS} to 3600 seconds")
        self.output_dir, self.interval = Path(output_dir).absolute(), interval
        self._run: tuple[Session, tempfile.TemporaryDirectory[str], int] | None = None
        self._result: dict[str, Any] | None = None
        self._evidence = Evidence()

    @property
    def output_path(self) -> Path:
        return self.output_dir / "gpu_utilization.json"

    def start(self, target_pid: int | None = None) -> None:
        """Returns once the first sample is taken. Whatever was measured before is forgotten."""
        self.stop()
        self.output_dir.mkdir(parents=True, exist_ok=True)
        self.output_path.unlink(missing_ok=True)
        self._result, self._evidence = None, Evidence()
        pid = os.getpid() if target_pid is None else target_pid
        folder = tempfile.TemporaryDirectory()
        settings = RunOptions(interval=self.interval).probe_settings()
        session = Session(Path(folder.name, "telemetry.jsonl"), settings).__enter__()
        session.follow([pid], ends_with_them=True)
        if pid == os.getpid():
            wait_for_gpus()
        session.begin()
        self._run = (session, folder, pid)

    def stop(self, timeout: float = 5.0) -> dict[str, Any] | None:
        """The result, which is also written to `output_path`. None if it was never started."""
        if self._run:
            (session, folder, pid), self._run = self._run, None
            with folder:
                if pid == os.getpid():
                    wait_for_gpus()  # work that is only queued belongs to the measurement
                session.close(timeout)
                selection = GpuSelection(variables=session.gpu_variables)
                recording = Recording(session.path, self.interval, selection)
                self._result = {"bench_pid": pid, "interval_sec": self.interval} | _report(
                    recording
                )
            nodes = recording.telemetry.nodes
            # A sampler that ended early saw neither all of the work nor its length.
            if nodes and not session.ended_early:
                evidence = evidence_of(recording, nodes[0].seconds)
                self._evidence = evidence._replace(busy_percent=self._result["overall"]["mean"])
            write_atomically(self.output_path, json.dumps(self._result).encode() + b"\n")
        return self._result

    def log_summary(self) -> None:
        """Writes to the logger `rigscope`, or to standard error if that logger is not shown."""
        result = self.stop()
        lines = ["GPU utilisation: no samples"]
        if result and result["count"]:
            parts = {"overall": result["overall"]} | {
                f"GPU {i}": s for i, s in result["per_gpu"].items()
            }
            form = "{}: mean {mean:.1f}%, p50 {p50:g}%, p95 {p95:g}%, {count} samples"
            lines = [
                f"GPU utilisation, {form.format(name, **stats)}" for name, stats in parts.items()
            ]
        for line in lines:
            if log.isEnabledFor(logging.INFO) and log.hasHandlers():
                log.info("%s", line)
            else:
                sys.stderr.write(line + "\n")

    def assert_thresholds(self, thresholds: Mapping[str, Any] | None) -> None:
        """Raises AssertionError for a threshold that was missed, or could not be measured."""
        gates = gates_in(thresholds or {})
        if gates:
            self.stop()
        if misses := [miss for gate in gates if (miss := gate.miss(self._evidence))]:
            raise AssertionError(" ".join(misses))  # not `assert`, which python -O removes

    def __enter__(self) -> Self:
        if not self._run:
            self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _report(recording: Recording) -> dict[str, Any]:
    overall: list[float] = []
    per_gpu: dict[str, list[float]] = defaultdict(list)
    for mean, gpus in recording.utilization_samples():
        overall.append(round(mean, 2))
        for gpu in gpus:
            if gpu.gpu_util_pct is not None:
                per_gpu[str(gpu.index)].append(gpu.gpu_util_pct)
    node = next(iter(recording.telemetry.nodes), None)
    return {
        "count": len(overall),
        "gpu_uuids": node.workload_gpu_uuids if node else [],
        "gpus_reason": node.workload_gpus_reason if node else None,
        "overall": _statistics(overall),
        "per_gpu": {index: _statistics(values) for index, values in per_gpu.items()},
        "raw": {"overall": overall, "per_gpu": dict(per_gpu)},
    }


def _statistics(values: Sequence[float]) -> dict[str, float | None]:
    counts = Counter(values)
    places = {"min": 0, "max": 100} | {f"p{percentile}": percentile for percentile in _PERCENTILES}
    found = {
        name: nearest_sample(counts, place) if values else None for name, place in places.items()
    }
    return {"mean": sum(values) / len(values) if values else None, **found, "count": len(values)}
