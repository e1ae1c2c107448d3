"""What every tool's result is turned into, and helpers for reading its fields."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from rigscope_exporter.common.redact import redact_text
from rigscope_exporter.records.record import Stat, Status
from rigscope_exporter.records.validation import MAX_LABEL_CHARACTERS

Json = dict[str, Any]

_MOST_CHARACTERS, _LARGEST, _LATEST_EPOCH = 120, 1e19, 1e10


class Result(NamedTuple):
    source: str  # the tool that measured it
    subject: str | None
    case: str
    metrics: dict[str, Stat]
    ended_at: float | None  # seconds since 1970, if the file says
    params: Json
    kind: str = "serving"
    status: Status = "ok"
    variant: str | None = None
    inventory: Json | None = None


def at(value: Any, path: str) -> Any:
    """The value at a path such as `models.items.0.name`, or None."""
    for step in path.split("."):
        if isinstance(value, list) and step.isdigit():
            value = value[int(step)] if int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def number(value: Any) -> float | None:
    with suppress(ValueError, TypeError, OverflowError):
        if not isinstance(value, bool) and 0 <= (found := float(value)) < _LARGEST:
            return int(found) if found.is_integer() else found
    return None


def epoch(seconds: Any) -> float | None:
    found = number(seconds)
    return found if found and found < _LATEST_EPOCH else None


def text(value: Any) -> str | None:
    printable = "".join(filter(str.isprintable, value)) if isinstance(value, str) else ""
    return redact_text(printable.strip())[:_MOST_CHARACTERS] or None


def figures(values: Mapping[str, Any]) -> dict[str, Stat]:
    """A metric for each value that is a number."""
    numbers = {metric: number(value) for metric, value in values.items()}
    return {metric: Stat(value) for metric, value in numbers.items() if value is not None}


def distribution(stats: Mapping[str, Any], scale: float, count: Any = None) -> Stat | None:
    """With no samples, the tools write 0 for every statistic."""
    numbers = {stat: number(value) for stat, value in stats.items()}
    scaled = {stat: value * scale for stat, value in numbers.items() if value is not None}
    if not scaled.get("value"):
        return None
    return Stat(**scaled, n=int(number(count) or 0) or None)


def rounded(mean: float | None) -> float | None:
    """A measured length, so coarse that repeats of one load agree on it."""
    return float(f"{mean:.2g}") if mean else None


def label(parts: Mapping[str, Any]) -> str:
    """Like a case. If it is too long, it ends in a digest, so that different ones stay apart."""
    texts = {k: v if isinstance(v, str) else f"{v:.10g}" for k, v in parts.items() if v}
    whole = ",".join(f"{key}={value}" for key, value in sorted(texts.items()))
    if len(whole) <= MAX_LABEL_CHARACTERS:
        return whole
    return f"{whole[: MAX_LABEL_CHARACTERS - 9]}~{hashlib.sha256(whole.encode()).hexdigest()[:8]}"
