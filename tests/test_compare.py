"""`rigscope compare`."""

import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bench_runner.analysis.compare.change import Change, judge, measure_change
from bench_runner.analysis.statistics import student_t
from exporter.results.record import Stat
from tests.rig.processes import REPOSITORY, rigscope
from tests.rig.runs import SPEED, a_machine, a_run, save
from tests.test_analyze import experiment

RECORDED = REPOSITORY / "tests/data/suite-runs"
STEADY = (49.5, 50, 50.5, 50.2, 49.8)


def compare(*arguments, status=0):
    return json.loads(rigscope("compare", *arguments, "--json", status=status).stdout)


def verdicts(result):
    return {
        change["metric"]: change["verdict"]
        for case in result["cases"]
        for change in case["metrics"]
    }


def change_of(base, new):
    blank = Change(metric="m", better="higher", base=float(np.mean(base)), new=float(np.mean(new)))
    return measure_change(blank, list(map(Stat, base)), list(map(Stat, new)))


def share_with_an_alarm(noise, slowdown, counts=(5, 5)):
    random, alarms = np.random.default_rng(0), 0
    for _ in range(400):
        base, new = (random.lognormal(4, noise, (10, count)) for count in counts)
        new[0] *= 1 - slowdown
        changes = list(map(change_of, base.tolist(), new.tolist()))
        judge(changes, 0.05)
        alarms += any(change.verdict == "worse" for change in changes[: 1 if slowdown else None])
    return alarms / 400


@pytest.mark.parametrize(
    ("noise", "counts"),
    [(0.02, (5, 5)), (0.1, (5, 5)), (0.3, (5, 5)), (0.1, (8, 1)), (0.1, (3, 7))],
)
def test_unchanged_runs_seldom_raise_an_alarm(noise, counts):
    assert share_with_an_alarm(noise, 0, counts) <= 0.05


def test_a_slowdown_of_ten_percent_is_seen():
    assert share_with_an_alarm(0.02, 0.1) >= 0.9


@given(st.integers(0, 1000), st.integers(2, 9), st.integers(2, 9))
def test_the_test_is_scipys(seed, count, other_count):
    base, new = (
        np.random.default_rng([seed, n]).uniform(5, 9, c)
        for n, c in enumerate((count, other_count))
    )
    shifted = (base / base.mean() + math.log(base.mean()), new / new.mean() + math.log(new.mean()))

    expected = stats.ttest_ind(*shifted, equal_var=count == other_count)

    assert change_of(base.tolist(), new.tolist()).p_value == pytest.approx(expected.pvalue)
    assert student_t(count - 1) == pytest.approx(stats.t.ppf(0.975, count - 1))


@pytest.mark.parametrize(
    ("factor", "spread", "verdict", "status"),
    [
        (0.9, 1, "worse", 1),
        (1.1, 1, "better", 0),
        (0.97, 1, "same", 0),
        (0.9, 30, "inconclusive", 0),
    ],
)
def test_a_verdict_needs_significance_and_size(data_dir, factor, spread, verdict, status):
    save(data_dir, [a_run(v, tags={"b": "old"}, **a_machine("one", "H100")) for v in STEADY])
    new = a_machine("two", "H100", driver="590") | {"tags": {"b": "new"}, "variant": "x"}
    save(data_dir, [a_run(factor * (50 + spread * (v - 50)), **new) for v in STEADY])

    result = compare("b=old", "two", status=status)

    assert verdicts(result) == {SPEED: verdict}
    assert result["cases"][0]["metrics"][0]["change"] == pytest.approx(factor - 1)
    assert {"what": "driver", "base": "580", "new": "590"} in result["cases"][0]["differences"]
    compare(
        "b=old", "b=new", "--fail-on=inconclusive", status=int(verdict in {"worse", "inconclusive"})
    )


