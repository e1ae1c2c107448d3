"""`rigscope compare --fleet`."""

import pytest

from tests.rig.commands import STEADY, compare, in_process
from tests.rig.runs import a_machine, a_run, in_the_future, save


def test_a_burn_in_that_failed_everywhere_is_no_pass(data_dir):
    save(
        data_dir,
        [
            a_run(hostname=n, **more)
            for n in "abc"
            for more in ({}, {"case": "burn", "status": "failed"})
        ],
    )

    assert len(compare("--fleet", status=1)["failed"]) == 3


def test_the_odd_host_is_named_with_what_sets_it_apart(data_dir):
    save(data_dir, [a_run(v, **a_machine(f"n{n}", "H100")) for n, v in enumerate(STEADY)])
    save(data_dir, [a_run(40, **a_machine("bad", "H100", driver="535"))])

    text = in_process("compare", "--fleet", "--fail-on=never").stdout

    assert "Failed. Outliers: bad (worse)\n" in text
    assert "bad differs: driver: 535, against 580" in text
    assert [
        h["hostname"]
        for h in compare("--fleet", "--fail-on=outlier", status=1)["rankings"][0]["hosts"]
    ][::5] == ["n2", "bad"]


@pytest.mark.parametrize(
    ("speeds", "slow"),
    [
        ((100, 10), 1),
        ((100, 70), 1),
        ((100, 0), 1),
        ((100, 50, 50), 2),
        ((101, 100, 80), 1),
        ((102, 101, 100, 99, 51, 50, 50, 49), 4),
        ((110, 104, 97, 91, 56, 52, 48, 45), 4),
        ((102, 101, 100, 99, 86, 85, 85, 84), 4),
        ((101, 100, 51, 50, 50, 50, 49, 49), 6),
        ((102, 101, 100, 100, 99, 98, 80, 10), 2),
        ((100, 93), 0),
        ((104, 100, 97), 0),
        ((200, 101, 100, 100, 99, 98), 0),
    ],
)
@pytest.mark.parametrize("metric", ["output_tokens_per_second", "ttft_seconds"])
def test_slow_hosts_fail_however_many_they_are(data_dir, speeds, slow, metric):
    for number, speed in enumerate(speeds):
        value = 1 / max(speed, 1) if metric == "ttft_seconds" else speed
        save(data_dir, [a_run(hostname=f"n{number}", metrics={metric: {"value": value}})])

    (ranking,) = compare("--fleet", status=int(slow > 0))["rankings"]

    worse = {host["hostname"] for host in ranking["hosts"] if host["odd"] == "worse"}
    assert worse == {f"n{number}" for number in range(len(speeds) - slow, len(speeds))}


@pytest.mark.parametrize("latest", [{"status": "failed"}, {"status": "interrupted"}, "future"])
def test_a_host_whose_latest_run_gave_no_result_fails(data_dir, latest):
    save(data_dir, [a_run(value, hostname=f"n{n}") for n, value in enumerate(STEADY)])
    assert "smallest slowdown" in in_process("compare", "--fleet").stdout
    save(data_dir, [a_run(hostname="n3", **(in_the_future() if latest == "future" else latest))])

    assert "n3" in in_process("compare", "--fleet", status=1).stdout.rpartition("Failed")[2]
    compare("--fleet", "--fail-on=never")
