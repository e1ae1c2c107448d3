"""`rigscope compare BASE NEW`."""

import itertools
import json
import re

import msgspec
import numpy as np
import pytest

from rigscope.cli.main import parse_arguments
from rigscope.stats.distributions import distribution
from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import STEADY, compare, in_process, verdicts
from tests.rig.runs import RECORDED, SPEED, a_machine, a_run, save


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


def serving_run(speed, **more):
    """The five usual figures of a server that makes `speed` tokens a second."""
    figures = {SPEED: speed, "requests_per_second": speed / 128, "ttft_seconds": 10 / speed}
    figures |= {"tpot_seconds": 1 / speed, "e2e_latency_seconds": 137 / speed}
    return a_run(kind="serving", metrics={k: {"value": v} for k, v in figures.items()}, **more)


def save_sides(data_dir, base, new, run=serving_run):
    for name, values in (("old", base), ("new", new)):
        save(data_dir, [run(value, tags={"b": name}) for value in values])


@pytest.mark.parametrize(
    ("base", "new", "is_disturbed"),
    [
        ((100, 100, 100), (50, 50, 15), True),
        ((100, 100, 55), (50, 50, 50), True),
        ((90, 100, 110), (63, 70, 77), False),
        ((100, 101, 99), (80, 81, 10), True),
        ((100, 110), (52,), False),
    ],
)
def test_neither_a_stall_nor_noise_hides_a_regression(data_dir, base, new, is_disturbed):
    save_sides(data_dir, base, new)

    result = compare("b=old", "b=new", status=1)

    assert verdicts(result)[SPEED] == "worse"
    assert result["disturbed"] == is_disturbed
    assert not compare("b=old", "b=new", "--fail-on=never")["passed"]
    compare("b=new", "b=old")


def test_a_pass_says_what_it_could_have_seen_and_that_its_runs_were_disturbed(data_dir):
    save_sides(data_dir, (100, 104, 96), (101, 50))
    busy = [{"code": "cpu_contention", "severity": "warning"}]
    save(data_dir, [serving_run(97, tags={"b": "new"}, findings=busy)])

    text = in_process("compare", "b=old", "b=new", "--markdown").stdout.partition("###")[0]

    assert text.startswith("## Passed.")
    assert re.search(r"smallest slowdown .* is about [23]\d%", text)
    assert "1 of 3 new runs stalled" in text
    assert "1 of 3 new runs had the finding cpu_contention" in text


def latencies(count):
    seeds = itertools.count()

    def run(tail, **more):
        random = np.random.default_rng(next(seeds))
        seconds = random.normal(0.07, 0.007, count)
        if tail:
            seconds[::50] = random.normal(tail, 0.003, len(seconds[::50]))
        stat = msgspec.to_builtins(distribution(seconds))
        return a_run(kind="serving", metrics={"ttft_seconds": stat}, **more)

    return run


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(("tail", "count", "status"), [(0.142, 400, 1), (None, 400, 0)])
def test_a_tail_that_grows_fails_though_the_mean_holds(data_dir, repeats, tail, count, status):
    save_sides(data_dir, [None] * repeats, [tail] * repeats, latencies(count))

    mean, p99 = compare("b=old", "b=new", status=status)["cases"][0]["metrics"]

    assert abs(mean["change"]) < 0.05
    assert p99["stat"] == "p99"
    assert (p99["base"], p99["new"]) == pytest.approx((0.086, tail or 0.086), rel=0.04)


@pytest.mark.parametrize(("count", "stats"), [(10, ["value"]), (50, ["value", "p90"])])
def test_a_tail_is_tested_only_where_there_are_enough_requests(data_dir, count, stats):
    save_sides(data_dir, [None] * 3, [None] * 3, latencies(count))

    assert [c["stat"] for c in compare("b=old", "b=new")["cases"][0]["metrics"]] == stats


def test_requests_that_begin_to_fail_in_every_run_are_a_regression(data_dir):
    def run(failed, **more):
        return a_run(metrics={SPEED: {"value": 50}, "requests_failed": {"value": failed}}, **more)

    save_sides(data_dir, (0, 0, 0), (5, 10, 40), run)

    assert verdicts(compare("b=old", "b=new", status=1))["requests_failed"] == "worse"


def test_a_figure_with_no_interval_is_not_hidden_by_one_that_has_one(data_dir):
    def run(speed, **more):
        latency = {"value": 1, "n": 5, "ci_high": 1.01}
        return a_run(metrics={SPEED: {"value": speed}, "ttft_seconds": latency}, **more)

    save_sides(data_dir, [100], [70], run)

    assert verdicts(compare("b=old", "b=new", status=1))[SPEED] == "worse"


def test_recorded_suites_against_an_equal_and_a_slower_pacer():
    in_process("compare", RECORDED / "first.jsonl", RECORDED / "equal.jsonl")

    slower = in_process("compare", RECORDED / "first.jsonl", RECORDED / "slower.jsonl", status=1)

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
        in in_process("compare", one, failed, "--markdown", status=1).stdout
    )
    compare(missing, one, status=1)
    compare(missing, one, allow)
    compare(missing, failed, allow, status=1)
    compare(missing, missing, allow, status=1)


@pytest.mark.parametrize("new", [{}, {SPEED: {"value": 25}}], ids=["vanished", "untestable"])
def test_a_figure_that_is_gone_or_fell_untested_is_no_pass(data_dir, new):
    save(data_dir, [a_run(hostname="old"), a_run(hostname="new", metrics=new)])
    save(data_dir, [a_run(hostname=name, case="fine") for name in ("old", "new")])

    compare("old", "new", status=1)


def test_searches_compare_by_their_answers(data_dir):
    def search(best, *steps, tag):
        params, answer = {"find_max": True}, {"max_concurrency_meeting_slo": {"value": best}}
        own = {"kind": "serving", "params": params, "tags": {"b": tag}}
        probes = [a_run(case=f"concurrency={n}", status="failed", **own) for n in steps]
        return [*probes, a_run(case=f"concurrency={best}", metrics=answer, **own)]

    for best, tag in ((40, "old"), (41, "old"), (20, "new"), (21, "new")):
        save(data_dir, search(best, 2 * best, tag=tag))

    assert verdicts(compare("b=old", "b=new", status=1)) == {"max_concurrency_meeting_slo": "worse"}


def test_a_threshold_that_could_be_meant_either_way_is_refused(capsys):
    with pytest.raises((SystemExit, UsageError)) as error:
        parse_arguments(["compare", "a", "b", "--threshold=0.05"])

    assert "such as 5 or 0.5%" in capsys.readouterr().err + str(error.value)
