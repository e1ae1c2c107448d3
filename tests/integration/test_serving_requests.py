"""Whole runs against a scripted server: secrets, searches and the server's own figures."""

import json
import time
from contextlib import nullcontext

import pytest

from rigscope.workloads.serving import server_metrics
from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import in_process
from tests.rig.fake_openai import FakeOpenAI
from tests.rig.processes import certify, records_of
from tests.rig.serving import codes, figures, measure, planned, rows_of, serve, serve_all


@pytest.fixture
def server():
    with FakeOpenAI() as fake:
        yield fake


def test_https_a_key_headers_and_fields_arrive_and_no_secret_is_kept(tmp_path, data_dir):
    authority = certify(tmp_path, "server")
    with FakeOpenAI(authority) as server:
        server.key = "hunter2-key"
        extras = (
            "--header",
            "X-Tenant: acme-secret",
            "--extra-body",
            '{"top_k":3,"ignore_eos":null}',
        )
        env = {"MY_VARIABLE": server.key, "SSL_CERT_FILE": authority}

        with pytest.raises(UsageError, match="SSL_CERT_FILE"):
            planned("--url", server.url)
        with pytest.raises(UsageError, match="RIGSCOPE_API_KEY"):
            planned("--url", server.url, "--insecure")
        record = serve(server, "--requests 2 --api-key-env MY_VARIABLE", *extras, env=env)

    path, headers, body = server.seen[0]
    assert (path, headers["X-Tenant"], body["top_k"]) == ("/v1/chat/completions", "acme-secret", 3)
    assert "ignore_eos" not in body
    assert (record["subject"], figures(record)["requests_ok"]) == ("fake", 2)
    written = b"".join(file.read_bytes() for file in data_dir.rglob("*") if file.is_file())
    assert b"hunter2" not in written
    assert b"acme-secret" not in written


def test_the_search_finds_the_servers_capacity(server):
    server.capacity, server.seconds = 5, 0.5

    flags = "--find-max --concurrency 4 --slo e2e=5min --requests 1 --output-tokens 1"

    records = serve_all(server, f"{flags} --slo-attainment 0.7")

    tried = {
        figures(r)["offered_concurrency"]: figures(r).get("max_concurrency_meeting_slo")
        for r in records
    }
    assert tried == {4: None, 8: None, 6: None, 5: 5}


def test_a_search_by_rate_keeps_its_length_and_reaches_its_ceiling(server):
    flags = "--find-max --rate 20 --max-load 49.96 --requests 4 --slo e2e=5min --output-tokens 1"

    runs = [figures(r) for r in serve_all(server, flags) if "duration" not in r["params"]]

    assert [(r["offered_requests_per_second"], r["requests_ok"]) for r in runs] == [
        (20, 4),
        (40, 8),
        (49.96, 10),
        (49.96, 59),  # fewer requests in a row do not show that 95% meet the objective
    ]


def test_a_rate_is_not_believed_from_a_run_too_short_for_a_queue_to_build(server):
    server.seconds = 0.2
    flags = "--find-max --rate 20 --max-load 20 --requests 2 --slo e2e=5min --output-tokens 1"

    short, long = serve_all(server, f"{flags} --slo-attainment 0.5")

    assert "max_requests_per_second_meeting_slo" in figures(long).keys() - figures(short).keys()
    assert long["params"]["duration"] >= 5 * 0.2


def test_an_answer_that_a_longer_run_contradicts_is_taken_back(server):
    flags = "--find-max --max-load 2 --requests 2 --warmup 0 --slo e2e=5min --output-tokens 1"

    class Tiring(list):
        def append(self, request):
            super().append(request)
            server.capacity = 1 if len(self) > 2 + 4 else 2

    server.seen, server.seconds = Tiring(), 0.02

    runs = list(map(figures, serve_all(server, flags)))

    assert [run["offered_concurrency"] for run in runs] == [1, 2, 2, 1]
    assert [run.get("max_concurrency_meeting_slo") for run in runs] == [None, None, None, 1]
    assert runs[-1]["requests_ok"] == 59


