"""A server's speed under 24 settings, with noise, drift and stalls, and a search run against it."""

import math
import random
from typing import NamedTuple

from rigscope.tools.tune.search import Search
from rigscope.tools.tune.space import Goal, Space, Trial

SLOTS, THREADS = (1, 2, 4, 8, 16, 32), (1, 2, 4, 8)
GRID = Space((len(SLOTS), len(THREADS)))
GOAL = Goal("output_tokens_per_second", "value", "higher", 0.05)


class Machine(NamedTuple):
    noise: float = 0.03  # the standard deviation between trials
    drift: float = 0.05  # the speed swings by this much each way, once in 40 trials
    stalls: float = 0.05  # the share of trials that run at half speed

    def factor(self, seed, trial):
        chance = random.Random(f"{seed} {trial}")
        phase = random.Random(seed).uniform(0, math.tau)
        swing = self.drift * math.sin(phase + math.tau * trial / 40)
        stall = 0.5 if chance.random() < self.stalls else 1
        return stall * math.exp(swing + chance.gauss(0, self.noise))


def known_best(seed):
    return divmod(random.Random(f"best {seed}").randrange(1, GRID.size), len(THREADS))


def true_speed(seed, candidate):
    """A hill whose top is 10% above the next best setting."""
    slots, threads = (abs(a - b) for a, b in zip(candidate, known_best(seed), strict=True))
    return 1 / (1.1 ** (slots**1.4) * 1.2**threads)


def simulate(speed, machine, seed, *, space=GRID, budget=math.inf, goal=GOAL, trials=None):
    """A trial takes a second to start, and a second at full speed. `speed` is None for a crash."""
    trials = [] if trials is None else trials
    earlier = sum(trial.seconds for trial in trials)
    search = Search(space, goal, trials, lambda: budget + earlier - seconds_of(trials), seed)
    for pick in search.picks():
        if value := speed(pick.candidate):
            value *= machine.factor(seed, len(trials))
        trials.append(Trial(*pick, value, 1 + 1 / value if value else 1))
    return search, trials


def seconds_of(trials):
    return sum(trial.seconds for trial in trials)


def grid_seconds(machine, seed):
    """Of three repeats of the whole grid."""
    grid = enumerate(3 * GRID.candidates())
    return sum(1 + 1 / (true_speed(seed, c) * machine.factor(seed, n)) for n, c in grid)
