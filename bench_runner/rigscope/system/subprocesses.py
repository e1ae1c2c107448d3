"""Starts the runner's child processes, early if that saves time."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rigscope_exporter.common.children import Child

RECORDER = "rigscope.telemetry.recorder"

_started_early: dict[str, "Child[Any, Any]"] = {}


def start_early(module: str) -> None:
    """The child loads while this process does its own imports. `start_child` then returns it."""
    _started_early[module] = start_child(module)


def start_child(module: str) -> "Child[Any, Any]":
    from rigscope_exporter.common.children import Child  # noqa: PLC0415 - keeps --help quick

    return _started_early.pop(module, None) or Child(module)
