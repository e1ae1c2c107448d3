"""Projections, findings and the step log of a training run."""

import pytest

from rigscope.findings import find, rule_inputs
from rigscope.workloads.train.findings import RULES
from rigscope.workloads.train.projection import Prices, pace, running_costs, verdict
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
