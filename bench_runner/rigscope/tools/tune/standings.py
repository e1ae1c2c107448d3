"""Ranks the settings from their trials, and tells which are tied, close or behind.

The model is: log(value) = the setting's score + the round's drift + noise. So a setting is compared
only with what ran beside it, and a machine that speeds up or slows down favours none.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rigscope.results.tuning import Standing
from rigscope.stats.repeats import student_t
from rigscope.tools.compare.change import STALL_FACTOR, Change, Figure, measure_change
from rigscope.tools.compare.verdicts import judge
from rigscope.tools.tune.space import Candidate, Goal, Trial
from rigscope_exporter.records.record import Stat

# The first round is long, and the drift inside it is unknown. One trial rules out only this gap.
ONE_TRIAL_MARGIN = math.log(1.15)

# Until repeats show the noise, it is assumed. The assumption weighs as much as two repeats.
_ASSUMED_NOISE, _ASSUMED_DEGREES = 0.02, 2
_LEAST_VALUE = 1e-12  # stands for zero, which has no logarithm
_FITTING_PASSES, _FITTED = 60, 1e-5


def score_of(value: float | None, goal: Goal) -> float:
    """Higher is better."""
    score = math.log(max(value or 0, _LEAST_VALUE))
    return score if goal.better == "higher" else -score


class Standings:
    def __init__(self, trials: Sequence[Trial], goal: Goal) -> None:
        self.goal, self._sign = goal, 1 if goal.better == "higher" else -1
        self.trials: dict[Candidate, list[Trial]] = defaultdict(list)
        for trial in trials:
            self.trials[trial.candidate].append(trial)
        # One failure is enough: nobody wants a setting that crashes now and then.
        self.steady = {
            candidate: self._without_stalls(own)
            for candidate, own in self.trials.items()
            if all(trial.value is not None for trial in own)
        }
        self.scores, self._noise, self._degrees = self._fit()
        self.order = sorted(self.scores, key=lambda c: (-round(self.scores[c], 9), c))

    @property
    def reference(self) -> Candidate | None:
        """The first setting of the file, or else the first that worked."""
        return next(iter(self.steady), None)

    @property
    def has_winner(self) -> bool:
        """The most of something is no answer if that is none at all."""
        return bool(self.order) and (self.goal.better == "lower" or self.mean(self.order[0]) > 0)

    def standing(self, candidate: Candidate) -> Standing:
        if candidate not in self.steady:
            return "failed"
        if candidate == (best := self.order[0]):
            return "best"
        gap = self.scores[best] - self.scores[candidate]
        own, leading = len(self.steady[candidate]), len(self.steady[best])
        error = self._noise * math.sqrt(1 / own + 1 / leading)
        if min(own, leading) == 1:
            return "behind" if gap > max(ONE_TRIAL_MARGIN, 2.5 * error) else "close"
        margin = student_t(self._degrees) * error
        if gap + margin <= math.log1p(self.goal.threshold):
            return "tie"
        return "behind" if gap > margin else "close"

    def against_best(self, candidate: Candidate) -> float | None:
        best = self.order[0]
        if not self.mean(best):
            return None
        return math.expm1(self._sign * (self.scores[candidate] - self.scores[best]))

    def mean(self, candidate: Candidate) -> float:
        return statistics.fmean(trial.value or 0 for trial in self.steady[candidate])

    def change(self, base: Candidate, new: Candidate) -> Change:
        """As `compare` measures and judges it, from the rounds in which both ran."""
        sides = self.trials[base], self.trials[new]
        rounds = [{trial.round for trial in side} for side in sides]
        shared = rounds[0] & rounds[1] or rounds[0] | rounds[1]
        before, after = ([Stat(t.value or 0) for t in side if t.round in shared] for side in sides)
        goal = self.goal
        figure = Figure(goal.metric, "value", goal.better, is_headline=True)
        judge([change := measure_change(figure, before, after)], goal.threshold)
        change.stat = goal.stat
        return change

    def _score(self, trial: Trial) -> float:
        return score_of(trial.value, self.goal)

    def _without_stalls(self, trials: list[Trial]) -> list[Trial]:
        """By the rule of `compare`: far slower than the rest, and at most half of them."""
        order = sorted(trials, key=self._score, reverse=True)
        for kept in range(math.ceil(len(order) / 2), len(order)):
            if self._score(order[kept - 1]) - self._score(order[kept]) > math.log(STALL_FACTOR):
                return order[:kept]
        return order

    def _fit(self) -> tuple[dict[Candidate, float], float, int]:
        """Least squares. Returns the scores, the noise, and its degrees of freedom."""
        # Only repeats show drift and noise, and a zero shows neither.
        repeated = {
            candidate: [(trial.round, self._score(trial)) for trial in own]
            for candidate, own in self.steady.items()
            if len(own) > 1 and all(trial.value for trial in own)
        }
        drift: dict[int, float] = defaultdict(float)

        def residuals() -> Iterator[tuple[int, float]]:
            for own in repeated.values():
                mean = statistics.fmean([score - drift[number] for number, score in own])
                yield from ((number, score - drift[number] - mean) for number, score in own)

        for _ in range(_FITTING_PASSES):
            by_round = defaultdict(list)
            for number, residual in residuals():
                by_round[number].append(residual)
            steps = {number: statistics.fmean(left) for number, left in by_round.items()}
            for number, step in steps.items():
                drift[number] += step
            if all(abs(step) < _FITTED for step in steps.values()):
                break
        squares = [residual**2 for _, residual in residuals()]
        degrees = max(0, len(squares) - len(repeated) - max(0, len(drift) - 1)) + _ASSUMED_DEGREES
        noise = math.sqrt((sum(squares) + _ASSUMED_DEGREES * _ASSUMED_NOISE**2) / degrees)
        scores = {
            candidate: statistics.fmean(
                [self._score(t) - (drift[t.round] if t.value else 0) for t in own]
            )
            for candidate, own in self.steady.items()
        }
        return scores, noise, degrees
