"""Decides which setting to try next. It is seeded, and has no server and no clock of its own.

First it screens: one trial of each setting, or of as many as the budget allows. Then the close ones
race, in rounds of one trial each, until every one is tied with the best or behind it.
"""

import random
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rigscope.tools.tune.gate import standings_of
from rigscope.tools.tune.space import Candidate, Goal, Space, Trial, with_place
from rigscope.tools.tune.standings import ONE_TRIAL_MARGIN, Standings

_RACE_SHARE, _RACE_TRIALS = 0.35, 15  # screening leaves the race the smaller of these
_LEAST_TRIALS = 2  # of the best, the next best and the first setting


class Pick(NamedTuple):
    candidate: Candidate
    round: int


class Search:
    """Append the trial of each pick to `trials` before asking for the next pick."""

    def __init__(
        self,
        space: Space,
        goal: Goal,
        trials: list[Trial],
        seconds_left: Callable[[], float],
        seed: int = 0,
    ) -> None:
        self._space, self._goal, self._trials = space, goal, trials
        self._seconds_left = seconds_left
        first, *others = space.candidates()
        random.Random(seed).shuffle(others)
        self._shuffled = [first, *others]

    @property
    def standings(self) -> Standings:
        return standings_of(self._space, self._trials, self._goal)

    @property
    def is_settled(self) -> bool:
        return not (self._untried() or self._racers())

    def picks(self) -> Iterator[Pick]:
        """They end when the search is settled, or the next trial would not fit in the budget."""
        for pick in self._wanted():
            own = [trial.seconds for trial in self._trials if trial.candidate == pick.candidate]
            needed = statistics.median(own) if own else self._usual_seconds()
            if len(self._trials) == 1:  # one trial compares nothing, so a second is worth the risk
                needed = 0
            if needed > self._seconds_left():
                return
            yield pick

    def _wanted(self) -> Iterator[Pick]:
        while not self.is_settled:
            if self._untried():
                yield from self._screen(self._next_round())
            while racers := self._racers():
                # Forwards and then backwards, so that a steady drift inside the rounds cancels.
                number = self._next_round()
                order = sorted(racers, key=self._shuffled.index, reverse=bool(number % 2))
                yield from (Pick(candidate, number) for candidate in order)

    def _screen(self, number: int) -> Iterator[Pick]:
        seconds = self._seconds_left()
        if order := self.standings.order:  # it ties this round to the earlier ones
            yield Pick(order[0], number)
        while untried := self._untried():
            usual = self._usual_seconds()
            spare = self._seconds_left() - min(_RACE_SHARE * seconds, _RACE_TRIALS * usual)
            fit_all = len(untried) * usual <= spare
            yield Pick(untried[0] if fit_all else self._promising(untried), number)
            usual, left = self._usual_seconds(), self._seconds_left()
            can_finish = (len(untried) + _LEAST_TRIALS) * usual <= left
            is_late = left < min(_RACE_SHARE * seconds, _RACE_TRIALS * usual)
            if is_late and not can_finish and len(self._trials) > 1:
                return

    def _promising(self, untried: list[Candidate]) -> Candidate:
        """In a space that is too large, two trials in three go to a neighbour of the best ones."""
        if len(self._trials) > 3 and len(self._trials) % 3:
            for good in self.standings.order[:3]:
                near = set(self._space.neighbours(good))
                if found := next((other for other in untried if other in near), None):
                    return found
        return untried[0]

    def _racers(self) -> set[Candidate]:
        """The settings of the next round. There are none when all that were tried are settled."""
        standings = self.standings
        if not (order := standings.order) or standings.reference is None:
            return set()
        needed = {standings.reference, *order[:2]}
        racers = {
            candidate
            for candidate in order
            if standings.standing(candidate) == "close"
            or (candidate in needed and len(standings.steady[candidate]) < _LEAST_TRIALS)
            or self._may_have_stalled(candidate, standings)
        }
        # The gain's interval needs rounds in which both of them ran.
        best, first = (
            {t.round for t in standings.steady[c]} for c in (order[0], standings.reference)
        )
        if len(best & first) < _LEAST_TRIALS:
            racers.add(standings.reference)
        return racers and racers | {order[0]}

    def _may_have_stalled(self, candidate: Candidate, standings: Standings) -> bool:
        """Whether its only trial was poor, although its neighbours suggest a good setting."""
        if len(standings.trials[candidate]) > 1:
            return False
        scores = standings.scores
        expected = [
            scores[neighbour] + _usual_step(scores, neighbour, candidate)
            for neighbour in self._space.neighbours(candidate)
            if neighbour in scores
        ]
        if not expected:
            return False
        score = statistics.median_high(expected)
        is_good = score > scores[standings.order[0]] - ONE_TRIAL_MARGIN
        return is_good and scores[candidate] < score - ONE_TRIAL_MARGIN

    def _untried(self) -> list[Candidate]:
        tried = {trial.candidate for trial in self._trials}
        return [candidate for candidate in self._shuffled if candidate not in tried]

    def _usual_seconds(self) -> float:
        worked = [trial.seconds for trial in self._trials if trial.value is not None]
        return statistics.median(worked or [0])

    def _next_round(self) -> int:
        return self._trials[-1].round + 1 if self._trials else 0


def _usual_step(scores: dict[Candidate, float], start: Candidate, end: Candidate) -> float:
    """What the same change of one setting does elsewhere in the space."""
    axis = next(axis for axis in range(len(start)) if start[axis] != end[axis])
    steps = [
        scores[moved] - score
        for other, score in scores.items()
        if other != start
        and other[axis] == start[axis]
        and (moved := with_place(other, axis, end[axis])) in scores
    ]
    return statistics.median(steps or [0])
