"""Reads a YAML file of settings."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from exporter.errors import UsageError

MAX_FILE_BYTES = 64 << 10
_MAX_SETTINGS = 1000  # counted with aliases expanded, which stops a YAML bomb
_MAX_DEPTH = 8


def read_config_file(path: Path) -> dict[str, str]:
    """Each setting's text by its dotted key: `web: {listen-address: x}` is `web.listen-address`."""
    import yaml  # noqa: PLC0415 - a megabyte that an exporter without a file can do without

    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over 64 KiB, so it is no settings file. Check the path.")
    try:
        # Nodes rather than values: `no` and `1.10` stay the text that was typed.
        root = yaml.compose(_decode(data), Loader=yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    settings: dict[str, str] = {}
    for count, (key, text) in enumerate(_flatten(root, (), path) if root else ()):
        if count > _MAX_SETTINGS:
            raise UsageError(f"{path} has over {_MAX_SETTINGS} settings. Check the path.")
        if key in settings:
            raise UsageError(f"{path}: {key} is set twice. Keep one.")
        if text is not None:
            settings[key] = text
    return settings


def _decode(data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")  # what older Windows editors save


def _flatten(node: Any, keys: tuple[str, ...], path: Path) -> Iterator[tuple[str, str | None]]:
    key, place = ".".join(keys), f"{path}, line {node.start_mark.line + 1}"
    if node.tag.endswith(":null"):
        yield key, "" if keys else None
    elif node.id == "scalar" and keys:
        yield key, node.value.strip()
    elif node.id == "sequence" and keys and all(item.id == "scalar" for item in node.value):
        yield key, ",".join(item.value for item in node.value)
    elif node.id == "mapping" and len(keys) < _MAX_DEPTH:
        yield key, None  # counted, so that even a bomb of empty mappings is stopped
        for name, value in node.value:
            if name.id != "scalar":
                raise UsageError(f"{place}: a key must be plain text.")
            yield from _flatten(value, (*keys, name.value), path)
    else:
        raise UsageError(f"{place}: write each setting as `name: value`.")
