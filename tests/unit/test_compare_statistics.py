"""How often `compare` is wrong, in seeded simulations."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rigscope.stats.repeats import student_t
from rigscope.tools.compare.change import Figure, measure_change
from rigscope.tools.compare.outliers import find_outliers
from rigscope.tools.compare.verdicts import judge
from rigscope_exporter.records.record import Stat

TRIALS = 600


def speeds(random, runs, noise, figures=5, stalls=0.1):
    """Figures are correlated at 0.5, and a stalled run has half the speed in all of them."""
    logs = noise * math.sqrt(0.5) * (random.normal(size=runs) + random.normal(size=(figures, runs)))
    return np.exp(logs) * np.where(random.random(runs) < stalls, 0.5, 1)


def judged(base, new):
    """Every second figure is a latency, and the first four are headline figures."""
    changes = []
    for number, sides in enumerate(zip(base.tolist(), new.tolist(), strict=True)):
        better, power = ("lower", -1) if number % 2 else ("higher", 1)
        figure = Figure("m", better=better, is_headline=number < 4)
        changes.append(measure_change(figure, *([Stat(v**power) for v in s] for s in sides)))
    judge(changes, 0.05)
    return changes


def share_that_fails(counts, noise, slowdown=(0,), **more):
    random, failures = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        base, new = (speeds(random, count, noise, **more) for count in counts)
        new[: len(slowdown)] *= 1 - np.array(slowdown)[:, None]
        failures += any(change.verdict == "worse" for change in judged(base, new))
    return failures / TRIALS


@pytest.mark.parametrize("noise", [0.02, 0.08, 0.15])
@pytest.mark.parametrize("runs", [3, 5])
def test_unchanged_runs_seldom_raise_an_alarm_though_some_stall(runs, noise):
    assert share_that_fails((runs, runs), noise) <= 0.05


@pytest.mark.parametrize(("counts", "noise"), [((8, 1), 0.1), ((3, 7), 0.1), ((5, 5), 0.15)])
def test_ten_figures_and_unequal_sides_raise_no_more(counts, noise):
    assert share_that_fails(counts, noise, figures=10, stalls=0) <= 0.05


def test_a_slowdown_of_ten_percent_in_one_figure_of_ten_is_seen():
    assert share_that_fails((5, 5), 0.02, [0.1], figures=10, stalls=0) >= 0.9


def test_a_halving_is_seen_among_stalls():
    assert share_that_fails((3, 3), 0.08, [0.5] * 5) >= 0.95


@pytest.mark.parametrize(("runs", "noise"), [(3, 0.03), (5, 0.08)])
def test_the_slowdown_that_a_pass_names_would_have_been_seen(runs, noise):
    random = np.random.default_rng(1)
    passes = (judged(*(speeds(random, runs, noise, stalls=0) for _ in "ab")) for _ in range(100))
    named = float(np.median([changes[0].detectable_change for changes in passes]))

    assert 0.65 <= share_that_fails((runs, runs), noise, [named], stalls=0) <= 0.92


@pytest.mark.parametrize(("hosts", "noise"), [(2, 0.05), (3, 0.02), (8, 0.05), (64, 0.05)])
def test_equal_hosts_seldom_have_an_outlier(hosts, noise):
    random, alarms = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        figures = np.sort(speeds(random, hosts, noise, figures=3, stalls=0))[:, ::-1, None]
        found = (find_outliers(own, 0.05, 3, higher_is_better=True) for own in figures.tolist())
        alarms += any("worse" in outliers.odd for outliers in found)

    assert alarms / TRIALS <= 0.05


@given(st.integers(0, 1000), st.integers(2, 9), st.integers(1, 9))
def test_the_test_is_scipys(seed, count, other_count):
    random = np.random.default_rng(seed)
    base, new = random.uniform(7, 9, count), random.uniform(7, 9, other_count)
    shifted = (base / base.mean() + math.log(base.mean()), new / new.mean() + math.log(new.mean()))

    change = measure_change(Figure("m"), *(list(map(Stat, side.tolist())) for side in (base, new)))

    assert change.p_value == pytest.approx(stats.ttest_ind(*shifted).pvalue)
    assert student_t(count - 1) == pytest.approx(stats.t.ppf(0.975, count - 1))
