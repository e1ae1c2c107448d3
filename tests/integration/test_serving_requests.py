"""What is sent, to whom, and what is made of odd servers."""

import json
import time

import pytest

from tests.rig.fake_openai import FakeOpenAI, event
from tests.rig.processes import certify, rigscope
from tests.rig.serving import codes, figures, rows_of, serve, serve_all

TOKEN = event({"choices": [{"delta": {"content": "a"}}]})
HEAD = b"HTTP/1.1 200 OK\r\n\r\n"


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

        untrusted = rigscope("serving", "--url", server.url, status=2)
        keyless = rigscope("serving", "--url", server.url, "--insecure", status=2)
        record = serve(server, "--requests 2 --api-key-env MY_VARIABLE", *extras, env=env)

    path, headers, body = server.seen[0]
    assert "SSL_CERT_FILE" in untrusted.stderr
    assert "RIGSCOPE_API_KEY" in keyless.stderr
    assert (path, headers["X-Tenant"], body["top_k"]) == ("/v1/chat/completions", "acme-secret", 3)
    assert "ignore_eos" not in body
    assert (record["subject"], figures(record)["requests_ok"]) == ("fake", 2)
    written = b"".join(file.read_bytes() for file in data_dir.rglob("*") if file.is_file())
    assert b"hunter2" not in written
    assert b"acme-secret" not in written


def test_prompts_differ_unless_a_seed_or_a_prefix_is_asked_for(server):
    def prompts(flags=""):
        serve(server, f"--requests 20 --prompt-tokens 64 --output-tokens 1 {flags}")
        return server.prompts()

    fresh, seeded, prefixed = (
        prompts() + prompts(),
        prompts("--seed 7"),
        prompts("--shared-prefix-tokens 40"),
    )

    assert len({tuple(prompt.split()[:8]) for prompt in fresh}) == 40
    assert prompts("--seed 7") == seeded
    assert len(set(seeded)) == len(set(prefixed)) == 20
    assert [len({tuple(p.split()[:n]) for p in prefixed}) > 1 for n in (40, 41)] == [False, True]
    assert {len(prompt.split()) for prompt in fresh + prefixed} == {64}


def test_the_warm_up_corrects_for_the_template_and_a_wrong_length_is_named(server):
    server.template_tokens = 30

    corrected = serve(server, "--requests 2 --prompt-tokens 100 --warmup 1")
    plain = serve(server, "--requests 2 --prompt-tokens 100")

    assert (figures(corrected)["request_tokens"], figures(plain)["request_tokens"]) == (100, 130)
    assert "length_mismatch" in codes(plain) - codes(corrected)


def test_a_trace_is_replayed_in_order_at_its_own_times(server, tmp_path):
    lines = [
        {"timestamp": 1000.6, "prompt": "third"},
        {"timestamp": 1000, "messages": [{"role": "user", "content": "first"}], "max_tokens": 3},
        {"timestamp": 1000.2, "input_length": 30, "output_length": 5},
    ]
    (tmp_path / "trace.jsonl").write_text("\n".join(map(json.dumps, lines)))

    record = serve(server, "--trace-speed 2 --concurrency 1 --dataset", tmp_path / "trace.jsonl")

    assert [row["due_at"] for row in rows_of(record)] == pytest.approx([0, 0.1, 0.3])
    assert [row["output_tokens"] for row in rows_of(record)] == [3, 5, 128]
    first, made_up, third = server.prompts()
    assert (first, len(made_up.split()), third) == ("first", 30, "third")


def test_going_round_a_small_data_set_is_a_finding(server, tmp_path):
    (tmp_path / "few.jsonl").write_text('{"prompt": "a"}\n{"prompt": "b"}\n')

    once = serve(server, "--dataset", tmp_path / "few.jsonl")
    round_and_round = serve(server, "--requests 5 --dataset", tmp_path / "few.jsonl")

    assert "".join(server.prompts()) == "ab" + "ababa"
    assert "prompts_cached" in codes(round_and_round) - codes(once)


def test_the_search_finds_the_servers_capacity(server):
    server.capacity, server.seconds = 5, 0.5

    records = serve_all(
        server, "--find-max --concurrency 4 --slo e2e=5min --requests 1 --output-tokens 1"
    )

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
    ]


def test_a_rate_is_not_believed_from_a_run_too_short_for_a_queue_to_build(server):
    server.seconds = 0.2
    flags = "--find-max --rate 20 --max-load 20 --requests 2 --slo e2e=5min --output-tokens 1"

    short, long = serve_all(server, flags)

    assert "max_requests_per_second_meeting_slo" in figures(long).keys() - figures(short).keys()
    assert long["params"]["duration"] >= 5 * 0.2


