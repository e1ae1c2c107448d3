"""Converts any object to JSON data, without running the object's code."""

import dataclasses
import math
import numbers
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from itertools import islice
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any

from rigscope_exporter.common.redact import redact

_MOST_DEPTH = 8
_MOST_ITEMS = 200
_MOST_CHARACTERS = 250
_REDACTED_CHARACTERS = 4000  # a secret must be seen whole before the text is cut
_BUDGET_CHARACTERS = 40_000  # at six bytes each in JSON, three such values fit in a message
_NODE_CHARACTERS = 8
CUT = "<cut>"


def members(value: object) -> Iterator[tuple[object, object]]:
    """The named parts of a mapping, dataclass or object. Properties are not called."""
    with suppress(Exception):  # the user's program may be changing the object
        if isinstance(value, Mapping):
            yield from list(islice(value.items(), 10 * _MOST_ITEMS))
        elif isinstance(value, tuple) and hasattr(value, "_fields"):
            yield from zip(value._fields, value, strict=True)
        elif not isinstance(value, type | ModuleType | FunctionType | MethodType | Enum):
            yield from ((k, v) for k, v in _attributes(value).items() if not k.startswith("_"))


def _attributes(value: object) -> dict[str, object]:
    found: dict[str, object] = {}
    for owner in reversed(type(value).__mro__):
        for name, attribute in vars(owner).items():
            if isinstance(attribute, str | int | float):  # a default set on the class
                found[name] = attribute
            elif type(attribute).__name__ == "member_descriptor":  # a slot
                with suppress(AttributeError):
                    found[name] = attribute.__get__(value)
    with suppress(AttributeError):
        found |= object.__getattribute__(value, "__dict__")
    return found


def scalar(value: object) -> Any:
    """The value as text, a number, a boolean or None; `...` if it is none of those."""
    if isinstance(value, Enum):
        return value.value if isinstance(value.value, str) else value.name
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Real):
        if isinstance(value, numbers.Integral):
            return int(value) if abs(int(value)) < 2**63 else CUT
        return float(value) if math.isfinite(value) else None
    if isinstance(value, str | PurePath) or type(value).__name__ in {"dtype", "device"}:
        return str(value)[:_REDACTED_CHARACTERS].encode(errors="replace").decode().replace("\0", "")
    return ...


def plain(value: object) -> Any:
    """JSON data of limited size, with secrets masked. Parts that were cut are marked."""
    return _shorten(redact(_Copier().copy(value, ())))


class _Copier:
    def __init__(self) -> None:
        self._left = _BUDGET_CHARACTERS

    def copy(self, value: object, above: tuple[int, ...]) -> Any:
        self._left -= _NODE_CHARACTERS
        try:
            if (simple := scalar(value)) is not ...:
                self._left -= min(len(simple), _MOST_CHARACTERS) if isinstance(simple, str) else 0
                return simple
            if id(value) in above:
                return "<cycle>"
            return CUT if len(above) >= _MOST_DEPTH else self._parts(value, (*above, id(value)))
        except Exception:  # noqa: BLE001 - one odd value must not lose the rest
            return f"<{type(value).__name__}>"

    def _parts(self, value: object, above: tuple[int, ...]) -> Any:
        if isinstance(value, list | tuple | set | frozenset) and not hasattr(value, "_fields"):
            items = [
                self.copy(item, above) for item in islice(value, _MOST_ITEMS) if self._left > 0
            ]
            return [*items, CUT] if len(items) < len(value) else items
        fields: dict[str, Any] = {}
        for name, member in members(value):
            if len(fields) >= _MOST_ITEMS - 1 or self._left <= 0:
                return fields | {CUT: True}
            key = self.copy(name, above) if scalar(name) is not ... else f"<{type(name).__name__}>"
            fields[str(key)] = self.copy(member, above)
        is_record = isinstance(value, Mapping) or dataclasses.is_dataclass(value)
        # repr() is never used, because it can be huge, slow, or full of secrets.
        return fields if fields or is_record else f"<{type(value).__name__}>"


def _shorten(value: Any) -> Any:
    if isinstance(value, dict):
        return {_shorten(name): _shorten(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_shorten, value))
    too_long = isinstance(value, str) and len(value) > _MOST_CHARACTERS
    return value[:_MOST_CHARACTERS] + CUT if too_long else value
