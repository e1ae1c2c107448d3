"""The lifecycle, run folders and pushing, through the real command."""

import json
import os
import resource
import socket
import subprocess

import numpy as np
import pytest

from tests.rig.exporter import a_record
from tests.rig.processes import COMMANDS, free_port, records_of, rigscope

QUICK = ("baseline", "--seconds=0.1", "--repeats=3", "--matrix-size=128")


def plant(data_dir, record):
    folder = data_dir / "runs" / record["run_id"]
    folder.mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(record))


def test_a_run_is_described_saved_and_pushed(exporter, data_dir, fake_gpus):
    flags = ("--variant=v", "--tag=rack=a=1", "--tag=api_key=hunter2", f"--push={exporter.url}")

    (record,) = records_of(*QUICK, *flags, env=fake_gpus | {"FAKENVML_GPUS": "2"})

    folder = data_dir / "runs" / record["run_id"]
    assert json.loads((folder / "run.json").read_text()) == record
    assert exporter.get(f"/api/v1/runs/{record['run_id']}").json() == record
    assert (record["subject"], record["case"], record["variant"]) == ("cpu", "matrix=128", "v")
    assert record["tags"] == {"rack": "a=1", "api_key": "***"}
    inventory = record["inventory"]
    assert inventory["cpu"]["logical_cores"] == os.cpu_count()
    gpus = [(gpu["model"], gpu["memory_bytes"]) for gpu in inventory["gpus"]]
    assert gpus == [("NVIDIA H100 80GB HBM3", 81559 << 20)] * 2
    assert record["hostname"] == socket.gethostname()
    assert exporter.scrape().value(
        "host_info", hostname=record["hostname"], host_id=inventory["host_id"]
    )

    samples = [json.loads(line) for line in (folder / "samples.jsonl").read_text().splitlines()]
    for metric in ("memory_bandwidth_bytes_per_second", "matmul_flops_per_second"):
        rates = [s["work"] / s["seconds"] for s in samples if s["metric"] == metric]
        stat = record["metrics"][metric]
        assert (len(rates), stat["n"]) == (4, 3)
        assert stat["value"] == pytest.approx(np.mean(rates[1:]))
        assert stat["ci_low"] < stat["value"] < stat["ci_high"]


def test_a_hung_driver_does_not_hang_a_run(fake_gpus):
    (record,) = records_of(*QUICK, "--no-push", env=fake_gpus | {"FAKENVML_INIT_ERROR": "HANG"})

    assert record["status"] == "ok"
    assert "does not answer" in record["inventory"]["probe_problems"]["nvidia"]


def test_a_run_waits_and_goes_to_its_own_destination_with_the_next_push(start_exporter):
    port = free_port()
    (first,) = records_of(*QUICK, f"--push=127.0.0.1:{port}")
    assert f"{first['run_id']}*" in rigscope("runs").stdout
    rigscope("push", status=2)
    exporter = start_exporter(port=port)

    records_of(*QUICK, "--no-push")
    assert exporter.run_ids() == []
    (third,) = records_of(*QUICK)  # to the dead address in the environment
    assert exporter.run_ids() == [first["run_id"]]

    rigscope("push", f"--push={exporter.url}")
    assert set(exporter.run_ids()) == {first["run_id"], third["run_id"]}
    assert "No run is waiting" in rigscope("push").stderr


def test_a_run_waits_for_the_right_token(start_exporter, data_dir):
    exporter = start_exporter(env={"RIGSCOPE_TOKEN": "sesame-123"})
    plant(data_dir, a_record())

    refused = rigscope("push", "run-1", f"--push={exporter.url}", status=2)
    rigscope("push", env={"RIGSCOPE_TOKEN": "sesame-123", "RIGSCOPE_PUSH_URL": exporter.url})

    assert "RIGSCOPE_TOKEN" in refused.stderr
    assert exporter.scrape().value("run_info", run_id="run-1") == 1


def test_a_rejected_run_is_reported_once(exporter, data_dir):
    plant(data_dir, a_record(more="x" * 1_050_000))
    path = data_dir / "runs/run-1/run.json"
    text = path.read_text()

    rejected = rigscope("push", "--all", f"--push={exporter.url}", status=1)

    assert "over 1 MiB" in rejected.stderr
    assert "No run is waiting" in rigscope("push").stderr
    assert path.read_text() == text


