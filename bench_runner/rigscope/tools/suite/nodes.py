"""YAML values that know their line, for errors that say where."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple, Self

from rigscope_exporter.common.errors import UsageError, did_you_mean

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::-([^}]*))?\}")


class Value(NamedTuple):
    path: Path
    node: Any

    @property
    def is_list(self) -> bool:
        return bool(self.node.id == "sequence")

    @property
    def is_mapping(self) -> bool:
        return bool(self.node.id == "mapping")

    @property
    def is_empty(self) -> bool:
        return bool(self.node.tag.endswith(":null"))

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.path}, line {self.node.start_mark.line + 1}: {message}")

    def text(self) -> str:
        """As typed, so that `no` and `1.10` stay what they are. ${NAME:-default} is filled in."""
        if self.node.id != "scalar" or self.is_empty or "\0" in self.node.value:
            raise self.error("one value is expected here.")
        return _VARIABLE.sub(self._variable, self.node.value)

    def items(self) -> list[Self]:
        """A lone value is a list of one."""
        nodes = self.node.value if self.is_list else [] if self.is_empty else [self.node]
        return [self._replace(node=node) for node in nodes]

    def entries(self) -> dict[str, tuple[Self, Self]]:
        """Each key as typed, with its position and its value. `<<` merges."""
        if not (self.is_mapping or self.is_empty):
            raise self.error("`name: value` lines are expected here.")
        merged: dict[str, tuple[Self, Self]] = {}
        own: dict[str, tuple[Self, Self]] = {}
        if self.is_empty:
            return {}
        for key_node, value_node in self.node.value:
            key, value = self._replace(node=key_node), self._replace(node=value_node)
            if key_node.tag.endswith(":merge"):
                for source in reversed(value.items()):
                    merged |= source.entries()
            elif key.text() in own:
                raise key.error(f"{key.text()} is set twice. Keep one.")
            else:
                own[key.text()] = (key, value)
        return merged | own

    def fields(self, known: Collection[str], what: str, advice: str = "") -> dict[str, Self]:
        """By names in which letter case, leading dashes and `_` for `-` make no difference."""
        found: dict[str, Self] = {}
        for text, (key, value) in self.entries().items():
            name = text.strip().lower().replace("_", "-").lstrip("-")
            if name not in known:
                hint = did_you_mean(name, known) or f" {advice or 'Use ' + ', '.join(known) + '.'}"
                raise key.error(f"{text[:60]} is not {what}.{hint}")
            if name in found:
                raise key.error(f"{name} is set twice. Keep one.")
            found[name] = value
        return {name: value for name, value in found.items() if not value.is_empty}

    def _variable(self, match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if (text := os.environ.get(name) or default) is None:
            raise self.error(f"{name} is not set. Set it, or write ${{{name}:-a default}}.")
        return str(text)
