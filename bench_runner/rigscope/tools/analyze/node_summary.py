"""Summarises the loaded part of a recording as a run's telemetry is, for the findings."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from rigscope.telemetry.decoding import decode_lines
from rigscope.telemetry.lines import Line, add_run_fields
from rigscope.telemetry.summarise import summarise_nodes
from rigscope.telemetry.summary import NodeSummary
from rigscope.tools.analyze.common import Mask
from rigscope.tools.analyze.kept_lines import KeptLines
from rigscope.tools.analyze.nodes import BUSY_PERCENT, Node

_MOST_LINES = 300


def summarise_loaded(
    kept: KeptLines, hostname: str, node: Node, loaded: Mask
) -> NodeSummary | None:
    """The summariser is slow, so it gets evenly spaced lines, and every line with an event."""
    rows = np.flatnonzero(loaded | np.append(loaded[1:], values=False))  # and the row before each
    if not len(rows):
        return None
    stride = math.ceil(len(rows) / _MOST_LINES)
    chosen = np.concatenate([rows[::stride], rows[-1:], rows[node.recording.has_event[rows] > 0]])
    lines = _lines(map(kept.line, np.unique(node.recording.lines[chosen]).astype(int)), hostname)
    summary = next(iter(summarise_nodes(lines, stride * node.interval_seconds)), None)
    if summary:
        used = [100 * (gpu.peak_utilization_ratio or 0) >= BUSY_PERCENT for gpu in summary.gpus]
        summary.workload_gpus = [place for place, is_used in enumerate(used) if is_used]
        summary.workload_gpu_uuids = [gpu.uuid for gpu in summary.chosen]
        summary.workload_gpus_reason = "busy"
    return summary


def _lines(texts: Iterable[bytes], hostname: str) -> Iterator[Line]:
    for _, line in decode_lines(texts, lambda _line, _what: None):  # problems are reported already
        line.source = line.hostname = hostname
        yield add_run_fields(line)
