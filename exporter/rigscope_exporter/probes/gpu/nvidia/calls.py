"""Helpers for NVML calls that a GPU or a driver may not support."""

import ctypes
import functools
import struct
import time
from collections.abc import Callable, Iterable, Sequence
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

# pynvml builds an object for each struct, and runs Python code for every attribute. So the structs
# that come by the hundred are passed to the library as bytes.
_function = pynvml._nvmlGetFunctionPointer  # noqa: SLF001 - pynvml has no public way
# The formats are nvmlValue_t's members, in the order of nvmlValueType_t.
_VALUE_FORMATS = ("d", "I", "L", "Q", "q", "i", "H")
_FIELD = struct.Struct("24xII8s")  # value type, return code, value
_FIELD_REQUEST = struct.Struct("II32x")  # id, scope
_SAMPLE_BYTES = ctypes.sizeof(pynvml.c_nvmlSample_t)
_SAMPLES = [struct.Struct(f"Q{code}0Q") for code in _VALUE_FORMATS]  # time, value, padding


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
    answers = optional(_ask_fields, handle, tuple(fields)) if fields else None
    if answers is None:
        return [None] * len(fields)
    return [
        struct.unpack_from(_VALUE_FORMATS[kind], value)[0]
        if code == pynvml.NVML_SUCCESS and kind < len(_VALUE_FORMATS)
        else None
        for kind, code, value in _FIELD.iter_unpack(answers)
    ]


@functools.lru_cache(maxsize=128)
def _field_request(fields: tuple[Field, ...]) -> bytes:
    pairs = (field if isinstance(field, tuple) else (field, 0) for field in fields)
    return b"".join(_FIELD_REQUEST.pack(*pair) for pair in pairs)


def _ask_fields(handle: Any, fields: tuple[Field, ...]) -> Any:
    request = _field_request(fields)
    answers = ctypes.create_string_buffer(request, len(request))
    if code := _function("nvmlDeviceGetFieldValues")(handle, len(fields), answers):
        raise pynvml.NVMLError(code)
    return answers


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
        samples = [s for s in optional(_ask_samples, handle, self._kind, seen) or () if s[0] > seen]
        self._seen_microseconds = max(samples)[0] if samples else seen
        return [value / self._per_unit for _, value in samples]


def _ask_samples(handle: Any, kind: int, since_microseconds: int) -> Iterable[tuple[int, float]]:
    call, value_type, count = _function("nvmlDeviceGetSamples"), ctypes.c_uint(), ctypes.c_uint()
    since = ctypes.c_ulonglong(since_microseconds)
    arguments = (handle, kind, since, ctypes.byref(value_type), ctypes.byref(count))
    code = call(*arguments, None)  # this only counts them
    buffer = ctypes.create_string_buffer(count.value * _SAMPLE_BYTES)
    if code := code or call(*arguments, buffer):
        raise pynvml.NVMLError(code)
    if value_type.value >= len(_SAMPLES):
        return ()
    return _SAMPLES[value_type.value].iter_unpack(buffer.raw[: count.value * _SAMPLE_BYTES])


def _now_microseconds() -> int:
    return time.time_ns() // 1000