def test_a_long_key_that_the_server_quotes_is_not_kept(server):
    key = "k3y" * 200
    server.raw = b"HTTP/1.1 403 No\r\n\r\nbad: " + key.encode()

    record = serve(server, "--requests 1", env={"RIGSCOPE_API_KEY": key}, status=1)

    assert "k3y" not in json.dumps([record, rows_of(record)])


def test_a_buffered_reply_misses_a_tpot_objective(server):
    record = serve(server, "--requests 1 --slo tpot=1s", status=1)

    assert figures(record)["slo_attainment_ratio"] == 0
    assert "replies_buffered" in codes(record)


def test_a_search_that_nothing_meets_fails(server):
    server.seconds = 0.02
    flags = "--find-max --slo ttft=1ms --requests 2 --no-push".split()

    done = rigscope("serving", "--url", server.url, *flags, status=1)

    assert (
        "there is no concurrency, down to 1, at which 95% of requests met ttft=1ms" in done.stdout
    )


def test_a_connection_closed_between_requests_is_no_failure(server):
    server.closes_silently = True

    record = serve(server, "--requests 20")

    assert figures(record)["requests_ok"] == len(server.seen) == 20


@pytest.mark.parametrize(
    ("raw", "cause", "words"),
    [
        (b"", "cut", "closed"),
        (b"SSH-2.0-OpenSSH\r\n", "bad_reply", "not HTTP"),
        (HEAD + TOKEN, "cut", "no finish reason"),
        (HEAD + b"data: [DONE]\n\n", "bad_reply", "no output"),
        (HEAD + event({"choices": [{"finish_reason": "length"}]}), "bad_reply", "no output"),
        (HEAD + b'{"error": {"message": "no room"}}', "bad_reply", "no room"),
        (b"HTTP/1.1 404 No\r\n\r\n<h1>gone\x1b</h1>", "http_404", "Check --url"),
    ],
)
def test_an_odd_reply_is_a_failure_with_its_cause(server, raw, cause, words):
    server.raw = raw

    record = serve(server, "--requests 2", status=1)

    assert record["params"]["failures"] == {cause: 2}
    assert words in record["error"]


def test_the_servers_own_figures_are_those_of_the_run(server):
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

    server.metrics, server.seconds = metrics, 1

    record = serve(server, "--requests 3")

    wanted = {
        "server_waiting_requests": 7,
        "server_kv_cache_ratio": 0.99,
        "server_queue_seconds": 0.25,
    }
    assert {name: figures(record)[name] for name in wanted} == pytest.approx(wanted)
    assert figures(record)["cached_prompt_ratio"] == 0.1
    assert "server_prefill_seconds" not in record["metrics"]
    assert {"server_queueing", "kv_cache_full"} <= codes(record)


def test_a_queue_is_recorded_from_a_server_that_is_slow_to_tell_it(server):
    def metrics():
        waiting = 7 * server.active
        if waiting:
            time.sleep(3.2)  # as llama-server answers only between batches
        return f"llamacpp:requests_deferred {waiting}\n"

    server.metrics, server.seconds = metrics, 5

    assert figures(serve(server, "--requests 1"))["server_waiting_requests"] == 7


def test_energy_per_token_comes_from_the_gpus(server, fake_gpus):
    server.seconds = 0.5

    got = figures(serve(server, "--requests 2 --gpus 0", env=fake_gpus))

    assert got["output_token_energy_joules"] == pytest.approx(got["gpu_energy_joules"] / 256)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "2 models (a, b). Choose with --model"),
        ("--slo ttft=500", "with its unit"),
        ("--slo tftt=5s", "Did you mean ttft?"),
        ("--find-max", "needs --slo"),
        ("--prompt-tokens 9-3", "rising range"),
        ("--requests 5 --duration 5", "not both"),
        ("--header nonsense", "X-Team: search"),
        ('--extra-body {"stream":false}', "cannot set stream"),
        ("--tokenizer ./missing.json", "Cannot load the tokenizer"),
        ("--dataset missing.jsonl", "Cannot read missing.jsonl"),
        ("--api-key-env NOPE", "Export the key in it"),
        ("--url ftp://x", "no server's URL"),
    ],
)
def test_bad_usage_is_refused_before_any_request(server, flags, words):
    server.models = ["a", "b"]

    done = rigscope("serving", "--url", server.url, *flags.split(), status=2)

    assert words in done.stderr
    assert not server.seen


def test_no_server_is_bad_usage(dead_url):
    assert "Start it" in rigscope("serving", "--url", dead_url, status=2).stderr
