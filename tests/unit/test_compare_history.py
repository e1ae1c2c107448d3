"""`rigscope compare --history` and `rigscope runs accept`."""

import json

import pytest

from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import STEADY, compare, in_process
from tests.rig.runs import a_machine, a_run, in_the_future, save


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


def night(data_dir, value, status, **more):
    save(data_dir, [run := a_run(value, **more)])
    return run["run_id"], compare("--history", status=status)


@pytest.mark.parametrize("before", [STEADY, (50,), (50, 55)])
def test_a_halving_fails_every_night_until_it_is_accepted(data_dir, before):
    save(data_dir, [a_run(value) for value in before])
    for number in range(25):
        run_id, result = night(data_dir, 25 + number % 3 / 4, status=1)
    assert len(result["cases"][0]["base_runs"]) == len(before)
    assert f"rigscope runs accept {run_id}" in in_process("compare", "--history", status=1).stdout

    in_process("runs", "accept", run_id)

    assert compare("--history")["cases"][0]["status"] == "accepted"
    assert night(data_dir, 25.3, status=0)[1]["cases"][0]["base_runs"] == [run_id]
    night(data_dir, 12, status=1)


def test_the_noise_of_the_old_base_still_counts_after_an_accepted_run(data_dir):
    save(data_dir, [a_run(value) for value in (100, 104, 96, 108, 93)])
    in_process("runs", "accept", night(data_dir, 52, status=1)[0])

    night(data_dir, 48, status=0)


def test_a_group_is_accepted_whole_and_a_failed_run_is_not(data_dir):
    save(data_dir, [a_run(value, case=case) for value in STEADY for case in "ab"])
    save(data_dir, [a_run(25, case=case, group_id="g", mine=[1]) for case in "ab"])
    compare("--history", status=1)

    accepted = json.loads(in_process("runs", "accept", "g", "--json").stdout)

    assert [run["mine"] for run in accepted] == [[1], [1]]
    compare("--history")
    save(data_dir, [failed := a_run(status="failed")])
    with pytest.raises(UsageError, match="cannot be a base"):
        in_process("runs", "accept", failed["run_id"])


@pytest.mark.parametrize(
    "before", [(50, 25, 50.5, 24, 49.5, 50), (25, 24, 50, 50.5, 49.5), (50, 49, 51, 20, 25)]
)
@pytest.mark.parametrize(("tonight", "status"), [(25, 1), (42, 1), (50, 0)])
def test_old_stalls_hide_nothing(data_dir, before, tonight, status):
    save(data_dir, [a_run(value) for value in before])

    night(data_dir, tonight, status)


@pytest.mark.parametrize("sides", [(), ("node7",)])
@pytest.mark.parametrize("params", [{}, {"find_max": True}])
def test_an_interrupted_run_is_no_pass_for_an_older_one(data_dir, sides, params):
    answer = {"params": params, "metrics": {"max_concurrency_meeting_slo": {"value": 8}}}
    save(data_dir, [a_run(**answer) for _ in range(3)])
    compare("--history", *sides)
    save(data_dir, [a_run(status="interrupted", params=params)])

    result = compare("--history", *sides, status=1)

    assert "the latest run was interrupted" in result["objections"]
    save(data_dir, [a_run(**answer)])
    compare("--history", *sides)


@pytest.mark.parametrize("sides", [(), ("node7",), ("kind=ollama",), ("DATA",)])
@pytest.mark.parametrize("left", ["run.json", "samples.jsonl"], ids=["damaged", "killed"])
def test_a_run_that_cannot_be_read_is_no_pass_for_an_older_one(data_dir, sides, left):
    sides = [data_dir if side == "DATA" else side for side in sides]
    save(data_dir, older := [a_run(value) for value in STEADY])
    (folder := data_dir / "runs" / a_run()["run_id"]).mkdir()
    (folder / left).write_text('{"schema_version": 1, "run_')

    assert str(folder) in compare("--history", *sides, status=1)["doubts"][0]

    compare("--history", older[-1]["run_id"])
    save(data_dir, [a_run()])
    compare("--history", *sides)


def test_the_newest_file_in_a_folder_must_be_readable(tmp_path):
    (folder := tmp_path / "results").mkdir()
    for number, value in enumerate(STEADY):
        (folder / f"{number}.json").write_text(json.dumps([a_run(value)]))
    compare("--history", folder)
    (folder / "9.json").write_text("[{")

    compare("--history", folder, status=1)


def test_a_run_from_the_future_does_not_stand_in_for_tonights(data_dir):
    save(data_dir, [*(a_run(value) for value in STEADY), future := a_run(**in_the_future())])

    tonight, result = night(data_dir, 25, status=1)

    assert result["cases"][0]["new_runs"] == [tonight]
    assert "a figure is worse" in result["objections"]
    assert future["run_id"] in result["doubts"][0]
