"""Checks JSON that comes from outside, and names the field that is wrong."""

import json
import math
import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from rigscope_exporter.common import text

MAX_DEPTH = 32
MAX_LABEL_CHARACTERS = text.MAX_LABEL_CHARACTERS

Label = Annotated[str, Meta(max_length=MAX_LABEL_CHARACTERS, pattern=r"^[^\x00]*$")]
Name = Annotated[Label, Meta(min_length=1)]

_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


class RecordError(ValueError):
    """Not a valid record or message. The text names the field."""


def load_json(data: bytes) -> Any:
    try:
        # Unlike msgspec, json lets NaN through, so that its field can be named later.
        return json.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise RecordError("it is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise RecordError(f"it nests deeper than {MAX_DEPTH} levels") from None
    except ValueError as error:
        raise RecordError(f"it is not JSON: {error}") from None


def check_object(fields: Any, schema_version: int) -> dict[str, Any]:
    if not isinstance(fields, dict):
        raise RecordError("it must be one JSON object")
    _check_values(fields, "$", 1)
    if fields.get("schema_version", schema_version) != schema_version:
        wanted = f"must be the number {schema_version}"
        raise RecordError(f"`$.schema_version` {wanted}; a later version needs a newer rigscope")
    return fields


def convert(fields: Any, target: type[Any], path: str) -> Any:
    try:
        return msgspec.convert(fields, target)
    except msgspec.ValidationError as error:
        message = str(error)
        placed = (
            message.replace("`$", f"`{path}") if "`$" in message else f"{message} - at `{path}`"
        )
        raise RecordError(placed) from None


def _check_values(value: Any, path: str, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise RecordError(f"`{path[:200]}` nests deeper than {MAX_DEPTH} levels")
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_values(key, path, depth)
            _check_values(item, f"{path}.{key}"[:300], depth + 1)
    elif isinstance(value, str):
        if _HALF_CHARACTER.search(value):
            raise RecordError(f"`{path}` holds text that is not valid Unicode")
    elif isinstance(value, int | float) and not (abs(value) < 1e308 and math.isfinite(value)):
        raise RecordError(f"`{path}` is not a finite number; leave an unknown value out")