def test_a_slow_server_with_one_slower_run_is_suspect_and_said_so(data_dir):
    save(data_dir, [a_run(v, tags={"b": "old"}) for v in STEADY[:3]])
    save(data_dir, [a_run(v, tags={"b": "new"}) for v in (33, 34, 2)])

    text = rigscope("compare", "b=old", "b=new", "--markdown").stdout

    assert text.startswith("## Passed. 1 suspect.")
    assert "The new runs disagree" in text
    assert compare("b=old", "b=new", "--fail-on=suspect", status=1)["objections"] == [
        "a figure is suspect"
    ]
    compare("b=new", "b=old", "--fail-on=suspect")


def test_a_rise_from_zero_in_every_run_is_suspect():
    blank = Change(metric="requests_failed", better="lower", base=0, new=55 / 3)
    change = measure_change(blank, [Stat(0)] * 3, list(map(Stat, (5, 10, 40))))

    judge([change], 0.05)

    assert (change.verdict, change.is_suspect) == ("inconclusive", True)


def test_figures_in_proportion_count_as_one_test():
    base, new = [50, 51, 49], [46, 47, 45.5]
    changes = [change_of([n * v for v in base], [n * v for v in new]) for n in range(1, 21)]

    judge(changes, 0.05)

    assert 0.05 / 20 < changes[0].p_value < 0.05
    assert {change.verdict for change in changes} == {"worse"}


def test_recorded_suites_against_an_equal_and_a_slower_pacer():
    rigscope("compare", RECORDED / "first.jsonl", RECORDED / "equal.jsonl")

    slower = rigscope("compare", RECORDED / "first.jsonl", RECORDED / "slower.jsonl", status=1)

    assert "tpot_seconds +20.0%" in slower.stdout


def test_one_run_a_side_is_said_and_a_figure_with_no_interval_proves_nothing(data_dir):
    def run(scale):
        latency = {"value": scale, "n": 5, "ci_high": 1.01 * scale}
        return a_run(metrics={"ttft_seconds": latency, SPEED: {"value": 50 / scale}})

    save(data_dir, runs := [run(1), run(1.2)])

    result = compare(*(run["run_id"] for run in runs), status=1)

    assert verdicts(result) == {"ttft_seconds": "worse", SPEED: "inconclusive"}
    assert "Only one run a side" in result["cases"][0]["notes"][0]


def test_a_gate_never_passes_for_want_of_runs(tmp_path):
    def file(name, *runs):
        (tmp_path / name).write_text(json.dumps(runs))
        return tmp_path / name

    base, one = file("base.json", a_run(), a_run(case="other")), file("one.json", a_run())
    failed = file("failed.json", a_run(), a_run(status="failed", error="<b>boom</b> | @all"))
    allow, missing = "--allow-missing-base", tmp_path / "none.json"

    assert [case["status"] for case in compare(base, one, allow, status=1)["cases"]] == [
        "compared",
        "vanished",
    ]
    assert (
        "&lt;b&gt;boom&lt;/b&gt; \\| &#64;all"
        in rigscope("compare", one, failed, "--markdown", status=1).stdout
    )
    compare(missing, one, status=1)
    compare(missing, one, allow)
    compare(missing, failed, allow, status=1)
    compare(missing, missing, allow, status=1)


def test_history_follows_the_hardware_and_not_the_name(data_dir):
    save(data_dir, [a_run(v, **a_machine(f"ci-{n}", "H100")) for n, v in enumerate(STEADY)])
    save(data_dir, [a_run(5, **a_machine("ci-9", "T4")), a_run(40, **a_machine("ci-9", "H100"))])

    (case,) = compare("--history", status=1)["cases"]

    assert (len(case["base_runs"]), case["metrics"][0]["base"]) == (5, 50)


def test_history_takes_a_whole_suite_as_new(data_dir):
    save(data_dir, [a_run(v, case=case) for v in STEADY for case in "ab"])
    save(
        data_dir,
        [
            a_run(v * f, case=case, group_id="g")
            for v in STEADY[:3]
            for case, f in (("a", 0.5), ("b", 1))
        ],
    )

    cases = compare("--history", status=1)["cases"]

    assert [
        (len(c["base_runs"]), len(c["new_runs"]), c["metrics"][0]["verdict"]) for c in cases
    ] == [(5, 3, "worse"), (5, 3, "same")]


