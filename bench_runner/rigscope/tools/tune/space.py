"""The combinations of settings, and what was measured of them. Nothing here knows a server."""

import itertools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

Candidate = tuple[int, ...]  # for each setting, the place of its value in the file's list


class Space(NamedTuple):
    sizes: tuple[int, ...]  # how many values each setting has

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    def candidates(self) -> list[Candidate]:
        return list(itertools.product(*map(range, self.sizes)))

    def neighbours(self, candidate: Candidate) -> Iterator[Candidate]:
        """Those that differ by one step in one setting."""
        for axis, size in enumerate(self.sizes):
            for place in (candidate[axis] - 1, candidate[axis] + 1):
                if 0 <= place < size:
                    yield with_place(candidate, axis, place)


def with_place(candidate: Candidate, axis: int, place: int) -> Candidate:
    return (*candidate[:axis], place, *candidate[axis + 1 :])


class Goal(NamedTuple):
    metric: str
    stat: str
    better: Literal["higher", "lower"]
    threshold: float  # settings that differ by less are tied


class Trial(msgspec.Struct, frozen=True):
    """One start of the server, and one measurement."""

    candidate: Candidate
    round: int  # the trials of a round are close in time, so they share the machine's drift
    value: float | None  # None if it failed
    seconds: float
    cause: str | None = None
    run_ids: list[str] = []  # the run that gave the value is the last
    replies: list[str] | None = None  # digests of its greedy replies
