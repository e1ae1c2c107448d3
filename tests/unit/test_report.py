"""`rigscope report`, without a browser."""

import json
import re
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.results.tuning import Ranked, Tuning
from rigscope.run.cost import COST
from rigscope.tools.report.tradeoffs import pareto_front
from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import STEADY, compare, in_process
from tests.rig.pages import Page
from tests.rig.runs import SPEED, a_machine, a_run, save


@pytest.mark.parametrize("count", [1, 2])
def test_two_files_of_one_case_are_not_averaged_and_names_can_be_left_out(tmp_path, count):
    for name, value in (("base", 100), ("new", 50)):
        runs = [a_run(value, **a_machine("secret-host")) for _ in range(count)]
        (tmp_path / f"{name}.json").write_text(json.dumps(runs))
    sides, page = sorted(tmp_path.glob("*.json")), tmp_path / "r.html"

    in_process("report", *sides, "--output", page)
    named = page.read_text()
    in_process("report", *sides, "--output", page, "--anonymous")

    for text in (named, page.read_text()):
        assert {"100 tok/s", "50.0 tok/s"} <= set(Page(text).texts["b"])
    assert ("secret-host" in named, "secret-host" in page.read_text()) == (True, False)
    assert str(tmp_path) not in page.read_text()


@pytest.mark.parametrize(("output", "words"), [("r.html", "no runs"), ("run.json", "end in .html")])
def test_bad_usage(tmp_path, output, words):
    with pytest.raises(UsageError, match=words):
        in_process("report", "--output", tmp_path / output)


def report(tmp_path, *sources):
    in_process("report", *sources, "--output", tmp_path / "r.html")
    return Page((tmp_path / "r.html").read_text())


def repeats(scale=1, **changes):
    return [a_run(scale * value, **changes) for value in STEADY]


def serving(concurrency, speed, ttft, met=1.0, **changes):
    """It has the objective of 1 s until the first token, and costs 3.6 an hour."""
    figures = {SPEED: speed, "slo_attainment_ratio": met, "requests_ok": 20}
    figures[COST] = 1000 / (met * speed)
    metrics = {
        name: {"value": value} for name, value in (figures | changes.pop("more", {})).items()
    }
    return a_run(
        kind="serving",
        case=f"concurrency={concurrency},dataset=0a1b2c3d,slo=ttft:1000ms",
        metrics=metrics | {"ttft_seconds": {"value": ttft / 2, "p95": ttft}},
        params={"dataset": "/home/ann/chats.jsonl", "price_per_hour": 3.6, "slo_attainment": 0.95}
        | changes.pop("params", {}),
        **changes,
    )


@pytest.mark.parametrize(
    ("scale", "answer", "status"),
    [
        (0.7, "build=new is worse than build=old: output speed (-30%)", 1),
        (1.2, "build=new is better than build=old: output speed (+20%)", 0),
        (1, "build=new is within 5% of build=old in the headline figures", 0),
    ],
)
def test_it_opens_with_the_verdict_of_compare(tmp_path, data_dir, scale, answer, status):
    save(data_dir, repeats(tags={"build": "old"}) + repeats(scale, tags={"build": "new"}))

    named, unnamed = report(tmp_path, "build=old", "build=new"), report(tmp_path)

    assert named.texts["strong"] == unnamed.texts["strong"] == [answer]
    compare("build=old", "build=new", status=status)


def test_a_drop_in_a_history_is_the_answer(tmp_path, data_dir):
    save(data_dir, [*repeats(), a_run(35)])

    (answer,) = report(tmp_path).texts["strong"]

    assert answer == "The latest run is worse than the earlier runs: output speed (-30%)"


def test_a_doubt_about_a_minor_figure_is_not_the_answer(tmp_path, data_dir):
    for name, speed, load_seconds in (("smol:q4", 30, 1), ("smol:q8", 50, 2)):
        unsure = {"value": speed, "n": 3, "stdev": 0.3 * speed, "ci_low": 0.3 * speed}
        metrics = {
            SPEED: unsure | {"ci_high": 1.7 * speed},
            "load_seconds": {"value": load_seconds},
        }
        save(data_dir, [a_run(subject=name, metrics=metrics)])

    page = report(tmp_path)

    assert page.texts["strong"] == ["These runs cannot tell smol:q8 from smol:q4"]
    assert page.texts["p"][2].startswith("The load time went from 1.00 s to 2.00 s: +100")