@pytest.mark.parametrize(
    ("aliases", "model", "message"),
    [
        ([], "llama-3.1-8d", "has no model llama-3.1-8d. Did you mean llama-3.1-8b"),
        ([], "other", "has no model other. It has llama-3.1-8b"),
        (None, "llama-3.1-8d", "would answer with another. Did you mean llama-3.1-8b"),
        (None, "other", None),
        (["llama-3.1"], "llama-3.1", None),
    ],
)
def test_a_mistyped_model_is_a_usage_error_and_no_run(server, data_dir, aliases, model, message):
    server.models, server.aliases = ["llama-3.1-8b"], aliases
    command = ("serving", "--url", server.url, "--model", model, "--requests=1", "--no-push")

    with pytest.raises(UsageError, match=message) if message else nullcontext():
        in_process(*command)

    assert data_dir.exists() == (not message)


def test_a_long_key_that_the_server_quotes_is_not_kept(server):
    key = "k3y" * 200
    server.raw = b"HTTP/1.1 403 No\r\n\r\nbad: " + key.encode()

    record = serve(server, "--requests 1", env={"RIGSCOPE_API_KEY": key}, status=1)

    assert "k3y" not in json.dumps([record, rows_of(record)])


def test_a_search_that_nothing_meets_fails(server):
    server.seconds = 0.02
    flags = "--find-max --slo ttft=1ms --requests 2 --no-push".split()

    done = in_process("serving", "--url", server.url, *flags, status=1)

    assert (
        "there is no concurrency, down to 1, at which 95% of requests met ttft=1ms" in done.stdout
    )


def test_energy_per_token_comes_from_the_gpus(server, fake_gpus):
    server.seconds = 0.5
    flags = f"--url={server.url} --no-push --warmup=0 --requests=2 --gpus=0"

    (record,) = records_of("serving", *flags.split(), env=fake_gpus)

    got = figures(record)

    assert got["output_token_energy_joules"] == pytest.approx(got["gpu_energy_joules"] / 256)


def test_the_servers_own_figures_are_those_of_the_run(server, monkeypatch):
    monkeypatch.setattr(server_metrics, "_INTERVAL_SECONDS", 0.4)

    def metrics():
        done = len(server.seen)
        samples = {
            'num_requests_waiting{engine="0"}': 3,
            'num_requests_waiting{engine="1"}': 4,
            'num_requests_waiting_by_reason{reason="x"}': 99,
            'kv_cache_usage_perc{engine="0"}': 0.98,
            'kv_cache_usage_perc{engine="1"}': 1,
            "request_queue_time_seconds_sum": 500 + done / 4,
            "request_queue_time_seconds_count": 10 + done,
            "prefix_cache_hits_total": 70 + done,
            "prefix_cache_queries_total": 80 + 10 * done,
        }
        return "".join(f"vllm:{name} {value}\n" for name, value in samples.items())

    server.metrics, server.seconds = metrics, 0.4

    record = measure(server, "--requests 3")

    wanted = {
        "server_waiting_requests": 7,
        "server_kv_cache_ratio": 0.99,
        "server_queue_seconds": 0.25,
    }
    assert {name: figures(record)[name] for name in wanted} == pytest.approx(wanted)
    assert figures(record)["cached_prompt_ratio"] == 0.1
    assert "server_prefill_seconds" not in record["metrics"]
    assert {"server_queueing", "kv_cache_full"} <= codes(record)


def test_a_queue_is_recorded_from_a_server_that_is_slow_to_tell_it(server, monkeypatch):
    monkeypatch.setattr(server_metrics, "_CONNECT_SECONDS", 0.5)

    def metrics():
        waiting = 7 * server.active
        if waiting:
            time.sleep(0.7)  # llama-server answers only between batches
        return f"llamacpp:requests_deferred {waiting}\n"

    server.metrics, server.seconds = metrics, 2

    assert figures(measure(server, "--requests 1"))["server_waiting_requests"] == 7
