"""The summary file that `--output` names."""

import os
from pathlib import Path
from typing import Any

import msgspec

from rigscope.system.files import has_content, write_output
from rigscope_exporter.common.errors import UsageError


def check_writable(path: Path) -> None:
    """Refuses to replace any file except an earlier summary."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UsageError(f"Cannot write a file at {path}. Choose another --output.")
    if has_content(path) and not _is_summary(path):
        raise UsageError(
            f"{path} exists, and is not a summary that `rigscope train` wrote. "
            "Choose another --output."
        )


def write_summary(path: Path, summary: dict[str, Any]) -> None:
    write_output(path, msgspec.json.format(msgspec.json.encode(summary)) + b"\n")


def _is_summary(path: Path) -> bool:
    try:
        summary = msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
    except (OSError, ValueError):
        return False
    return {"gpu_info", "estimates", "total_high_hours"} <= summary.keys()
