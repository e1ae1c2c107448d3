"""Ctrl-C, a full disk and a clock that jumps, in every command that they can befall."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import time

import psutil
import pytest

from rigscope.cli.main import COMMANDS as SUBCOMMANDS
from tests.rig import pdrun
from tests.rig.exporter import a_record
from tests.rig.pacer import pacer
from tests.rig.processes import COMMANDS, REPOSITORY, eventually, is_gone, records_of, running
from tests.unit.test_import import VLLM

MEASURING = [
    "baseline --duration 60 --device cpu",
    "ollama",
    "serving --url SERVER --duration 600",
    "train --models dqn --epochs 1000 --batch-size 2 --device cpu --output plan.json",
    "watch -- sleep 600",
    "run suite.yml",
    "check --burn 10min --device cpu --memory-mib 8 --matrix-size 64 --no-exporter",
]
# Each waits for good: on a server that never answers, a pipe in place of a file, or the time.
WAITING = [
    "sample --output node.jsonl",
    "analyze --result-root pd --push SILENT",
    "announce chat --config server.json",
    "runs --data-dir pipes",
    "compare SILENT SILENT",
    "report SILENT --output report.html",
    "export --from SILENT --output runs.csv",
    "recommend --url SILENT",
    "push run.json --push SILENT",
    "import vllm.json --push SILENT",
    "usage --prometheus SILENT",
    "tune tune.yml",
]


def first_word(words):
    return words.split()[0]


@pytest.fixture
def command(tmp_path, monkeypatch, fake_ollama):
    """Makes a command line of some words, in a folder that has every file which they name."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "suite.yml").write_text("benchmarks: [{kind: baseline, options: {duration: 60}}]")
    (tmp_path / "server.json").write_text('{"model": "llama"}')
    (tmp_path / "run.json").write_text(json.dumps(a_record("a")))
    (tmp_path / "vllm.json").write_text(json.dumps(VLLM))
    never_ready = {"command": "sh -c 'sleep 600' {port} {slots}"}
    tuning = {"server": never_ready, "settings": {"slots": [1, 2]}, "serving": {"requests": 1}}
    (tmp_path / "tune.yml").write_text(json.dumps(tuning))
    pdrun.make(tmp_path / "pd", 5, 0, 8, 1, "0.5.12", "kv_transfer", 0)
    (tmp_path / "pipes/runs/a").mkdir(parents=True)
    os.mkfifo(tmp_path / "pipes/runs/a/run.json")
    with pacer(tmp_path) as server, socket.create_server(("127.0.0.1", 0)) as silent:
        urls = {"SERVER": server.url, "SILENT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        yield lambda words: [COMMANDS / "rigscope", *(urls.get(w, w) for w in words.split())]


def interrupt(runner, log):
    family = psutil.Process(runner.pid).children(recursive=True)
    runner.send_signal(signal.SIGINT)
    assert runner.wait(120) == 130
    eventually(lambda: all(map(is_gone, family)))
    assert "Traceback" not in log.read_text()


def is_measuring(data_dir):
    return any(b'"begin"' in path.read_bytes() for path in data_dir.glob("runs/*/telemetry*"))


def test_every_command_is_interrupted_here_unless_it_ends_at_once():
    tried = {*map(first_word, MEASURING + WAITING), "inventory", "burn"}  # `check` runs the last

    assert SUBCOMMANDS.keys() - tried == {"completion"}


@pytest.mark.parametrize("words", MEASURING, ids=first_word)
def test_ctrl_c_keeps_the_run_and_leaves_nothing_running(
    words, command, tmp_path, data_dir, fake_ollama
):
    fake_ollama.faults["alpha:latest"] = [None, None, "trickle"]

    with running(command(words), tmp_path / "said", start_new_session=True) as runner:
        eventually(lambda: is_measuring(data_dir), 200)
        interrupt(runner, tmp_path / "said")

    assert [record["status"] for record in records_of("runs")] == ["interrupted"]


@pytest.mark.parametrize("words", WAITING, ids=first_word)
def test_ctrl_c_ends_a_command_that_waits(words, command, tmp_path):
    def is_idle():
        before = process.cpu_times()[:2]
        time.sleep(0.3)
        return process.status() == psutil.STATUS_SLEEPING and process.cpu_times()[:2] == before

    with running(command(words), tmp_path / "said") as runner:
        process = psutil.Process(runner.pid)
        eventually(lambda: sum(process.cpu_times()[:2]) > 0.15 and is_idle())
        interrupt(runner, tmp_path / "said")

    ending = "--resume.\n" if first_word(words) == "tune" else "rigscope: Interrupted.\n"
    assert (tmp_path / "said").read_text().endswith(ending)


def test_ctrl_c_ends_an_inventory_and_its_hung_driver(command, tmp_path, fake_gpus):
    env = fake_gpus | {"FAKENVML_INIT_ERROR": "HANG"}

    with running(command("inventory"), tmp_path / "said", env) as runner:
        eventually(psutil.Process(runner.pid).children)
        interrupt(runner, tmp_path / "said")


def fill_the_disk(pid=0):
    """No file of that process can grow any more, even root's."""
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, 0))


