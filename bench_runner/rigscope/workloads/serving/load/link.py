"""What a load is given, and how it talks to the process that records it."""

from typing import NamedTuple, Protocol

from rigscope.workloads.prompts import PromptLength
from rigscope.workloads.serving.load.result import Stop
from rigscope.workloads.serving.load.schedule import Schedule, Share
from rigscope.workloads.serving.rows import Row
from rigscope.workloads.serving.settings import ServingSettings


class Load(NamedTuple):
    """It can be pickled, and any process can make its share of the requests from it."""

    settings: ServingSettings
    schedule: Schedule
    seed: int
    prompt_length: PromptLength
    share: Share = Share()


class Progress(NamedTuple):
    rows: list[Row]  # of the requests that have ended since the last report
    in_flight: int
    seconds: float  # since the start
    settled_seconds: float  # all requests that were sent before this time have been reported
    stop: Stop | None = None


class Link(Protocol):
    @property
    def is_interrupted(self) -> bool:
        """The load must end now, without waiting for replies."""

    @property
    def is_stopped(self) -> bool:
        """Another process has found that the load cannot go on, so no more must be sent."""

    def wait_for_others(self) -> float:
        """Returns when all processes have got this far. They all get the same current time."""

    def report(self, progress: Progress) -> None:
        """Must return at once, because replies are not received meanwhile."""
