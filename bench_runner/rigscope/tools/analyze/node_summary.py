"""Summarises the loaded part of a recording as a run's telemetry is, for the findings."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from rigscope.system.input_files import line_blocks
from rigscope.telemetry.decoding import decode_lines
from rigscope.telemetry.lines import Line, add_run_fields
from rigscope.telemetry.summarise import summarise_nodes
from rigscope.telemetry.summary import NodeSummary
from rigscope.tools.analyze.common import Mask
from rigscope.tools.analyze.nodes import BUSY_PERCENT, Node
from rigscope_exporter.common.errors import UsageError

_MOST_LINES = 300


def summarise_loaded(path: Path, hostname: str, node: Node, loaded: Mask) -> NodeSummary | None:
    """The summariser is slow, so it gets evenly spaced lines, and every line with an event."""
    rows = np.flatnonzero(loaded | np.append(loaded[1:], values=False))  # and the row before each
    if not len(rows):
        return None
    stride = math.ceil(len(rows) / _MOST_LINES)
    chosen = np.concatenate([rows[::stride], rows[-1:], rows[node.recording.has_event[rows] > 0]])
    lines = _lines(path, set(node.recording.lines[chosen].astype(int).tolist()), hostname)
    summary = next(iter(summarise_nodes(lines, stride * node.interval_seconds)), None)
    if summary:
        used = [100 * (gpu.peak_utilization_ratio or 0) >= BUSY_PERCENT for gpu in summary.gpus]
        summary.workload_gpus = [place for place, is_used in enumerate(used) if is_used]
        summary.workload_gpu_uuids = [gpu.uuid for gpu in summary.chosen]
        summary.workload_gpus_reason = "busy"
    return summary


def _lines(path: Path, numbers: set[int], hostname: str) -> Iterator[Line]:
    with suppress(UsageError):  # `read_recording` has already reported the file's problems
        for _, line in decode_lines(line_blocks(path), lambda _line, _what: None, only=numbers):
            line.source = line.hostname = hostname
            yield add_run_fields(line)
