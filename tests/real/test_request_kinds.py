"""Embeddings, rerank, JSON replies, images and router mode against the real llama-server."""

from types import SimpleNamespace

import pytest

from rigscope_exporter.common.errors import UsageError
from tests.real.test_serving import llama_server
from tests.rig.datasets import written
from tests.rig.processes import eventually, free_port, http, real_program, running
from tests.rig.servers import MODEL
from tests.rig.serving import codes, figures, measure, planned, rows_of

pytestmark = pytest.mark.xdist_group("ollama")

TEXTS = ["A red door.", "The river is long and slow.", "Snow", "Nobody came to the station."]


def counted_tokens(server, text):
    return len(http("POST", f"{server.url}/tokenize", json={"content": text}).json()["tokens"])


def test_embeddings_have_the_tokens_that_llama_server_counts(ollama, tmp_path):
    flags = "--endpoint embeddings --batch-size 3"
    with llama_server(ollama, tmp_path, "-c 512 -ub 64 --embeddings --pooling mean") as server:
        record = measure(server, f"{flags} --dataset", written(tmp_path, TEXTS))
        too_long = measure(server, f"{flags} --prompt-tokens 99 --requests 1", status="failed")

        tokens = [counted_tokens(server, text) for text in TEXTS]
    sent = [(row["inputs"], row["prompt_tokens"]) for row in rows_of(record)]
    assert sent == [(3, sum(tokens[:3])), (1, tokens[3])]
    seconds = record["params"]["measured_seconds"]
    assert figures(record)["inputs_per_second"] == pytest.approx(4 / seconds)
    assert not {"ttft_seconds", "output_tokens_per_second"} & figures(record).keys()
    assert "input_cut" not in codes(record)
    assert "too large" in too_long["error"]


def test_a_rerank_has_the_tokens_that_llama_server_counts(ollama, tmp_path):
    row = {"query": "Who came?", "documents": TEXTS}
    with llama_server(ollama, tmp_path, "-c 512 --reranking") as server:
        own = measure(server, "--endpoint rerank --dataset", written(tmp_path, [row]))
        generated = measure(
            server, "--endpoint rerank --batch-size 2 --prompt-tokens 8 --requests 2"
        )

        told = http("POST", f"{server.url}/v1/rerank", json=row).json()
    (sent,) = rows_of(own)
    assert (sent["inputs"], sent["prompt_tokens"]) == (4, told["usage"]["prompt_tokens"])
    seconds = generated["params"]["measured_seconds"]
    assert figures(generated)["inputs_per_second"] == pytest.approx(4 / seconds)
    assert "input_cut" not in codes(own) | codes(generated)


def test_json_that_was_cut_short_is_not_valid_and_images_are_refused(ollama, tmp_path):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    asked = {"prompt": "Answer in JSON.", "temperature": 0}
    asked["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
    path = written(tmp_path, [asked | {"max_tokens": limit} for limit in (2, 60)])
    with llama_server(ollama, tmp_path, "-c 512") as server:
        record = measure(server, "--slo e2e=300s --dataset", path)

        for url, model in ((server.url, "smol"), (ollama.url, MODEL)):
            with pytest.raises(UsageError, match="cannot see images"):
                planned("--url", url, "--model", model, "--images", 1)
    assert [row["output_check"] for row in rows_of(record)] == ["cut_short", "valid"]
    got = figures(record)
    assert got["valid_output_ratio"] == got["slo_attainment_ratio"] == 0.5


def test_a_router_gives_the_facts_and_metrics_of_the_model_that_is_measured(ollama, tmp_path):
    (models := tmp_path / "models").mkdir()
    for name in ("idle", "used"):
        (models / f"{name}.gguf").symlink_to(ollama.weights(MODEL))
    url = f"http://127.0.0.1:{(port := free_port())}"
    flags = f"--host 127.0.0.1 --port {port} --metrics --offline -t 1 -np 1 -c 512 --api-key a-key"
    command = [real_program("llama-server"), "--models-dir", models, *flags.split()]
    with running(command, tmp_path / "log", {"LLAMA_CACHE": str(tmp_path / "cache")}):
        eventually(lambda: http("GET", f"{url}/health").ok)

        record = measure(
            SimpleNamespace(url=f"{url}/v1/models"),
            "--model used --warmup 1 --requests 1 --prompt-tokens 40 --output-tokens 4",
            env={"RIGSCOPE_API_KEY": "a-key"},
        )

        listed = http("GET", f"{url}/v1/models", headers={"Authorization": "Bearer a-key"}).json()
    facts = {"engine": "llama-server", "name": "used", "context_length": 512}
    assert facts.items() <= record["params"]["server"].items()
    assert 0 < figures(record)["server_prefill_seconds"] < figures(record)["ttft_seconds"]
    states = {model["id"]: model["status"]["value"] for model in listed["data"]}
    assert states == {"idle": "unloaded", "used": "loaded"}
