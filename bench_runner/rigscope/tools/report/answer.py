"""One of the statements that a report opens with."""

from collections.abc import Sequence
from typing import NamedTuple


class Answer(NamedTuple):
    topic: str
    title: str
    lines: Sequence[str] = ()
    note: str = ""  # how it was found, or what it covers
    tone: str = "info"  # or good, warning or error
    command: str = ""  # to copy
