"""Reads a node's recording into columns. For speed, only what the figures need is decoded."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec.structs import astuple

from rigscope.system.input_files import line_blocks
from rigscope.telemetry.lines import WORD_BYTES
from rigscope.telemetry.ranges import GPU_RANGES
from rigscope.tools.analyze.common import LARGEST_READING, Floats, Warnings, to_floats
from rigscope_exporter.common.errors import UsageError

_Value = float | str | None  # other samplers write nvidia-smi's "[N/A]"
_STUCK_WORDS = 2**32 - 1
_LATEST_EPOCH_SECONDS = 1e11  # a larger stamp is in milliseconds
_Key = TypeVar("_Key", int, str)


class _Gpu(msgspec.Struct, gc=False):
    index: _Value = math.nan
    gpu_util_pct: _Value = math.nan
    power_w: _Value = math.nan
    memory_used_mib: _Value = math.nan
    sm_clock_mhz: _Value = math.nan


class _Port(msgspec.Struct, gc=False):
    monotonic: _Value = math.nan
    port_xmit_data: _Value = math.nan
    port_rcv_data: _Value = math.nan
    port_xmit_wait: _Value = math.nan
    port_rcv_errors: _Value = math.nan
    port_xmit_discards: _Value = math.nan
    transmit_bytes: _Value = math.nan
    receive_bytes: _Value = math.nan


class _Sample(msgspec.Struct, gc=False):
    wall_time: float = math.nan
    monotonic: float = math.nan
    source: str = ""
    hostname: str = ""
    mark: str | None = None
    gpus: list[_Gpu] | None = None
    hcas: dict[str, _Port] | None = None


_DECODER = msgspec.json.Decoder(_Sample, strict=False)


class Recording(NamedTuple):
    """Each column has a row for each sample, and NaN for what was not read."""

    hostname: str
    lines: Floats  # each sample's line in the file
    wall_time: Floats
    monotonic: Floats
    is_first: Floats  # 1 where a sampler started
    gpus: dict[int, dict[str, Floats]]
    ports: dict[str, dict[str, Floats]]


def read_recording(
    path: Path, name: str, warnings: Warnings, progress: Callable[[int], None]
) -> Recording | None:
    clocks: list[Floats] = []
    gpus: dict[int, list[tuple[Any, Floats]]] = defaultdict(list)
    ports: dict[str, list[tuple[Any, Floats]]] = defaultdict(list)
    first, number, count = None, 0, 0
    try:
        for block in line_blocks(path, progress):
            samples, lines = [], []
            for line in block.splitlines():
                number += 1
                sample = _decode(line)
                if sample is None or not math.isfinite(sample.wall_time):
                    if line.strip():
                        warnings.at(name, number, "left out, being cut or no sample")
                elif sample.source != (first := first or sample).source:
                    warnings.at(name, number, "left out, being another node's")
                else:
                    samples.append(sample)
                    lines.append(
                        (number, sample.wall_time, sample.monotonic, sample.mark == "begin")
                    )
            if samples:
                clocks.append(np.array(lines))
                _add_devices(samples, count, gpus, ports)
                count += len(samples)
    except UsageError as error:
        warnings.add(str(error))
    if first is None:
        return None
    numbers, wall_time, monotonic, is_first = np.concatenate(clocks).T
    wall_time = np.where(wall_time > _LATEST_EPOCH_SECONDS, wall_time / 1000, wall_time)
    monotonic = wall_time if np.isnan(monotonic).any() else monotonic
    by_port = _columns(ports, _Port, count)
    for port_name, port in by_port.items():
        _count_bytes(port, f"{name}: {port_name}", warnings)
    return Recording(
        first.hostname,
        numbers,
        wall_time,
        monotonic,
        is_first,
        _columns(gpus, _Gpu, count),
        by_port,
    )


def _decode(line: bytes) -> _Sample | None:
    try:
        return _DECODER.decode(line)
    except (ValueError, RecursionError):
        # Python's own json writes NaN, which is not JSON.
        return _decode(line.replace(b"NaN", b"null")) if b"NaN" in line else None


def _matrix(structs: Sequence[msgspec.Struct]) -> Floats:
    try:
        flat = np.fromiter(chain.from_iterable(map(astuple, structs)), float)
    except (ValueError, TypeError):
        flat = to_floats(list(chain.from_iterable(map(astuple, structs))))
    flat[np.abs(flat) > LARGEST_READING] = np.nan
    return flat.reshape(len(structs), -1)


def _add_devices(
    samples: list[_Sample],
    first_row: int,
    gpus: dict[int, list[tuple[Any, Floats]]],
    ports: dict[str, list[tuple[Any, Floats]]],
) -> None:
    rows = np.arange(first_row, first_row + len(samples))
    listed = [sample.gpus or [] for sample in samples]
    if readings := list(chain.from_iterable(listed)):
        matrix, gpu_rows = _matrix(readings), rows.repeat(list(map(len, listed)))
        for index in np.unique(matrix[np.isfinite(matrix[:, 0]), 0]):
            own = matrix[:, 0] == index
            gpus[int(index)].append((gpu_rows[own], matrix[own]))
    named, unread = [sample.hcas or {} for sample in samples], _Port()
    for name in dict.fromkeys(chain.from_iterable(named)):
        ports[name].append((rows, _matrix([hcas.get(name, unread) for hcas in named])))


def _columns(
    parts: dict[_Key, list[tuple[Any, Floats]]], struct: type[msgspec.Struct], count: int
) -> dict[_Key, dict[str, Floats]]:
    found = {}
    for key in sorted(parts):
        columns = {field: np.full(count, np.nan) for field in struct.__struct_fields__}
        for rows, matrix in parts.pop(key):
            for column, values in zip(columns.values(), matrix.T, strict=True):
                column[rows] = values
        for field in GPU_RANGES.keys() & columns.keys():
            (least, most), column = GPU_RANGES[field], columns[field]
            column[(column < least) | (column > most)] = np.nan
        columns.pop("index", None)
        found[key] = columns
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
