"""`{name}` in a tuning's file. Other braces, such as those of JSON, are left as they are."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

PORT = "port"
NAME = r"[A-Za-z_][\w-]*"

_PLACEHOLDER = re.compile(rf"\{{(\{{{NAME}\}})\}}|(?<!\$)\{{({NAME})\}}")


def names_in(texts: Iterable[str]) -> set[str]:
    return {match[2] for text in texts for match in _PLACEHOLDER.finditer(text) if match[2]}


def fill(text: str, values: Mapping[str, str]) -> str:
    """In one pass, so that braces in a value stay text. `{{name}}` gives `{name}`."""
    return _PLACEHOLDER.sub(lambda match: match[1] or values[match[2]], text)


def restore_unquoted(node: Any) -> Any:
    """YAML reads `slots: {slots}` as a mapping. This returns the tree with such values as text."""
    if node.id == "sequence":
        node.value = list(map(restore_unquoted, node.value))
    elif node.id == "mapping":
        if node.flow_style and len(node.value) == 1:
            key, value = node.value[0]
            if key.id == "scalar" and not value.value and value.tag.endswith(":null"):
                return type(key)(key.tag, f"{{{key.value}}}", key.start_mark, key.end_mark)
        node.value = [(key, restore_unquoted(value)) for key, value in node.value]
    return node
