"""Puts a node's recording into columns, from which exact percentiles are quick to compute."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rigscope.telemetry.decoding import NO_INDEX, decode_lines
from rigscope.telemetry.table import WORD_BYTES, Line, PortLine
from rigscope.tools.analyze import limits
from rigscope.tools.analyze.common import Floats, Warnings

# For each stored field: its name in summary.json, and the statistic that goes with its mean.
GPU_FIGURES = {
    "gpu_util_pct": ("gpu_util_pct", "p95"),
    "power_w": ("gpu_power_w", None),
    "memory_used_mib": ("gpu_memory_used_mib", "max"),
    "sm_clock_mhz": ("gpu_sm_clock_mhz", None),
}

_GPU_FIELDS = ("index", *GPU_FIGURES)
_PORT_FIELDS = (
    *("monotonic", "transmit_bytes", "receive_bytes", "port_xmit_data", "port_rcv_data"),
    *("port_xmit_wait", "port_rcv_errors", "port_xmit_discards"),
)
_BATCH_LINES = 50
_STUCK_WORDS = 2**32 - 1
_ERROR, _FAULTS = attrgetter("error"), attrgetter("faults")

_Key = TypeVar("_Key", int, str)
_Pieces = list[tuple[Any, Floats]]  # row numbers, and a matrix with those rows


class Recording(NamedTuple):
    """Each column has a row for each sample, and NaN for what was not read."""

    hostname: str
    lines: Floats  # each sample's line number in the file
    wall_time: Floats
    monotonic: Floats
    is_first: Floats  # 1 where a sampler started
    has_event: Floats  # 1 where there is a GPU error or fault counters, which no other line repeats
    gpus: dict[int, dict[str, Floats]]
    ports: dict[str, dict[str, Floats]]


def read_recording(blocks: Iterable[bytes], name: str, warnings: Warnings) -> Recording | None:
    line_rows: list[Floats] = []
    gpus: dict[int, _Pieces] = defaultdict(list)
    ports: dict[str, _Pieces] = defaultdict(list)
    hostname, count = "", 0
    samples = _first_nodes_samples(blocks, name, warnings)
    while batch := list(islice(samples, _BATCH_LINES)):
        if not count:
            hostname = batch[0][1].hostname
        line_rows.append(np.array([_line_row(*sample) for sample in batch]))
        _add_devices([line for _, line in batch], count, gpus, ports)
        count += len(batch)
        limits.check_count(max(len(gpus), len(ports)), limits.MOST_DEVICES, name, "GPUs or ports")
    if not count:
        return None
    numbers, wall_time, monotonic, is_first, has_event = np.concatenate(line_rows).T
    if np.isnan(monotonic).any():
        monotonic = wall_time
    by_port = _columns(ports, _PORT_FIELDS, count)
    for port_name, port in by_port.items():
        _count_bytes(port, f"{name}: {port_name}", warnings)
    by_gpu = _columns(gpus, _GPU_FIELDS[1:], count)
    return Recording(hostname, numbers, wall_time, monotonic, is_first, has_event, by_gpu, by_port)


def _first_nodes_samples(
    blocks: Iterable[bytes], name: str, warnings: Warnings
) -> Iterator[tuple[int, Line]]:
    source = None
    for number, line in decode_lines(blocks, partial(warnings.at, name)):
        if source is None:
            source = line.source
        if line.source == source:
            yield number, line
        else:
            warnings.at(name, number, "left out, because it is from another node")


def _line_row(number: int, line: Line) -> tuple[float, ...]:
    has_event = any(map(_ERROR, line.gpus)) or any(map(_FAULTS, line.hcas.values()))
    return number, line.wall_time, line.monotonic, line.mark == "begin", has_event


def _matrix(devices: Sequence[object], fields: Sequence[str]) -> Floats:
    """One row for each device. None becomes NaN."""
    values = chain.from_iterable(map(attrgetter(*fields), devices))
    return np.fromiter(values, float, len(devices) * len(fields)).reshape(len(devices), -1)


def _add_devices(
    lines: list[Line], first_row: int, gpus: dict[int, _Pieces], ports: dict[str, _Pieces]
) -> None:
    rows = np.arange(first_row, first_row + len(lines))
    listed = [line.gpus for line in lines]
    if readings := list(chain.from_iterable(listed)):
        matrix, gpu_rows = _matrix(readings, _GPU_FIELDS), rows.repeat(list(map(len, listed)))
        for index in set(matrix[:, 0].tolist()) - {NO_INDEX}:
            own = matrix[:, 0] == index
            gpus[int(index)].append((gpu_rows[own], matrix[own, 1:]))
    named, unread = [line.hcas for line in lines], PortLine(np.nan)
    for name in dict.fromkeys(chain.from_iterable(named)):
        own_ports = [hcas.get(name, unread) for hcas in named]
        ports[name].append((rows, _matrix(own_ports, _PORT_FIELDS)))


def _columns(
    pieces: dict[_Key, _Pieces], fields: Sequence[str], count: int
) -> dict[_Key, dict[str, Floats]]:
    found = {}
    for key in sorted(pieces):
        rows, matrix = map(np.concatenate, zip(*pieces.pop(key), strict=True))
        found[key] = {field: np.full(count, np.nan) for field in fields}
        for column, values in zip(found[key].values(), matrix.T, strict=True):
            column[rows] = values
    return found


def _count_bytes(port: dict[str, Floats], place: str, warnings: Warnings) -> None:
    for raw, name in (("port_xmit_data", "transmit_bytes"), ("port_rcv_data", "receive_bytes")):
        words = port.pop(raw)
        port[name] = np.where(np.isnan(words), port[name], WORD_BYTES * words)
        if (stuck := port[name] == WORD_BYTES * _STUCK_WORDS).any():
            port[name][stuck] = np.nan
            warnings.add(
                f"{place}'s {raw} is stuck at its 32-bit maximum, so that traffic is unknown."
            )
