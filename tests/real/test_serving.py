"""The load generator against the real Ollama and the real llama-server."""

import itertools
import json
import re
from contextlib import contextmanager

import pytest

from tests.rig.processes import eventually, free_port, http, real_program, running
from tests.rig.servers import MODEL, Ollama
from tests.rig.serving import codes, figures, rows_of, serve, serve_all

pytestmark = pytest.mark.xdist_group("ollama")


@pytest.fixture(autouse=True)
def _unloaded_afterwards(ollama):
    yield
    ollama.post("generate", model=MODEL, keep_alive=0)
    eventually(lambda: not ollama.loaded())


def test_ollamas_own_counts_are_ours(ollama, tmp_path):
    questions = ["Name a colour.", "Tell a long story about a river."]
    (tmp_path / "own.jsonl").write_text("\n".join(json.dumps({"prompt": q}) for q in questions))
    flags = f"--model {MODEL} --output-tokens 24 --dataset {tmp_path}/own.jsonl"

    record = serve(ollama, flags, "--extra-body", '{"temperature": 0}')

    options = {"temperature": 0, "num_predict": 24}
    told = [
        ollama.post("chat", model=MODEL, messages=[{"role": "user", "content": q}], options=options)
        for q in questions
    ]
    ours = [(row["prompt_tokens"], row["output_tokens"]) for row in rows_of(record)]
    assert ours == [(reply["prompt_eval_count"], reply["eval_count"]) for reply in told]
    assert record["params"]["server"]["engine"] == "ollama"


@contextmanager
def llama_server(ollama, folder, flags):
    weights = re.search(
        r"^FROM (/.*)", ollama.post("show", model=MODEL)["modelfile"], re.MULTILINE
    )[1]
    port = free_port()
    flags += f" --alias smol --host 127.0.0.1 --port {port} --metrics --offline -t 1 -np 1"
    with running(
        [real_program("llama-server"), "-m", weights, *flags.split()], folder / "log"
    ) as process:
        server = Ollama(f"http://127.0.0.1:{port}", process)
        eventually(lambda: http("GET", f"{server.url}/health").ok)
        yield server


def test_llama_servers_own_counters_are_ours(ollama, tmp_path):
    with llama_server(ollama, tmp_path, "-c 1024") as server:
        record = serve(
            server, "--concurrency 6 --requests 10 --prompt-tokens 64 --output-tokens 8 --warmup 1"
        )

        metrics = http("GET", f"{server.url}/metrics").text
    got = figures(record)
    predicted = float(
        re.search(r"^llamacpp:tokens_predicted_total (\S+)", metrics, re.MULTILINE)[1]
    )
    assert got["output_tokens"] == predicted - 8 == 80
    assert got["request_tokens"] == pytest.approx(64, abs=1)
    assert 0 < got["server_prefill_seconds"] < got["ttft_seconds"]
    assert got["peak_ram_bytes"] > 100e6
    assert "server_queueing" in codes(record)


def test_later_turns_find_their_history_in_llama_servers_cache(ollama, tmp_path):
    with llama_server(ollama, tmp_path, "-c 1024") as server:
        record = serve(server, "--turns 3 --requests 6 --prompt-tokens 80 --output-tokens 8")

        metrics = http("GET", f"{server.url}/metrics").text
    got, rows = figures(record), rows_of(record)
    assert [row["turn"] for row in rows] == [1, 2, 3] * 2
    for before, row in itertools.pairwise(rows):
        if row["turn"] > 1:
            assert before["prompt_tokens"] <= row["cached_tokens"] <= row["prompt_tokens"] - 80
    # This counter leaves out the tokens that came from the cache.
    computed = float(re.search(r"^llamacpp:prompt_tokens_total (\S+)", metrics, re.MULTILINE)[1])
    sent = sum(row["prompt_tokens"] for row in rows)
    assert got["cached_prompt_ratio"] == pytest.approx(1 - computed / sent)
    assert got["cached_prompt_ratio"] > 0.5
    assert {"first_turn_ttft_seconds", "later_turn_ttft_seconds"} <= got.keys()
    assert not {"history_cut", "prompts_cached", "length_mismatch"} & codes(record)


def test_a_sweep_of_the_shared_prefix_shows_llama_servers_cache(ollama, tmp_path):
    flags = "--shared-prefix-tokens 0 60 --prompt-tokens 120 --output-tokens 2 --requests 2"
    with llama_server(ollama, tmp_path, "-c 1024") as server:
        records = serve_all(server, flags, "--warmup=1")

    # Without a prefix, only the start of the chat template is cached.
    none, shared = (figures(record)["cached_prompt_ratio"] * 120 for record in records)
    assert shared - none == pytest.approx(60, abs=3)