def test_another_servers_answer_is_no_acknowledgement(fake_ollama, data_dir):
    plant(data_dir, a_record())

    rigscope("push", "run-1", f"--push={fake_ollama.url}", status=2)

    assert "run-1*" in rigscope("runs").stdout


def test_a_file_can_be_pushed_past_a_proxy_setting(exporter, tmp_path, dead_url):
    (tmp_path / "mine.json").write_text(json.dumps([a_record()]), encoding="utf-8-sig")

    env = {"http_proxy": dead_url, "no_proxy": "", "NO_PROXY": ""}
    rigscope("push", tmp_path / "mine.json", f"--push={exporter.url}", env=env)

    assert exporter.run_ids() == ["run-1"]


def test_the_first_baseline_runs_only_while_the_store_is_empty(exporter):
    for _ in range(2):
        rigscope(*QUICK, "--if-store-empty", f"--push={exporter.url}")

    assert len(exporter.run_ids()) == 1


def test_the_first_baseline_stands_down_where_it_may_not_push(start_exporter):
    exporter = start_exporter(env={"RIGSCOPE_TOKEN": "sesame-123"})

    assert records_of(*QUICK, "--if-store-empty", f"--push={exporter.url}") == []


def test_a_run_that_cannot_be_saved_is_still_shown_and_pushed(exporter):
    def fill_the_disk():  # room for the samples, and none for the record
        resource.setrlimit(resource.RLIMIT_FSIZE, (700, 700))

    command = [COMMANDS / "rigscope", *QUICK, "--repeats=1", "--json", f"--push={exporter.url}"]
    done = subprocess.run(
        command, capture_output=True, text=True, check=False, preexec_fn=fill_the_disk
    )

    assert (done.returncode, "The run is not saved" in done.stderr) == (2, True)
    assert exporter.run_ids() == [json.loads(done.stdout)[0]["run_id"]]


def test_runs_lists_and_shows_text_as_text(data_dir):
    plant(data_dir, a_record("a1", subject="[bold]x[/]\x1b[2J", minute=1))
    plant(data_dir, a_record("b2", kind="baseline", minute=2))
    plant(data_dir, {"run_id": "c3"})

    listed, shown = rigscope("runs"), rigscope("runs", "show", "a")

    assert [line.split()[0] for line in listed.stdout.splitlines()[2:]] == ["b2", "a1"]
    assert "c3/run.json is not a valid record" in listed.stderr
    assert "53.2 tok/s" in shown.stdout
    assert r"[bold]x[/]\x1b[2J" in listed.stdout
    assert r"[bold]x[/]\x1b[2J" in shown.stdout
    assert [r["run_id"] for r in records_of("runs", "list", "--kind=ollama")] == ["a1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["basline"], "Did you mean baseline?"),
        (["baseline", "--repeats=0"], "--repeats: expected a whole number >= 1"),
        (["baseline", "--seconds=nan"], "--seconds"),
        (["baseline", "--duration=2h"], "<= 3600"),
        (["baseline", "--assert=gpu_util_mean_min=0.8"], "is in percent. Write 80"),
        (["serving", "--concurrency=1,8"], "put spaces between"),
        (["serving", "--max-error-rate=200%"], "<= 1"),
        (["runs", "3f9a1c"], "runs show 3f9a1c"),
        (["baseline", "--tag=x"], "KEY=VALUE"),
        (["baseline", "--push=ftp://x"], "not a valid URL"),
        (["baseline", "--push=http://me:hunter2@127.0.0.1:1"], "RIGSCOPE_TOKEN"),
        (["baseline", "--data-dir=/dev/null/x"], "another --data-dir"),
        (["ollama"], "ollama serve"),
        (["ollama", "--prompt=a", "--prompt-tokens=20"], "Give only one"),
        (["runs", "show", "../x"], "There is no run"),
        (["push", "missing.json"], "Cannot read"),
    ],
)
def test_bad_usage_is_one_line_and_status_2(arguments, message):
    done = rigscope(*arguments, status=2)

    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert "hunter2" not in done.stderr
