"""`rigscope ollama` against the real Ollama and a real model."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from rigscope.workloads.ollama.memory import MemoryWatch
from tests.rig.processes import eventually
from tests.rig.servers import MODEL
from tests.rig.workloads import records_in_process, set_variables

# Two Ollamas that load at the same moment could not be told apart.
pytestmark = pytest.mark.xdist_group("ollama")


@pytest.fixture
def small(ollama):
    yield ("ollama", MODEL, "--url", ollama.url, "--no-push", "--output-tokens=8", "--repeats=2")
    for entry in ollama.loaded():
        ollama.post("generate", model=entry["name"], keep_alive=0)
    eventually(lambda: not ollama.loaded())


def test_the_prompt_cache_would_inflate_the_speed_and_does_not(ollama, small):
    """A hit is some thirty times as fast, which leaves a busy machine ample room."""
    text = " ".join(f"Item {number} is a red apple." for number in range(30))
    replies = [
        ollama.post("generate", model=MODEL, prompt=text, options={"num_predict": 1})
        for _ in range(3)
    ]
    miss, *hits = (r["prompt_eval_count"] / r["prompt_eval_duration"] * 1e9 for r in replies)

    (record,) = records_in_process(
        *small, "--repeats=1", "--prompt", f"{text}\n\nNow tell a long story about apples."
    )

    assert max(hits) > 5 * miss
    assert record["metrics"]["prompt_tokens_per_second"]["value"] < max(hits) / 5


def test_a_prompt_that_does_not_fit_fails_instead_of_being_cut(small):
    (record,) = records_in_process(*small, "--prompt", "apple " * 600, "--num-ctx=256", status=1)

    assert "raise --num-ctx" in record["error"]
    assert "prompt_tokens_per_second" not in record["metrics"]


def test_memory_is_that_of_ollamas_processes(ollama, small):
    server = psutil.Process(ollama.process.pid)

    with MemoryWatch(local=True) as watch:
        ollama.post("generate", model=MODEL, prompt="Hi", options={"num_predict": 4})
        assert watch.loaded() == [server]
        peaks = watch.peaks()

    kernel = [_status_bytes(p.pid) for p in (server, *server.children())]
    assert 0.9 * sum(k["VmRSS"] for k in kernel) < peaks.ram_bytes
    assert 0.9 * kernel[1]["VmRSS"] < peaks.model_ram_bytes < 1.1 * kernel[1]["VmHWM"]
    assert peaks.ram_bytes < 1.1 * sum(k["VmHWM"] for k in kernel)


def test_a_llama_servers_cache_of_earlier_prompts_is_not_the_models_memory(tmp_path):
    """Python under the two programs' names. Each line that they are sent is a step."""
    for name in ("ollama", "llama-server"):
        (tmp_path / name).symlink_to(Path(sys.executable).resolve())
    model = "print(flush=True); input(); cache = b'x' * 2**28; print(flush=True); input()"
    serve = f"import subprocess; input(); subprocess.run(['./llama-server', '-c', {model!r}])"
    (tmp_path / "serve").write_text(serve)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}

    with subprocess.Popen(["./ollama", "serve"], cwd=tmp_path, **pipes) as server:

        def step():
            server.stdin.write(b"\n")
            assert server.stdout.readline()

        with MemoryWatch(local=True) as watch:
            step()
            watch.loaded()
            watch.warmed_up()
            step()
            peaks = watch.peaks()

    assert 2**20 < peaks.model_ram_bytes < 2**27


def test_a_cold_run_measures_ollamas_gpus_and_reloads_the_users_model(
    ollama, small, fake_gpus, monkeypatch
):
    """The stand-in driver is told that the server holds GPUs 1 and 2: 5 GiB, and 630 W."""
    env = fake_gpus | {"FAKENVML_PIDS": f"0:1,1:{ollama.process.pid},2:{ollama.process.pid}"}
    set_variables(monkeypatch, env)
    ollama.post("create", model="twin", **{"from": MODEL})  # the same weights under another tag
    ollama.post("generate", model="twin", options={"num_ctx": 512})
    (before,) = psutil.Process(ollama.process.pid).children()

    (record,) = records_in_process(*small, "--prompt-tokens=32", "--interval=0.2")

    assert [(m["name"], m["context_length"]) for m in ollama.loaded()] == [("twin:latest", 512)]
    assert not before.is_running()  # so the load was a cold one
    assert {record["sources"][f"peak_{name}_bytes"] for name in ("ram", "model_ram")} == {
        "processes"
    }
    values = {name: stat["value"] for name, stat in record["metrics"].items()}
    assert (values["peak_vram_bytes"], record["sources"]["peak_vram_bytes"]) == (
        5 << 30,
        "processes",
    )
    replying = 2 * values["e2e_latency_seconds"]
    assert (
        replying
        < values["gpu_energy_joules"] / 630
        < values["duration_seconds"] - values["load_seconds"]
    )
    if not values["invalid_samples"]:
        assert values["output_token_energy_joules"] == pytest.approx(
            values["gpu_energy_joules"] / 16
        )


def _status_bytes(pid):
    with open(f"/proc/{pid}/status") as file:  # noqa: PTH123
        rows = [line.split() for line in file if line.startswith("Vm")]
    return {row[0].rstrip(":"): int(row[1]) * 1024 for row in rows}
