"""Lists the sessions of a load one by one, so that no load is held in memory.

Every process goes through the whole list and keeps its share. The numbers, times and prompts of
the requests are therefore the same with any number of processes.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rigscope.workloads.serving.inputs.opening import Dataset
from rigscope.workloads.serving.inputs.turns import Session, Turn
from rigscope.workloads.serving.load.schedule import ARRIVALS_PER_BLOCK, Schedule, Share, arrivals
from rigscope.workloads.serving.settings import ServingSettings

_GENERATED_TURN = Turn()
_MOST_COUNTED_SESSIONS = 2 * ARRIVALS_PER_BLOCK
_TURNS_KEY, _ARRIVALS_KEY = 1, 2  # each has its own random numbers


class PlannedSession(NamedTuple):
    turns: Sequence[Turn]
    number: int = 0  # of its first request
    due_seconds: float | None = None  # None in a closed loop
    is_continued: bool = False  # its first turn is a later turn of an earlier session
    batch: Sequence[Turn] = ()  # the other prompts that go into the same request


class SessionList:
    def __init__(self, settings: ServingSettings, schedule: Schedule, seed: int) -> None:
        self._settings, self._schedule, self._seed = settings, schedule, seed

    def of(self, share: Share) -> Iterator[PlannedSession]:
        sessions = self._within_limits()
        if self._settings.rate:
            times = arrivals(self._settings, self._count(), self._random(_ARRIVALS_KEY))
            sessions = (s._replace(due_seconds=t) for s, t in zip(sessions, times, strict=False))
        for place, session in enumerate(sessions):
            if (session.due_seconds or 0) >= self._schedule.last_send_seconds:
                return
            if share.has_session(place, self._schedule):
                yield session

    def _count(self) -> int | None:
        """None if counting would delay the start. The rate is then exact in all full blocks."""
        settings, schedule = self._settings, self._schedule
        if schedule.sessions or (schedule.requests and not settings.has_sessions):
            return schedule.sessions or schedule.requests
        count = sum(1 for _ in itertools.islice(self._within_limits(), _MOST_COUNTED_SESSIONS))
        return count if count < _MOST_COUNTED_SESSIONS else None

    def _within_limits(self) -> Iterator[PlannedSession]:
        number, most = 0, self._schedule.requests
        for session in itertools.islice(self._all(), self._schedule.sessions):
            turns = session.turns[: most - number] if most else session.turns
            yield session._replace(turns=turns, number=number)
            number += len(turns)
            if number == most:
                return

    def _all(self) -> Iterator[PlannedSession]:
        settings, dataset = self._settings, self._settings.open_dataset()
        batch = [_GENERATED_TURN] * (settings.prompts_per_request - 1)
        if self._schedule.is_warmup:  # never a data set, so that none of it gets into the cache
            return itertools.repeat(PlannedSession([_GENERATED_TURN], batch=batch))
        counts = self._turn_counts()
        if dataset is None:
            return (PlannedSession([_GENERATED_TURN] * (n or 1), batch=batch) for n in counts)
        rows = _repeated(dataset) if self._schedule.repeats_file else dataset.sessions()
        speed = settings.trace_speed or 1
        return (
            PlannedSession(
                row.turns[:count],
                due_seconds=None if row.at_seconds is None else row.at_seconds / speed,
                is_continued=row.is_continued,
                batch=self._rest_of_batch(row.turns[0], rows),
            )
            for row, count in zip(rows, counts, strict=False)
        )

    def _rest_of_batch(self, first: Turn, rows: Iterator[Session]) -> Sequence[Turn]:
        more = self._settings.prompts_per_request - 1
        if not more or first.inputs or first.documents:
            return ()
        return [row.turns[0] for row in itertools.islice(rows, more)]

    def _turn_counts(self) -> Iterator[int | None]:
        turns, random = self._settings.turns, self._random(_TURNS_KEY)
        while True:
            yield int(random.integers(turns.least, turns.most, endpoint=True)) if turns else None

    def _random(self, key: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, key, self._schedule.is_warmup])


def _repeated(dataset: Dataset) -> Iterator[Session]:
    while True:
        sessions = dataset.sessions()
        if (first := next(sessions, None)) is None:
            return
        yield first
        yield from sessions
