"""`rigscope tune` with real server processes. No figure here depends on a quiet machine."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from rigscope.results.folders import RunFolders
from rigscope.results.tuning import tunings_of
from rigscope_exporter.common.errors import UsageError
from tests.rig import tunable
from tests.rig.commands import in_process
from tests.rig.fake_openai import FakeOpenAI
from tests.rig.processes import COMMANDS, eventually, is_gone, running

LOAD = {"requests": 1, "warmup": 0, "output-tokens": 2, "prompt-tokens": 16}
# The stand-in's replies are as long as asked, so this metric is exact, unlike any timing.
BY_LENGTH = {"serving": LOAD | {"output-tokens": "{tokens}"}, "maximize": "output_tokens"}


@pytest.fixture
def write(tmp_path):
    def write_file(flags, settings, server=None, launcher=(), **more):
        own = [sys.executable, "-S", tunable.__file__, "--port={port}", f"--notes={tmp_path}"]
        server = {"command": [*launcher, *own, *flags.split()]} | (server or {})
        content = {"server": server, "settings": settings, "serving": LOAD} | more
        (path := tmp_path / "tune.yaml").write_text(json.dumps(content))
        return path

    return write_file


def tune(path, *flags, status=0):
    return json.loads(in_process("tune", path, "--json", "--no-push", *flags, status=status).stdout)


def starts(folder):
    path = folder / "starts.jsonl"
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def survivors(folder):
    pids = (pid for start in starts(folder) for pid in start["pids"])
    return [pid for pid in pids if psutil.pid_exists(pid) and not _has_ended(pid)]


def _has_ended(pid):
    try:
        return is_gone(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return True


def records(data_dir):
    folders = RunFolders(data_dir)
    return [folders.read(run_id).record for run_id in folders.run_ids()]


def test_it_names_the_winner_and_every_trial_is_a_run(write, tmp_path, data_dir, monkeypatch):
    monkeypatch.setenv("RIGSCOPE_TOKEN", "for-the-exporter-only")
    odd = f"a b; touch {tmp_path}/x $(id) {{port}}"
    settings = {"tokens": [2, 8], "odd": [odd]}
    path = write(
        "--says={tokens}{odd} --start-ms=100", settings, {"env": {"N": "{tokens}"}}, **BY_LENGTH
    )

    answer = tune(path, "--fail-if-worse")

    assert (answer["best"], answer["settled"]) == ({"tokens": 8, "odd": odd}, True)
    assert (answer["gain"]["change"], answer["verdict"]) == (3, "better")
    assert [entry["agreement"]["same"] for entry in answer["ranking"]] == [5, 6]
    assert "It changes the answers: 5 of 6" in answer["summary"]
    assert answer["command"].startswith("N=8 ")
    assert f"--says=2{odd}" in starts(tmp_path)[0]["arguments"]
    assert starts(tmp_path)[0]["env"]["N"] == "2"
    assert "RIGSCOPE_TOKEN" not in starts(tmp_path)[0]["env"]
    made = records(data_dir)
    assert len(made) == len(starts(tmp_path)) == answer["trials"]
    assert {record.group_id for record in made} == {answer["group_id"]}
    assert tunings_of(made)[0].winner.variant == "tokens=8"
    assert (data_dir / "runs" / made[0].run_id / "server.log").read_text() == "generating\n"
    assert not survivors(tmp_path)


def test_failures_are_results_with_their_cause(write, tmp_path, data_dir):
    path = write("--fault={fault} --worker=detached", {"fault": ["memory", "segfault", "none"]})

    answer = tune(path)

    causes = {entry["settings"]["fault"]: entry["cause"] for entry in answer["ranking"]}
    assert answer["best"] == {"fault": "none"}
    assert "ran out of memory" in causes["memory"]
    assert "Segmentation fault" in causes["segfault"]
    failed = {record.variant: record.error for record in records(data_dir) if record.error}
    assert failed.keys() == {"fault=memory", "fault=segfault"}
    assert "Segmentation fault" in failed["fault=segfault"]
    assert not survivors(tmp_path)


def test_a_server_that_never_gets_ready_is_stopped_and_there_is_no_winner(write, tmp_path):
    server = {"start-timeout": "0.3s", "stop": ["touch", f"{tmp_path}/stopped-{{fault}}"]}

    answer = tune(write("--fault={fault}", {"fault": ["hang"]}, server), status=1)

    assert (answer["best"], answer["settled"]) == (None, False)
    assert "not ready after 300 ms" in answer["ranking"][0]["cause"]
    assert (tmp_path / "stopped-hang").exists()
    assert not survivors(tmp_path)


def test_a_spent_budget_can_be_resumed_and_the_gate_fails_a_worse_second(write):
    path = write("--start-ms=1000", {"tokens": [8, 2]}, **BY_LENGTH)

    first = tune(path, "--budget=1", "--fail-if-worse", status=1)
    second = tune(path, "--resume", "--fail-if-worse", status=1)

    assert (first["ended_by"], first["settled"], first["verdict"]) == ("budget", False, None)
    assert (second["group_id"], second["settled"]) == (first["group_id"], True)
    assert second["ranking"][0]["run_ids"][0] == first["ranking"][0]["run_ids"][0]
    assert second["verdict"] == "worse"
    with pytest.raises(UsageError, match="has changed"):
        tune(write("--start-ms=0", {"tokens": [8, 2]}, **BY_LENGTH), "--resume")


def test_a_search_judges_a_setting_by_its_highest_load(write):
    load = {"find-max": True, "slo": "e2e=1min", "slo-attainment": 0.5, "max-load": 2}

    answer = tune(write("--ms={ms}", {"ms": [1]}, serving=LOAD | load | {"requests": 5}))

    assert (answer["metric"], answer["ranking"][0]["value"]) == ("max_concurrency_meeting_slo", 2)


def test_another_server_at_a_fixed_address_is_not_measured(write, monkeypatch):
    monkeypatch.setattr("rigscope.tools.tune.server._RELEASE_SECONDS", 0.1)

    with FakeOpenAI() as other, pytest.raises(UsageError, match="already listens"):
        tune(write("--ms={ms}", {"ms": [1, 2]}, {"url": other.url}))

    assert not other.seen


DAEMONISE = ("sh", "-c", '"$@" &', "sh")


@pytest.mark.parametrize(
    ("number", "flags", "launcher", "kills_supervisor"),
    [
        (signal.SIGINT, "--worker=detached", (), False),
        (signal.SIGKILL, "--worker=detached --stubborn", DAEMONISE, False),
        (signal.SIGKILL, "--worker=attached", (), True),
    ],
)
def test_no_server_outlives_it(write, tmp_path, number, flags, launcher, kills_supervisor):
    path = write(f"--ms={{ms}} {flags}", {"ms": [600_000]}, launcher=launcher)
    command = [COMMANDS / "rigscope", "tune", path, "--no-push", "--json"]

    with running(command, tmp_path / "log", stdout=subprocess.PIPE) as process:
        eventually(lambda: any(log.read_text() for log in tmp_path.glob("data/tunings/*.log")))
        assert len(survivors(tmp_path)) == 2
        family = psutil.Process(process.pid).children(recursive=True)
        if kills_supervisor:
            process.send_signal(signal.SIGSTOP)  # so that neither can clean up after the other
            psutil.Process(starts(tmp_path)[0]["pids"][0]).parent().kill()
        process.send_signal(number)
        printed = process.communicate(timeout=60)[0]

    if number == signal.SIGINT:
        assert (process.returncode, json.loads(printed)["ended_by"]) == (130, "interrupt")
        assert not survivors(tmp_path)
    eventually(lambda: not survivors(tmp_path) and all(map(is_gone, family)), 30)
