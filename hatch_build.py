"""Gives the `rigscope` wheel the exporter's dependencies, so that their list is written once."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class DependencyHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        exporter = tomllib.loads(Path(self.root, "exporter/pyproject.toml").read_text())["project"]
        metadata["dependencies"] = [*exporter["dependencies"], *self.config["dependencies"]]
