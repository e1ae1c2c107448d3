"""The decoder for every recording: a run's, one from `sample`, or one from another sampler.

A line is decoded and range-checked in one msgspec call. Only a line that fails is looked at value
by value, so that a bad value costs that value and not the line.
"""

import codecs
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from rigscope.telemetry.table import (
    LARGEST_READING,
    GpuLine,
    HostLine,
    Line,
    PortLine,
    ProcessLine,
    number_ranges,
)

OnProblem = Callable[[int, str], None]  # is given a line number, and what is wrong there

NO_INDEX = -1
NOT_A_SAMPLE = "left out, because it is incomplete or is not a sample"
NOT_A_NUMBER = "a value was left out, because it is not a plain number such as 1234.5"

_LATEST_EPOCH_SECONDS = 1e11  # a larger time is in milliseconds
# nvidia-smi writes [N/A] for an unknown value, and Python's json module writes NaN.
_UNKNOWN = re.compile(rb'"\[N/A\]"|NaN(?=\s*[,}])')


def _between(least: float, most: float) -> Any:
    return Annotated[float, msgspec.Meta(ge=least, le=most)]


def _stored(part: type[msgspec.Struct], *fields: tuple[str, Any, Any]) -> Any:
    """A subclass for decoding, in which every field is optional and every number has its range."""
    numbers = []
    if part is not Line:
        numbers = [(name, _between(*r) | None, None) for name, r in number_ranges(part).items()]
    return msgspec.defstruct(part.__name__, [*fields, *numbers], bases=(part,))


_TIME = _between(-LARGEST_READING, LARGEST_READING)
_CLOCK = ("monotonic", _TIME, math.nan)
_Process = _stored(ProcessLine, ("pid", int, 0), ("owner", str, "unknown"))
_Gpu = _stored(
    GpuLine,
    ("index", Annotated[int, msgspec.Meta(ge=0, le=2**31)], NO_INDEX),
    ("uuid", str, ""),
    _CLOCK,
    ("processes", list[_Process], []),  # type: ignore[valid-type]
)
_Port, _Host = _stored(PortLine, _CLOCK), _stored(HostLine)
_Line = _stored(
    Line,
    ("source", str, ""),
    ("hostname", str, ""),
    ("wall_time", _TIME, math.nan),
    _CLOCK,
    ("gpus", list[_Gpu], []),  # type: ignore[valid-type]
    ("hcas", dict[str, _Port], {}),  # type: ignore[valid-type]
    ("host", _Host, msgspec.field(default_factory=_Host)),
)
_decode: Callable[[bytes], Line] = msgspec.json.Decoder(_Line, strict=False).decode


def decode_lines(blocks: Iterable[bytes], on_problem: OnProblem) -> Iterator[tuple[int, Line]]:
    """Each sample with its line number.

    Each block holds one or more whole lines. A `monotonic` that the file lacks is NaN.
    """
    texts = (text for block in blocks for text in block.splitlines())
    for number, text in enumerate(texts, 1):
        if line := _sample_in(text, number, on_problem):
            yield number, line


def _sample_in(text: bytes, number: int, on_problem: OnProblem) -> Line | None:
    line: Line | None
    try:
        line = _decode(text)
    except (ValueError, RecursionError):
        unreadable: list[str] = []
        line = _decode_leniently(text, unreadable)
        if unreadable:
            on_problem(number, NOT_A_NUMBER)
    if line is None or math.isnan(line.wall_time):
        if text.strip():
            on_problem(number, NOT_A_SAMPLE)
        return None
    if line.wall_time > _LATEST_EPOCH_SECONDS:
        line.wall_time /= 1000
    return line


def _decode_leniently(text: bytes, unreadable: list[str]) -> Line | None:
    with suppress(ValueError, RecursionError):
        return _decode(_UNKNOWN.sub(b"null", text.removeprefix(codecs.BOM_UTF8)))
    with suppress(ValueError, RecursionError):
        fields = _valid_fields(json.loads(text), _Line, unreadable)
        line: Line = msgspec.convert(fields, _Line, strict=False)
        return line
    return None


def _valid_fields(fields: Any, part: Any, unreadable: list[str]) -> dict[str, Any]:
    """The fields that decode. Text with digits that is not a number is added to `unreadable`."""
    if not isinstance(fields, dict):
        return {}
    if _is_valid(fields, part):
        return fields
    valid = {}
    for name, value in fields.items():
        cleaned = _with_valid_parts(name, value, unreadable)
        if _is_valid({name: cleaned}, part):
            valid[name] = cleaned
        elif isinstance(value, str) and re.search(r"\d", value):
            unreadable.append(name)
    return valid


def _with_valid_parts(name: str, value: Any, unreadable: list[str]) -> Any:
    if name == "host":
        return _valid_fields(value, _Host, unreadable)
    if name == "hcas" and isinstance(value, dict):
        return {port: _valid_fields(fields, _Port, unreadable) for port, fields in value.items()}
    if name in {"gpus", "processes"} and isinstance(value, list):
        part = _Gpu if name == "gpus" else _Process
        return [_valid_fields(fields, part, unreadable) for fields in value]
    return value


def _is_valid(fields: dict[str, Any], part: Any) -> bool:
    try:
        msgspec.convert(fields, part, strict=False)
    except (ValueError, OverflowError):
        return False
    return True
