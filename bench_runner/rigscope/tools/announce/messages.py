"""The messages from a host program to its helper process. A reply is the text of a problem."""

from typing import Any, NamedTuple


class Subject(NamedTuple):
    """What is announced. It must be plain, redacted data already."""

    name: str
    source: str
    model: dict[str, Any]
    config: Any = None
    extra: Any = None
    hostname: str | None = None
    is_local: bool = True


class Start(NamedTuple):
    """The first message."""

    subject: Subject
    interval_seconds: float
    push_url: str | None
    runtime: dict[str, Any]


class Update(NamedTuple):
    """Sent regularly even if nothing has changed, to show that the host has not frozen."""

    runtime: dict[str, Any]
    is_closing: bool = False