@pytest.mark.parametrize("fault", ["full", "unwritable"])
@pytest.mark.parametrize("words", [*MEASURING[:3], *MEASURING[4:6]], ids=first_word)
def test_a_data_folder_that_takes_nothing_is_named_before_anything_is_measured(
    words, fault, command, data_dir
):
    if fault == "unwritable":
        data_dir.write_text("")  # which stops root too
    before = fill_the_disk if fault == "full" else None

    done = subprocess.run(command(words), capture_output=True, preexec_fn=before, check=False)

    assert done.returncode
    assert b"choose another --data-dir" in done.stderr
    assert b"Measuring" not in done.stderr
    assert not list(data_dir.glob("runs/*"))


@pytest.mark.parametrize(
    "words",
    [
        "sample --duration 0 --output kept.csv",
        "analyze --result-root pd",
        "report run.json --output kept.html --overwrite",
        "export --from run.json --output kept.csv --overwrite",
        "runs --json",
    ],
    ids=first_word,
)
def test_a_full_disk_is_named_and_spoils_no_earlier_file(words, command, tmp_path):
    earlier = [tmp_path / name for name in ("kept.csv", "kept.html", "pd/summary.json")]
    for path in earlier:
        path.write_text("earlier\n")

    with (tmp_path / "out").open("w") as out:
        pipes = {"stdout": out, "stderr": subprocess.PIPE, "text": True}
        done = subprocess.run(command(words), preexec_fn=fill_the_disk, check=False, **pipes)

    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("rigscope: Cannot write")
    assert [path.read_text() for path in earlier] == ["earlier\n"] * 3


def test_a_run_whose_disk_fills_is_still_good_and_is_shown_and_pushed(command, exporter, data_dir):
    words = f"serving --url SERVER --duration 600 --output-tokens 2 --push {exporter.url}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}

    with running(command(words), os.devnull, **pipes) as runner:
        eventually(lambda: is_measuring(data_dir))
        fill_the_disk(runner.pid)
        time.sleep(2)
        runner.send_signal(signal.SIGINT)
        said = runner.communicate()[0]

    (record,) = exporter.get("/api/v1/runs").json()["runs"]
    assert (runner.returncode, record["status"]) == (2, "interrupted")
    for words in ("The raw samples end here", "The run is not saved", "Pushed 1 run"):
        assert words in said


@pytest.fixture
def clock(tmp_path):
    """The variables that put a process on a clock which we can set, and the way to set it."""
    library, link = tmp_path / "clock.so", tmp_path / "shift"
    build = [
        shutil.which("cc"),
        "-shared",
        "-fPIC",
        "-o",
        library,
        REPOSITORY / "tests/rig/clock.c",
    ]
    subprocess.run([*build, "-ldl"], check=True)
    return {"LD_PRELOAD": str(library), "CLOCK_SHIFT": str(link)}, lambda s: link.symlink_to(str(s))


@pytest.mark.parametrize("jump_seconds", [-86_400, 86_400])
def test_a_clock_that_is_set_changes_no_figure_and_stops_no_exporter(
    jump_seconds, clock, command, tmp_path, data_dir, start_exporter, fake_gpus
):
    env, set_clock = clock
    exporter = start_exporter(env=env)
    words = f"serving --url SERVER --duration 3 --output-tokens 8 --gpus 0 --push {exporter.url}"
    started = time.monotonic()

    with running(command(words), tmp_path / "said", env | fake_gpus) as runner:
        eventually(lambda: is_measuring(data_dir))
        set_clock(jump_seconds)
        assert runner.wait(120) == 0

    (record,), seconds = exporter.get("/api/v1/runs").json()["runs"], time.monotonic() - started
    got = {name: stat["value"] for name, stat in record["metrics"].items()}
    gpu = record["telemetry"]["nodes"][0]["gpus"][0]
    assert 0 < got["ttft_seconds"] < got["duration_seconds"] < seconds
    assert (gpu["power_watts"], gpu["utilization_ratio"]) == (300, 0.5)
    assert 2 < gpu["seconds"] < seconds
    snapshot = exporter.get("/api/v1/snapshot").json()
    assert snapshot["wall_time"] - time.time() == pytest.approx(jump_seconds, abs=600)
    busy = exporter.until(lambda s: s.find("gpu_busy_seconds_total", gpu="7"))
    exporter.until(
        lambda s: (
            0
            < (s.value("gpu_busy_seconds_total", gpu="7") or 0)
            - busy.value("gpu_busy_seconds_total", gpu="7")
            < 600
        )
    )
