"""The orders that a session sends to its recorder process, and the recorder's replies."""

from typing import Any, NamedTuple

from rigscope.telemetry.table import Mark
from rigscope_exporter.probes.base import ProbeSettings


class Start(NamedTuple):
    """The first order. The reply is `Ready`."""

    path: str
    settings: ProbeSettings
    samples_this_node: bool
    tokens_by_url: dict[str, str]  # the other nodes to read


class Follow(NamedTuple):
    """Names the workload's processes. There is no reply."""

    pids: list[int]
    ends_with_them: bool


class WriteMark(NamedTuple):
    """The reply is `Marked`."""

    mark: Mark


class Ready(NamedTuple):
    inventory: dict[str, Any] | None
    sees_host_pids: bool


class Marked(NamedTuple):
    mark: Mark


Order = Start | Follow | WriteMark
Reply = Ready | Marked
