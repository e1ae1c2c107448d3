"""What is sent, and how unusual replies are judged."""

import json

import pytest

from rigscope.workloads.serving.load.target import make_target
from rigscope.workloads.serving.settings import ServingSettings
from rigscope_exporter.common.errors import UsageError
from tests.rig.fake_openai import FakeOpenAI, event
from tests.rig.serving import codes, figures, measure, planned, rows_of

TOKEN = event({"choices": [{"delta": {"content": "a"}}]})
HEAD = b"HTTP/1.1 200 OK\r\n\r\n"


@pytest.fixture
def server():
    with FakeOpenAI() as fake:
        yield fake


def test_prompts_differ_unless_a_seed_or_a_prefix_is_asked_for(server):
    def prompts(flags=""):
        measure(server, f"--requests 20 --prompt-tokens 64 --output-tokens 1 {flags}")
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

    corrected = measure(server, "--requests 2 --prompt-tokens 100 --warmup 1")
    plain = measure(server, "--requests 2 --prompt-tokens 100")

    assert (figures(corrected)["request_tokens"], figures(plain)["request_tokens"]) == (100, 130)
    assert "length_mismatch" in codes(plain) - codes(corrected)


def test_a_trace_is_replayed_in_order_at_its_own_times(server, tmp_path):
    lines = [
        {"timestamp": 1000.6, "prompt": "third"},
        {"timestamp": 1000, "messages": [{"role": "user", "content": "first"}], "max_tokens": 3},
        {"timestamp": 1000.2, "input_length": 30, "output_length": 5},
    ]
    (tmp_path / "trace.jsonl").write_text("\n".join(map(json.dumps, lines)))

    flags = "--time-unit s --trace-speed 2 --concurrency 1 --dataset"
    record = measure(server, flags, tmp_path / "trace.jsonl")

    assert [row["due_at"] for row in rows_of(record)] == pytest.approx([0, 0.1, 0.3])
    assert [row["output_tokens"] for row in rows_of(record)] == [3, 5, 128]
    first, made_up, third = server.prompts()
    assert (first, len(made_up.split()), third) == ("first", 30, "third")


def test_going_round_a_small_data_set_is_a_finding(server, tmp_path):
    (tmp_path / "few.jsonl").write_text('{"prompt": "a"}\n{"prompt": "b"}\n')

    once = measure(server, "--dataset", tmp_path / "few.jsonl")
    round_and_round = measure(server, "--requests 5 --dataset", tmp_path / "few.jsonl")

    assert "".join(server.prompts()) == "ab" + "ababa"
    assert "prompts_cached" in codes(round_and_round) - codes(once)


def test_a_connection_closed_between_requests_is_no_failure(server):
    server.closes_silently = True

    record = measure(server, "--requests 20")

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

    record = measure(server, "--requests 2", status="failed")

    assert record["params"]["failures"] == {cause: 2}
    assert words in record["error"]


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
        ("--url ftp://x", "not a valid URL"),
    ],
)
def test_bad_usage_is_refused_before_any_request(server, flags, words):
    server.models = ["a", "b"]

    with pytest.raises(UsageError) as refusal:
        planned("--url", server.url, *flags.split())

    assert words in str(refusal.value)
    assert not server.seen


def test_no_server_is_bad_usage(dead_url):
    with pytest.raises(UsageError, match="Start it"):
        planned("--url", dead_url)


def test_a_buffered_reply_misses_a_tpot_objective(server):
    record = measure(server, "--requests 1 --slo tpot=1s")

    assert figures(record)["slo_attainment_ratio"] == 0
    assert "replies_buffered" in codes(record)


@pytest.mark.parametrize(
    ("typed", "path"),
    [
        ("", "/v1/completions"),
        ("/v1/", "/v1/completions"),
        ("/team/v1?a=b", "/team/v1/completions?a=b"),
        ("/v3/chat/completions", "/v3/completions"),
        ("/v1/completions", "/v1/completions"),
    ],
)
def test_a_url_may_end_at_the_root_at_v1_or_at_an_endpoint(typed, path):
    target = make_target(ServingSettings(url=f"box.test:81{typed}", endpoint="completions"))

    assert target.http_request(b"").startswith(
        f"POST {path} HTTP/1.1\r\nHost: box.test:81".encode()
    )


def test_parsed_settings_are_stored_as_text_and_without_secrets(server):
    flags = "--prompt-tokens 8..09 --slo TTFT=1s,e2el=2s --header x-team:secret"

    (settings,) = planned("--url", server.url, *flags.split(), "--extra-body", '{"top_k": 3}')

    assert settings.case() == "concurrency=1,output=128,prompt=8-9,slo=e2e:2000ms+ttft:1000ms"
    stored = {"prompt_tokens": "8-9", "output_tokens": "128", "slo": "TTFT=1s,e2el=2s"}
    stored |= {"slo_attainment": 0.95, "header": ["X-Team"], "extra_body": {"top_k": 3}}
    assert stored.items() <= settings.params().items()


@pytest.mark.parametrize(
    ("flags", "share"),
    [
        ("--assert slo_attainment_ratio_min=0.5", 0.5),
        ("--assert slo_attainment_ratio_min=0", 0),
        ("--assert slo_attainment_ratio_min=0.5 --slo-attainment 0.95", 0.95),
        ("--assert slo_attainment_ratio_min=0.5 --find-max", 0.95),
    ],
)
def test_a_gate_sets_the_required_share_unless_the_flag_does(server, flags, share):
    (settings,) = planned("--url", server.url, "--slo=e2e=1s", *flags.split())

    assert settings.params()["slo_attainment"] == share
