"""What the real servers reveal is enough to judge a `serving` run."""

from pathlib import Path

import pytest

from tests.rig.processes import eventually, free_port, http, real_program, running
from tests.rig.servers import MODEL, Ollama
from tests.rig.serving import figures, serve
from tests.rig.workloads import CPU_BYTES_PER_SECOND

pytestmark = pytest.mark.xdist_group("ollama")

LOAD = "--prompt-tokens 40 --output-tokens 8 --requests 2 --warmup 1"


def check_judged(record, weights):
    """SmolLM2's embedding is also its output layer, so each step reads the whole file."""
    got, server = figures(record), record["params"]["server"]
    read = got["memory_bandwidth_utilization_ratio"] * CPU_BYTES_PER_SECOND * got["tpot_seconds"]
    assert read == pytest.approx(Path(weights).stat().st_size, rel=0.02)
    assert (server["threads"], server["slots"]) == (1, 1)
    assert got["output_tokens_per_second"] < got["ceiling_output_tokens_per_second"]
    assert record["limit"]["resource"] != "unknown"


def test_ollama(ollama):
    record = serve(ollama, f"--model {MODEL} {LOAD}")
    ollama.post("generate", model=MODEL, keep_alive=0)
    eventually(lambda: not ollama.loaded())

    check_judged(record, ollama.weights(MODEL))


@pytest.mark.parametrize("model", ["-m {}/smol.gguf --alias smol", "--models-dir {}"])
def test_llama_server_alone_and_as_a_router(ollama, tmp_path, model):
    for name in ("another", "smol"):
        (weights := tmp_path / f"{name}.gguf").symlink_to(ollama.weights(MODEL))
    url = f"http://127.0.0.1:{(port := free_port())}"
    flags = f"{model.format(tmp_path)} --host 127.0.0.1 --port {port} --offline -t 1 -np 1 -c 256"
    command, env = [real_program("llama-server"), *flags.split()], {"HOME": str(tmp_path)}

    with running(command, tmp_path / "log", env) as process:
        eventually(lambda: http("GET", f"{url}/health").ok)
        record = serve(Ollama(url, process), f"--model smol {LOAD}")

    check_judged(record, weights)
