"""What the processes of a load send each other, besides times, progress and results."""

from enum import Enum, auto
from typing import NamedTuple

from rigscope.workloads.serving.load.link import Load


class Assignment(NamedTuple):
    load: Load
    route_facts: tuple[str, float, bool]  # a Route without its target, which cannot be pickled


class Signal(Enum):
    WAITING = auto()  # from a child, which then waits for a time
    STOP = auto()  # send no more, but wait for the replies
    INTERRUPT = auto()  # end now


class Crash(NamedTuple):
    error: str
