"""Writes Prometheus's rules as YAML."""

from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    """Keeps the lines of a long query."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=style)


_Dumper.add_representer(str, _Dumper.represent_str)


def rule_file(source: str, groups: list[dict[str, Any]]) -> str:
    text = yaml.dump({"groups": groups}, Dumper=_Dumper, sort_keys=False, width=100)
    return f"# Made by `make generate` from {source}.\n{text}"
