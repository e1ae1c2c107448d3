"""Finds the fastest batch size that fits. It decides what to try next, and measures nothing."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable

from rigscope.stats.repeats import summarise
from rigscope_exporter.records.record import Stat

LARGEST_BATCH = 65_536

_CLEAR_GAIN = 1.05
_MOST_FLAT_TRIALS = 2  # one could be noise
_CLOSE = 0.85  # of the best speed; one trial does not show how the machine drifts
_NEGLIGIBLE = 0.02  # in log(speed)


class BatchSearch:
    """`trial` gives the samples a second at a batch size, or None if the batch does not fit."""

    def __init__(self, trial: Callable[[int], Stat | None]) -> None:
        self._trial = trial
        self.trials: dict[int, list[Stat]] = defaultdict(list)
        self.too_large: set[int] = set()
        self.contenders: list[int] = []  # in the end, the fastest batch and those that tie with it

    def run(self, start: int, most_rounds: int) -> None:
        while not self._fits(start):
            if not (start := start // 2):
                return
        self._walk(start, 2)
        if self._fastest() <= 2 * start:
            self._walk(start, 0.5)
        self._try_between()
        self._compare(self._close_to_the_fastest(), most_rounds)
        # Noise may have ended a walk early. The winner must have been compared with larger batches.
        while (best := self.best()) and (untried := self._untried_above(best)):
            known = set(self.trials)
            self._walk(untried // 2, 2)
            self._try_between()
            self._compare({*self.contenders, *self.trials.keys() - known}, most_rounds)

    def speed(self, batch: int) -> float:
        return statistics.geometric_mean(stat.value for stat in self.trials[batch])

    def best(self) -> int | None:
        """The smallest that is close to the fastest. A tie may only mean that there was noise."""
        top = max(map(self.speed, self.contenders), default=0)
        return min((b for b in self.contenders if _CLEAR_GAIN * self.speed(b) >= top), default=None)

    def _try_between(self) -> None:
        """Memory that is too small for the next doubling may still hold half of it."""
        fastest = self._fastest()
        between = fastest * 3 // 2
        if 2 * fastest in self.too_large and between not in {*self.trials, *self.too_large}:
            self._fits(between)

    def _untried_above(self, winner: int) -> int | None:
        doubled = 2 * max(self.trials)
        return doubled if not self.too_large and doubled <= min(4 * winner, LARGEST_BATCH) else None

    def _walk(self, batch: int, factor: float) -> None:
        """Until the batch does not fit, or the speed has stopped rising."""
        best, flat_trials = self.speed(batch), 0
        while flat_trials < _MOST_FLAT_TRIALS:
            batch = int(batch * factor)
            is_outside = not batch or (factor > 1 and batch > LARGEST_BATCH)
            if is_outside or batch in self.too_large or not self._fits(batch):
                return
            if self.speed(batch) > _CLEAR_GAIN * best:
                best, flat_trials = self.speed(batch), 0
            else:
                flat_trials += 1

    def _fastest(self) -> int:
        return max(self.trials, key=self.speed)

    def _fits(self, batch: int) -> bool:
        if stat := self._trial(batch):
            self.trials[batch].append(stat)
            return True
        self.too_large.add(batch)
        self.trials.pop(batch, None)  # one that fits only sometimes is no use
        return False

    def _close_to_the_fastest(self) -> set[int]:
        """Its neighbours always count, because one trial of theirs may have been disturbed."""
        fastest = self._fastest()
        firsts = {batch: stats[0] for batch, stats in self.trials.items()}
        least = _CLOSE * (firsts[fastest].ci_low or firsts[fastest].value)
        return {
            batch
            for batch, stat in firsts.items()
            if (stat.ci_high or stat.value) >= least or fastest / 2 <= batch <= 2 * fastest
        }

    def _compare(self, batches: set[int], most_rounds: int) -> None:
        """In turns, and in both orders, so that a drifting machine favours none of them."""
        self.contenders = sorted(batches)
        for done in range(1, most_rounds + 1):
            if len(self.contenders) < 2:
                return
            order = sorted(self.contenders, reverse=done % 2 == 0)
            self.contenders = sorted(filter(self._fits, order))
            # Only these rounds count: the earlier trials chose the contenders, and so are biased.
            logs = {b: [math.log(s.value) for s in self.trials[b][-done:]] for b in self.contenders}
            leader = max(logs.values(), key=sum, default=[])
            self.contenders = [b for b in self.contenders if not _is_slower(logs[b], leader)]


def _is_slower(logs: list[float], leader_logs: list[float]) -> bool:
    """Each round gives one ratio of their speeds. It is a paired t-test."""
    gap = summarise([best - own for best, own in zip(leader_logs, logs, strict=True)])
    return (gap.ci_low or 0) > 0 and gap.value > _NEGLIGIBLE
