"""--slo as a gate, for one run, a sweep and a suite."""

import json

import pytest

from tests.rig.commands import in_process
from tests.rig.pacer import pacer
from tests.rig.processes import records_of
from tests.rig.serving import codes, serve, serve_all

LOADS = "--requests 2 --output-tokens 1 --slo e2e=5min --max-error-rate 0.5"
NEVER_MET = "--requests 1 --output-tokens 2 --slo ttft=1ms"


@pytest.fixture
def server(tmp_path):
    with pacer(tmp_path, "--ttft-ms", 5, "--itl-ms", 1) as started:
        yield started


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        ("", 1),
        ("--concurrency 1 2", 1),
        ("--fail-on never --assert requests_ok_min=9", 0),
        ("--fail-on never --find-max", 0),
        ("--assert slo_attainment_ratio_min=0", 0),
    ],
)
def test_a_missed_objective_exits_1(server, flags, status):
    records = serve_all(server, f"{NEVER_MET} {flags}", status=status)

    assert {record["status"] for record in records} == {"ok"}


def test_the_verdict_is_shown(server):
    done = in_process("serving", "--url", server.url, "--no-push", *NEVER_MET.split(), status=1)

    assert "missed --slo: 0% of the requests met it" in " ".join(done.stdout.split())


def test_never_does_not_excuse_a_run_that_failed(tmp_path):
    with pacer(tmp_path, "--fail-every", 1) as server:
        assert serve(server, "--requests 1 --fail-on never", status=1)["status"] == "failed"


def test_never_works_for_every_benchmark():
    flags = ("--no-push", "--assert=duration_seconds_min=999", "--fail-on=never")

    (record,) = records_of("watch", *flags, "--", "true")

    assert "gate_missed" in codes(record)


@pytest.fixture
def overloaded(tmp_path):
    """Its third request fails, so the second run misses the objective without any timing."""
    with pacer(tmp_path, "--ttft-ms", 5, "--fail-every", 3) as started:
        yield started


def test_a_sweep_needs_one_load_that_meets_it_and_marks_no_other_as_failed(overloaded):
    met, missed = serve_all(overloaded, f"{LOADS} --concurrency 1 2")

    assert "slo_missed" in codes(missed) - codes(met)
    assert missed["status"] == "ok"
    assert "gate_missed" not in codes(missed)


def test_each_length_of_a_sweep_must_meet_it(overloaded):
    serve_all(overloaded, f"{LOADS} --prompt-tokens 16 32", status=1)


@pytest.mark.parametrize(
    ("matrix", "flags", "status"),
    [
        ({"concurrency": [1, 2]}, [], 0),
        ({"prompt-tokens": [16, 32]}, [], 1),
        ({"prompt-tokens": [16, 32]}, ["--fail-on=never"], 0),
    ],
)
def test_a_suite_follows_the_same_rule(overloaded, tmp_path, matrix, flags, status):
    words = f"{LOADS} --warmup 0 --url {overloaded.url}".split()
    options = dict(zip(words[::2], words[1::2], strict=True))
    suite = {"benchmarks": [{"kind": "serving", "options": options, "matrix": matrix}]}
    (tmp_path / "s.yaml").write_text(json.dumps(suite))

    done = in_process("run", tmp_path / "s.yaml", "--json", "--no-push", *flags, status=status)

    records = json.loads(done.stdout)
    assert ["slo_missed" in codes(record) for record in records] == [False, True]
    if status:
        plan = in_process("run", tmp_path / "s.yaml", "--resume", "--dry-run").stdout
        assert plan.count("# done") == 1