def test_two_named_models_are_compared_but_a_gates_changed_model_is_not(tmp_path, data_dir):
    save(data_dir, repeats(subject="smol:q4", tags={"build": "old"}, params={"digest": "a"}))
    save(data_dir, repeats(0.6, subject="smol:q8", tags={"build": "new"}, params={"digest": "b"}))
    save(data_dir, [a_run(subject="smol:q4", case="only=here")])

    (case,) = compare("smol:q4", "smol:q8", status=1)["cases"]
    gate = compare("build=old", "build=new", status=1)

    assert (case["base_subject"], case["subject"], case["differences"]) == (
        "smol:q4",
        "smol:q8",
        [],
    )
    assert case["metrics"][0]["change"] == pytest.approx(-0.4)
    assert "Only one side has these cases: only=here." in case["notes"]
    assert {case["status"] for case in gate["cases"]} == {"new", "vanished"}
    assert report(tmp_path, "smol:q8", "smol:q4").texts["strong"][0].startswith("smol:q4 is better")


def test_a_search_gives_its_highest_load_and_that_loads_cost(tmp_path, data_dir):
    search = {"group_id": "g", "params": {"find_max": True}}
    best = search | {"params": {"find_max": True, "search": {"missed": 5}}}
    runs = [serving(2, 100, 0.2, **search), serving(5, 400, 1.5, met=0.8, **search)]
    save(data_dir, [*runs, serving(4, 200, 0.9, more={"max_concurrency_meeting_slo": 4}, **best)])

    page = report(tmp_path)

    assert page.texts["strong"] == [
        "llama3.2:3b carries 4 concurrent requests within the objective",
        "5 per million output tokens",
    ]
    assert {"Pareto front", "Objective: 1.00 s"} <= set(page.texts["i"])  # in the legend
    assert "dataset=chats.jsonl" in page.texts["small"][0]
    assert "0a1b2c3d" not in str(page.texts)


def test_a_sweep_leads_with_its_best_load_that_met_the_objective(tmp_path, data_dir):
    save(data_dir, [serving(1, 50, 0.1), serving(4, 200, 0.9), serving(8, 400, 2, met=0.8)])

    page = report(tmp_path)

    assert page.texts["strong"][0] == "llama3.2:3b with concurrency=4: output speed 200 tok/s"
    assert "that rests on 20 requests, and it takes 59 to be sure" in " ".join(page.texts["p"])


def test_a_tuning_gives_its_winner_and_ranking(tmp_path, data_dir):
    slow, crashed = a_run(50, variant="t=1", group_id="g"), a_run(status="failed", group_id="g")
    fast = a_run(80, variant="t=2", group_id="g")
    ranking = [
        Ranked(settings={}, variant="t=2", standing="best", value=80, run_ids=[fast["run_id"]]),
        Ranked(settings={}, variant="t=1", standing="behind", value=50, against_best=-0.375),
        Ranked(settings={}, variant="t=9", standing="failed", cause="out of memory"),
    ]
    outcome = Tuning(
        group_id="g",
        concluded_at=datetime.now(UTC),
        metric=SPEED,
        better="higher",
        threshold=0.02,
        ended_by="settled",
        seconds=60,
        trials=3,
        candidates=3,
        tried=3,
        ranking=ranking,
        command="serve -t 2 <model>",
    )
    save(data_dir, [slow, crashed, fast | {"params": {"tuning": msgspec.to_builtins(outcome)}}])

    page = report(tmp_path)

    (answer,) = page.texts["strong"]
    assert answer.startswith("Best: t=2")
    assert page.texts["pre"] == ["serve -t 2 <model>"]
    assert {"-37.5%", "failed: out of memory"} <= set(page.texts["td"])


def test_like_findings_are_one_entry_and_their_text_stays_text(tmp_path, data_dir):
    finding = {"code": "noisy", "severity": "warning", "message": "Run `<img src=x>` or <img>."}
    save(data_dir, [a_run(case=f"size={size}", findings=[finding]) for size in range(4)])

    page = report(tmp_path)

    assert page.texts["b"].count("noisy") == 1
    assert "in 4 runs, the latest being size=3" in page.texts["small"]
    assert ("<img src=x>" in page.texts["code"], "img" in page.tags) == (True, False)


def test_a_setup_has_one_colour_in_every_chart(tmp_path, data_dir):
    speeds = {"slow": 50, "fast": 200}  # the front comes first in one chart, and last in the other
    save(data_dir, [serving(1, speed, 1 / speed, variant=name) for name, speed in speeds.items()])

    report(tmp_path)

    keys = re.findall(r'background: (#\w+)"></i>(slow|fast)', (tmp_path / "r.html").read_text())
    assert (len(keys), len(set(keys)), len(dict(keys))) == (4, 2, 2)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5))))
def test_the_pareto_front_is_the_points_that_nothing_beats(points):
    def beats(one, other):
        return one != other and one[0] >= other[0] and one[1] <= other[1]

    unbeaten = {point for point in points if not any(beats(other, point) for other in points)}

    assert pareto_front(points) == sorted(unbeaten)
