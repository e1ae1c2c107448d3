"""Puts the loaded part of a recording through the summary that any run's findings rest on."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from rigscope.system.input_files import line_blocks
from rigscope.telemetry.lines import WORD_BYTES, Line
from rigscope.telemetry.summarise import summarise_nodes
from rigscope.telemetry.summary import NodeSummary
from rigscope.tools.analyze.common import LARGEST_READING, Json, Mask
from rigscope.tools.analyze.nodes import BUSY_PERCENT, Node
from rigscope_exporter.common.errors import UsageError

_MOST_LINES = 300
_EVENTS = (b'"faults"', b'"error"')  # these may be in one line only, so none is skipped
_RAW_FAULTS = ("port_rcv_errors", "port_xmit_discards")


def summarise_loaded(path: Path, hostname: str, node: Node, loaded: Mask) -> NodeSummary | None:
    """It reads lines whole, which is slow, so of a long recording it takes an even selection."""
    rows = np.flatnonzero(loaded | np.append(loaded[1:], values=False))  # with each one's start
    if not len(rows):
        return None
    stride = math.ceil(len(rows) / _MOST_LINES)
    numbers = node.recording.lines[rows].astype(int).tolist()
    lines = _lines(path, set(numbers), {*numbers[::stride], numbers[-1]}, hostname)
    summary = next(iter(summarise_nodes(lines, stride * node.interval_seconds)), None)
    if summary:
        used = [100 * (gpu.peak_utilization_ratio or 0) >= BUSY_PERCENT for gpu in summary.gpus]
        summary.workload_gpus = [place for place, is_used in enumerate(used) if is_used]
        summary.workload_gpu_uuids = [gpu.uuid for gpu in summary.chosen]
        summary.workload_gpus_reason = "busy"
    return summary


def _lines(path: Path, loaded: set[int], chosen: set[int], hostname: str) -> Iterator[Line]:
    number, last = 0, max(loaded)
    with suppress(UsageError):  # the first reading has said so
        for block in line_blocks(path):
            if number > last:
                return
            for text in block.splitlines():
                number += 1
                if number in loaded and (number in chosen or any(e in text for e in _EVENTS)):
                    with suppress(ValueError, TypeError, KeyError):
                        yield _line(json.loads(text, parse_constant=lambda _: None), hostname)


def _line(sample: Json, hostname: str) -> Line:
    """Fills in what a sampler that writes only the plain fields leaves out."""
    clock = {"monotonic": sample.get("monotonic") or sample["wall_time"]}
    gpus = [_numbers(gpu) for gpu in sample.get("gpus") or ()]
    widest = max((gpu.get("pcie_width", 0) for gpu in gpus), default=0)
    whole = {
        "source": hostname,
        "hostname": hostname,
        "gpus": [clock | {"uuid": "", "pcie_max_width": widest} | gpu for gpu in gpus],
        "hcas": {
            name: clock | _port(_numbers(p)) for name, p in (sample.get("hcas") or {}).items()
        },
    }
    return msgspec.convert(sample | clock | whole, Line, strict=False)


def _numbers(device: Json) -> Json:
    texts = {"uuid", "vendor", "error"}
    return {k: v for k, v in device.items() if k in texts or _is_reading(v)}


def _is_reading(value: Any) -> bool:
    if isinstance(value, int | float):
        return abs(value) <= LARGEST_READING
    return not isinstance(value, str | None)


def _port(port: Json) -> Json:
    plain: dict[str, Any] = {"up": True}
    for raw, name in (("port_xmit_data", "transmit_bytes"), ("port_rcv_data", "receive_bytes")):
        plain |= {name: WORD_BYTES * port[raw]} if raw in port else {}
    faults = {name: port[name] for name in _RAW_FAULTS if name in port}
    waits = {name: port[name] for name in ("port_xmit_wait",) if name in port}
    counters = {
        "faults": faults | port.get("faults", {}),
        "congestion": waits | port.get("congestion", {}),
    }
    return plain | port | counters
