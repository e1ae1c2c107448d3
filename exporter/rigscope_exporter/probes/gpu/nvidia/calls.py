"""Helpers for NVML calls that a GPU or a driver may not support."""

import struct
import time
from collections.abc import Callable, Sequence
from typing import Any

import pynvml

Field = int | tuple[int, int]  # an id, or an id and its scope

# These mean that the GPU as a whole is gone; any other error concerns one value.
_FATAL = {
    pynvml.NVML_ERROR_UNINITIALIZED,
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED,
    pynvml.NVML_ERROR_GPU_IS_LOST,
    pynvml.NVML_ERROR_RESET_REQUIRED,
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH,
}

# pynvml's structs run Python code for every attribute, so the ones that come by the hundred are
# read as bytes. The formats are nvmlValue_t's members, in the order of nvmlValueType_t.
_VALUE_FORMATS = ("d", "I", "L", "Q", "q", "i", "H")
_FIELD = struct.Struct("24xII8s")  # value type, return code, value
_SAMPLES = [struct.Struct(f"Q{code}") for code in _VALUE_FORMATS]  # time, value


def optional(call: Callable[..., Any], *arguments: Any) -> Any:
    """What a call returns, or None when this GPU or driver does not offer it."""
    try:
        return call(*arguments)
    except pynvml.NVMLError as error:
        if error.value in _FATAL:
            raise
    except UnicodeDecodeError:  # some drivers return garbage for the name
        pass
    return None


def first_of(calls: Sequence[Callable[..., Any]], *arguments: Any) -> Any:
    """The first result of several versions of a call. List the newest version first."""
    for call in calls:
        if (answer := optional(call, *arguments)) is not None:
            return answer
    return None


def scaled(value: float | None, per_unit: float) -> float | None:
    return None if value is None else value / per_unit


def field_values(handle: Any, fields: Sequence[Field]) -> list[float | None]:
    """Many values in one call. A value that failed is None."""
    answers = optional(pynvml.nvmlDeviceGetFieldValues, handle, fields) if fields else None
    if answers is None:
        return [None] * len(fields)
    return [
        struct.unpack_from(_VALUE_FORMATS[kind], value)[0]
        if code == pynvml.NVML_SUCCESS and kind < len(_VALUE_FORMATS)
        else None
        for kind, code, value in _FIELD.iter_unpack(answers)
    ]


def memory_info(handle: Any) -> Any:
    # Version 1 counts the driver's reserve as used; drivers before 510 have nothing else.
    read = pynvml.nvmlDeviceGetMemoryInfo
    return optional(read, handle, pynvml.nvmlMemory_v2) or optional(read, handle)


def check_answers(handle: Any) -> None:
    """Raises if even the most basic call returns UNKNOWN, which means that the GPU is gone."""
    try:
        pynvml.nvmlDeviceGetMemoryInfo(handle)
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_UNKNOWN:
            raise


class SampleBuffer:
    """What the driver has sampled since it was last asked."""

    def __init__(self, kind: int, per_unit: float) -> None:
        self._kind, self._per_unit = kind, per_unit
        self._seen_microseconds = _now_microseconds()

    def read(self, handle: Any) -> list[float]:
        seen = min(self._seen_microseconds, _now_microseconds())  # the clock may be set back
        answer = optional(pynvml.nvmlDeviceGetSamples, handle, self._kind, seen)
        if not answer or answer[0] >= len(_SAMPLES):
            return []
        samples = [s for s in map(_SAMPLES[answer[0]].unpack_from, answer[1]) if s[0] > seen]
        self._seen_microseconds = max(samples)[0] if samples else seen
        return [value / self._per_unit for _, value in samples]


def _now_microseconds() -> int:
    return time.time_ns() // 1000
