"""What a load produced besides its rows, in a form that the processes' parts can be merged in."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from rigscope.stats.distributions import Histogram


class StopCause(Enum):
    """The most serious comes first."""

    BAD_INPUT = auto()
    PROCESS_LOST = auto()
    SERVER_LOST = auto()
    ALL_REFUSED = auto()
    WAIT_TOO_LONG = auto()


class Stop(NamedTuple):
    """Why a load ended before its schedule did."""

    cause: StopCause
    message: str


SERVER_LOST = Stop(StopCause.SERVER_LOST, "The server stopped taking connections.")
ALL_REFUSED = Stop(
    StopCause.ALL_REFUSED, "The server kept refusing every request, so the run was stopped."
)


def wait_too_long(seconds: float) -> Stop:
    message = f"The server asked for a wait of {seconds:.0f} s, which is longer than --timeout."
    return Stop(StopCause.WAIT_TOO_LONG, message)


@dataclass
class Offered:
    """The sessions that became due, whether or not they were sent."""

    sessions: int = 0
    requests: int = 0
    last_due_seconds: float = 0.0

    def merge(self, other: "Offered") -> "Offered":
        return Offered(
            self.sessions + other.sessions,
            self.requests + other.requests,
            max(self.last_due_seconds, other.last_due_seconds),
        )


@dataclass
class LoadResult:
    chunk_gaps: Histogram = field(default_factory=Histogram)
    token_gaps: Histogram = field(default_factory=Histogram)
    lag: Histogram = field(default_factory=Histogram)
    offered: Offered = field(default_factory=Offered)
    unsent: int = 0  # requests that still waited for a stream at the time limit
    resent: int = 0
    abandoned: int = 0  # turns that were not sent because an earlier turn failed
    cut_histories: int = 0  # turns whose prompt was no longer than that of the turn before
    seconds: float = 0.0
    paused_until_seconds: float = 0.0  # when the last wait of a stream ends, from the start
    cpu_ratio: float = 0.0  # of the busiest thread that sent requests
    stop: Stop | None = None

    def merge(self, other: "LoadResult") -> "LoadResult":
        """The result of two parts of one load that started together. Neither part is changed."""
        stops = [stop for stop in (self.stop, other.stop) if stop]
        return LoadResult(
            chunk_gaps=self.chunk_gaps.merge(other.chunk_gaps),
            token_gaps=self.token_gaps.merge(other.token_gaps),
            lag=self.lag.merge(other.lag),
            offered=self.offered.merge(other.offered),
            unsent=self.unsent + other.unsent,
            resent=self.resent + other.resent,
            abandoned=self.abandoned + other.abandoned,
            cut_histories=self.cut_histories + other.cut_histories,
            seconds=max(self.seconds, other.seconds),
            paused_until_seconds=max(self.paused_until_seconds, other.paused_until_seconds),
            cpu_ratio=max(self.cpu_ratio, other.cpu_ratio),
            stop=min(stops, key=lambda stop: (stop.cause.value, stop.message), default=None),
        )
