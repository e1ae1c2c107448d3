"""Projections, findings and the step log of a training run."""

import math

import numpy as np
import pytest
from scipy.signal import lfilter

from rigscope.findings import find, rule_inputs
from rigscope.workloads.train.findings import RULES
from rigscope.workloads.train.projection import Prices, pace, project, running_costs, verdict
from rigscope.workloads.train.step_log import StepLog
from rigscope_exporter.records.record import Stat


def test_the_verdicts_limits():
    assert [pace(weeks, 4) for weeks in (1.99, 2, 5.99, 6)] == [
        "faster",
        "close",
        "close",
        "slower",
    ]
    assert [verdict(w, 6, 10) for w in (6, 6.1, 10, 10.1)] == [
        "feasible",
        "caution",
        "caution",
        "rent",
    ]


@pytest.mark.parametrize("drift_steps", [1, 30, 300, 3000])
@pytest.mark.parametrize("drift", [0.02, 0.07, 0.15])
def test_the_range_holds_the_real_total_of_a_drifting_machine(drift, drift_steps):
    """The speed wanders by `drift`, and forgets its past in `drift_steps`. 300 steps are seen."""
    random, kept = np.random.default_rng(0), math.exp(-1 / drift_steps)
    pushes = random.normal(0, drift, (200, 3300))
    pushes[:, 1:] *= math.sqrt(1 - kept**2)
    jobs = np.exp(lfilter([1], [1, -kept], pushes) + random.normal(0, 0.1, pushes.shape))

    ranges = [(project(job[:300], 3000, 0), job[300:].sum()) for job in jobs]

    assert np.mean([stat.ci_low <= real <= stat.ci_high for stat, real in ranges]) >= 0.9
    assert np.median([stat.ci_high / stat.value for stat, _ in ranges]) < 1.15 + 2 * drift


def test_a_brief_measurement_gets_a_wider_range():
    brief, long = (project([0.01] * steps, 1000, 0) for steps in (50, 5000))

    assert (brief.value, long.value) == pytest.approx((10, 10))
    assert (brief.ci_high, long.ci_high) == pytest.approx((14.9, 11.6), rel=0.01)


def test_a_cost_is_whole_or_absent():
    assert running_costs(Stat(7200), 500, Prices(0.3, 1))["projected_cost"].value == pytest.approx(
        2.3
    )
    assert running_costs(Stat(7200), None, Prices(0.3, 1)) == {}


@pytest.mark.parametrize(("times", "codes"), [([5, 5, 6, 6], ["slowing_down"]), ([5, 5, 5, 9], [])])
def test_epochs_that_keep_getting_longer_are_a_finding(times, codes):
    assert [f.code for f in find(rule_inputs([], {}, (), {"epoch_times": times}), RULES)] == codes


def test_a_long_jobs_rows_are_few_and_hold_every_step():
    rows = []
    log = StepLog(rows.extend)
    for _ in range(100_000):
        log.add(0.001)
    log.flush()

    assert len(rows) < 2200
    assert sum(row["seconds"] for row in rows) == pytest.approx(100)
    ends = [row["step"] + row["steps"] for row in rows]
    assert [0, *ends] == [*(row["step"] for row in rows), 100_000]