@pytest.mark.parametrize("new", [{}, {SPEED: {"value": 25}}], ids=["vanished", "untestable"])
def test_a_figure_that_is_gone_or_fell_untested_is_no_pass(data_dir, new):
    save(data_dir, [a_run(hostname="old"), a_run(hostname="new", metrics=new)])
    save(data_dir, [a_run(hostname=name, case="fine") for name in ("old", "new")])

    compare("old", "new", status=1)


def test_a_burn_in_that_failed_everywhere_is_no_pass(data_dir):
    save(
        data_dir,
        [
            a_run(hostname=n, **more)
            for n in "abc"
            for more in ({}, {"case": "burn", "status": "failed"})
        ],
    )

    assert len(compare("--fleet", "--fail-on=outlier", status=1)["failed"]) == 3


def test_the_odd_host_is_named_with_what_sets_it_apart(data_dir):
    save(data_dir, [a_run(v, **a_machine(f"n{n}", "H100")) for n, v in enumerate(STEADY)])
    save(data_dir, [a_run(40, **a_machine("bad", "H100", driver="535"))])

    text = rigscope("compare", "--fleet").stdout

    assert "Odd ones out: bad (worse)\n" in text
    assert "bad differs: driver: 535, against 580" in text
    assert [
        h["hostname"]
        for h in compare("--fleet", "--fail-on=outlier", status=1)["rankings"][0]["hosts"]
    ][::5] == ["n2", "bad"]


def test_a_node_that_gives_nothing_is_named_and_the_rest_are_ranked(exporter, dead_url):
    for n, value in enumerate(STEADY):
        exporter.put(a_run(value, hostname=f"n{n}", tags={"suite": "acceptance"}))
    exporter.put(a_run(hostname="other", status="failed"))
    flags = ("--fleet", "--tag=suite=acceptance", "--fail-on=outlier", exporter.address)

    assert compare(*flags)["failed"] == []
    result = compare(*flags, dead_url, status=1)

    assert len(result["rankings"][0]["hosts"]) == 5
    assert [lapse["hostname"] for lapse in result["failed"]] == [dead_url]
    compare(*flags, RECORDED / "first.jsonl", status=1)  # which has runs, and none with that tag


def test_searches_compare_by_their_answers(data_dir):
    def search(best, *steps, tag):
        params, answer = {"find_max": True}, {"max_concurrency_meeting_slo": {"value": best}}
        own = {"kind": "serving", "params": params, "tags": {"b": tag}}
        probes = [a_run(case=f"concurrency={n}", status="failed", **own) for n in steps]
        return [*probes, a_run(case=f"concurrency={best}", metrics=answer, **own)]

    for best, tag in ((40, "old"), (41, "old"), (20, "new"), (21, "new")):
        save(data_dir, search(best, 2 * best, tag=tag))

    assert verdicts(compare("b=old", "b=new", status=1)) == {"max_concurrency_meeting_slo": "worse"}


def test_two_analysed_folders_compare_stage_by_stage(tmp_path):
    for name, bottleneck in (("a", "prefill_queue"), ("b", "kv_transfer")):
        experiment(tmp_path / name, bottleneck, seed=ord(name))
        rigscope("analyze", "--result-root", tmp_path / name, "--no-push")

    found = verdicts(compare(tmp_path / "a", tmp_path / "b", status=1))

    assert (found["prefill_queue_seconds"], found["kv_transfer_seconds"]) == ("better", "worse")
    assert found["decode_queue_seconds"] in {"same", "inconclusive"}


def test_a_threshold_that_could_be_meant_either_way_is_refused():
    assert "such as 5 or 0.5%" in rigscope("compare", "a", "b", "--threshold=0.05", status=2).stderr
