"""Everything that a load produced, as one value."""

# ruff: noqa: SLF001 - merging sets the fields of a second histogram

import copy
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, Self

from rigscope.stats.distributions import Histogram
from rigscope.workloads.serving.rows import Row


class StopCause(Enum):
    """The most serious comes first."""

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


class MergeableHistogram(Histogram):
    def merge(self, other: Self) -> Self:
        """A new histogram of the values of both. Their buckets are equal, so nothing is lost."""
        merged = copy.copy(self)
        merged._weights = self._weights + other._weights
        merged._weight = self._weight + other._weight
        merged._sum = self._sum + other._sum
        merged._squares = self._squares + other._squares
        merged._min, merged._max = min(self._min, other._min), max(self._max, other._max)
        return merged


@dataclass
class LoadResult:
    rows: list[Row] = field(default_factory=list)  # in the order in which the requests ended
    failures: Counter[str] = field(default_factory=Counter)  # by cause
    failure_examples: dict[str, str] = field(default_factory=dict)  # each cause's first message
    output_tokens: int = 0
    chunk_gaps: MergeableHistogram = field(default_factory=MergeableHistogram)
    token_gaps: MergeableHistogram = field(default_factory=MergeableHistogram)
    lag: MergeableHistogram = field(default_factory=MergeableHistogram)
    unsent: int = 0
    resent: int = 0
    seconds: float = 0.0
    paused_until_seconds: float = 0.0  # when the last pause after a refusal ends, from the start
    cpu_ratio: float = 0.0  # of the busiest thread that sent requests
    stop: Stop | None = None

    def add(self, row: Row) -> None:
        self.rows.append(row)
        if row.outcome == "ok":
            self.output_tokens += row.output_tokens or 0
        else:
            self.failures[row.outcome] += 1
            self.failure_examples.setdefault(row.outcome, row.error or "")

    @property
    def has_lost_server(self) -> bool:
        if self.stop and self.stop.cause is StopCause.SERVER_LOST:
            return True
        return 0 < self.failures["connect"] == len(self.rows)

    def merge(self, other: "LoadResult") -> "LoadResult":
        """The result of two parts of one load. Neither part is changed.

        The parts must have the same start time, and different request numbers.
        """
        stops = [stop for stop in (self.stop, other.stop) if stop]
        merged = LoadResult(
            chunk_gaps=self.chunk_gaps.merge(other.chunk_gaps),
            token_gaps=self.token_gaps.merge(other.token_gaps),
            lag=self.lag.merge(other.lag),
            unsent=self.unsent + other.unsent,
            resent=self.resent + other.resent,
            seconds=max(self.seconds, other.seconds),
            paused_until_seconds=max(self.paused_until_seconds, other.paused_until_seconds),
            cpu_ratio=max(self.cpu_ratio, other.cpu_ratio),
            stop=min(stops, key=lambda stop: (stop.cause.value, stop.message), default=None),
        )
        for row in sorted(self.rows + other.rows, key=lambda row: (row.ended_at, row.request)):
            merged.add(row)
        return merged
