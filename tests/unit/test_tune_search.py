"""The search, against simulated servers whose best setting is known."""

from collections import Counter

import pytest

from rigscope.tools.tune.gate import gate_verdict
from rigscope.tools.tune.space import Space
from tests.rig.tuning import (
    GOAL,
    GRID,
    Machine,
    grid_seconds,
    known_best,
    seconds_of,
    simulate,
    true_speed,
)

CALM = Machine(noise=0.005, drift=0, stalls=0)


def hill(seed):
    return lambda candidate: true_speed(seed, candidate)


def test_it_finds_the_best_of_24_in_half_the_time_of_three_grids():
    searches = {seed: simulate(hill(seed), Machine(), seed) for seed in range(20)}

    right = [search.standings.order[0] == known_best(s) for s, (search, _) in searches.items()]
    assert sum(right) >= 19
    standings = [search.standings for search, _ in searches.values()]
    assert all(s.change((0, 0), s.order[0]).ci_low is not None for s in standings)
    seconds = sum(seconds_of(trials) for _, trials in searches.values())
    assert seconds < sum(grid_seconds(Machine(), seed) for seed in searches) / 2


def test_clear_losers_get_one_trial():
    _, trials = simulate(hill(3), CALM, 3)

    counts = Counter(trial.candidate for trial in trials)
    losers = [c for c in GRID.candidates()[1:] if true_speed(3, c) < 0.8]
    assert len(losers) > 10
    assert {counts[candidate] for candidate in losers} == {1}


def test_a_machine_that_keeps_speeding_up_does_not_favour_the_later_setting():
    class Warming(Machine):
        def factor(self, seed, trial):
            return 1.04**trial * CALM.factor(seed, trial)

    speeds = {(0,): 1.07, (1,): 1.0, (2,): 1.0, (3,): 1.0}

    for seed in range(5):
        search, _ = simulate(speeds.get, Warming(), seed, space=Space((4,)), budget=150)
        assert search.standings.order[0] == (0,)


def test_equal_settings_are_a_tie():
    search, _ = simulate(lambda c: 0.5 if c == (0,) else 1, CALM, 1, space=Space((3,)))

    standings = [search.standings.standing((place,)) for place in range(3)]
    assert search.is_settled
    assert (standings[0], sorted(standings[1:])) == ("behind", ["best", "tie"])


def test_a_lower_value_can_be_the_better():
    goal = GOAL._replace(metric="ttft_seconds", better="lower")

    search, _ = simulate(lambda c: 1 / true_speed(5, c), CALM, 5, goal=goal)

    assert search.standings.order[0] == known_best(5)


def test_a_space_too_large_is_sampled_within_the_budget_and_can_be_resumed():
    search, trials = simulate(hill(2), CALM, 2, budget=40)

    assert seconds_of(trials) < 45
    assert 4 < len(search.standings.order) < GRID.size
    assert not search.is_settled

    search, trials = simulate(hill(2), CALM, 2, trials=trials)

    assert search.is_settled
    assert search.standings.order[0] == known_best(2)


def test_a_short_budget_still_tries_a_second_setting():
    _, trials = simulate(lambda _: 1, CALM, 0, space=Space((2,)), budget=2.5)

    assert [trial.candidate for trial in trials] == [(0,), (1,)]


def test_crashes_are_tried_once_and_the_search_goes_on():
    search, trials = simulate(lambda c: None if c[0] % 2 == 0 else 1.3 ** sum(c), CALM, 0)

    assert search.standings.order[0] == (5, 3)
    assert sum(trial.value is None for trial in trials) == 12


@pytest.mark.parametrize(("second", "least", "most"), [(1.0, 0, 1), (0.88, 19, 20), (None, 20, 20)])
def test_the_gate_fails_a_slower_build_and_rarely_an_equal_one(second, least, most):
    speeds, failures = {(0,): 1.0, (1,): second}, 0

    for seed in range(20):
        search, trials = simulate(speeds.get, Machine(), seed, space=Space((2,)), budget=60)
        failures += bool(gate_verdict(search.standings, {})[1])
        assert seconds_of(trials) < 65

    assert least <= failures <= most


def test_the_interval_of_the_gain_covers_the_true_gain():
    covered = 0
    for seed in range(20):
        standings = simulate(hill(seed), Machine(stalls=0), seed)[0].standings
        best = standings.order[0]
        change = standings.change((0, 0), best)
        truth = true_speed(seed, best) / true_speed(seed, (0, 0)) - 1
        covered += change.ci_low <= truth <= change.ci_high

    assert covered >= 17
