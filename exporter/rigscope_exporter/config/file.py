"""Reads the YAML and JSON files that users write."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from rigscope_exporter.common.errors import UsageError

MAX_SETTINGS_BYTES = 64 << 10
MAX_DOCUMENT_BYTES = 4 << 20
_MAX_YAML_CHARACTERS = 256 << 10  # PyYAML takes about a second for this
_MAX_NODES = 100_000
_MAX_SETTINGS = 1000  # counted with aliases expanded, which stops a YAML bomb
_MAX_DEPTH = 8


def read_config_file(path: Path) -> dict[str, str]:
    """Each setting's text by its dotted key: `web: {listen-address: x}` is `web.listen-address`."""
    root = _compose(path, _read(path, MAX_SETTINGS_BYTES))
    settings: dict[str, str] = {}
    for count, (key, text) in enumerate(_flatten(root, (), path) if root else ()):
        if count > _MAX_SETTINGS:
            raise UsageError(f"{path} has over {_MAX_SETTINGS} settings. Check the path.")
        if key in settings:
            raise UsageError(f"{path}: {key} is set twice. Keep one.")
        if text is not None:
            settings[key] = text
    return settings


def read_document(path: Path) -> dict[Any, Any]:
    """Any JSON or YAML mapping."""
    text = _read(path, MAX_DOCUMENT_BYTES)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        if path.suffix.lower() == ".json":
            raise UsageError(f"{path} is not valid JSON: {error}") from None
        document = _load_yaml(path, text)
    if not isinstance(document, dict):
        raise UsageError(f"{path} must hold `name: value` lines, or one JSON object.")
    return document


def read_yaml_nodes(path: Path) -> Any:
    """The YAML nodes, which know their line numbers. None if the file is empty."""
    return _bounded_nodes(path, _read(path, MAX_DOCUMENT_BYTES))


def _bounded_nodes(path: Path, text: str) -> Any:
    if len(text) > _MAX_YAML_CHARACTERS:
        raise UsageError(f"{path} is over 256 KiB, the limit for YAML. Check the path.")
    root = _compose(path, text)
    nodes = [root] if root else []
    for node in nodes:
        if node.id != "scalar":
            nodes += node.value if node.id == "sequence" else chain.from_iterable(node.value)
        elif not node.tag.endswith((":int", ":float", ":bool", ":null", ":merge")):
            node.tag = "tag:yaml.org,2002:str"  # a date stays the text that was typed
        if len(nodes) > _MAX_NODES:
            raise UsageError(f"{path} has over {_MAX_NODES} values once its aliases are expanded.")
    return root


def _load_yaml(path: Path, text: str) -> Any:
    import yaml  # noqa: PLC0415

    root = _bounded_nodes(path, text)
    try:
        return root and yaml.SafeLoader("").construct_document(root)
    except (yaml.YAMLError, ValueError, KeyError, RecursionError) as error:
        raise _invalid(path, error) from None


def _compose(path: Path, text: str) -> Any:
    """Returns nodes, not values, so `no` and `1.10` stay as typed and aliases unexpanded."""
    import yaml  # noqa: PLC0415 - saves a megabyte when there is no file to read

    try:
        # A no-break space comes with text pasted from a web page.
        return yaml.compose(text.replace("\N{NO-BREAK SPACE}", " "), Loader=yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise _invalid(path, error) from None


def _invalid(path: Path, error: Exception) -> UsageError:
    """Without the excerpt that PyYAML would show, since that line may hold a secret."""
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or "it has an invalid value, or nests too deeply"
    return UsageError(
        f"{path} is not valid YAML{f', line {mark.line + 1}' if mark else ''}: {problem}."
    )


def _read(path: Path, most_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > most_bytes:
        raise UsageError(f"{path} is over {most_bytes >> 10} KiB, the limit. Check the path.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _flatten(node: Any, keys: tuple[str, ...], path: Path) -> Iterator[tuple[str, str | None]]:
    key, place = ".".join(keys), f"{path}, line {node.start_mark.line + 1}"
    if node.tag.endswith(":null"):
        yield key, "" if keys else None
    elif node.id == "scalar" and keys:
        yield key, node.value.strip()
    elif node.id == "sequence" and keys and all(item.id == "scalar" for item in node.value):
        yield key, ",".join(item.value for item in node.value)
    elif node.id == "mapping" and len(keys) < _MAX_DEPTH:
        yield key, None  # counted too, to stop a YAML bomb made of empty mappings
        for name, value in node.value:
            if name.id != "scalar":
                raise UsageError(f"{place}: a key must be plain text.")
            yield from _flatten(value, (*keys, name.value), path)
    else:
        raise UsageError(f"{place}: write each setting as `name: value`.")
