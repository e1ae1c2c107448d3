"""A load test spares a server that refuses it, and keeps keys safe."""

from datetime import UTC, datetime

import pytest

from rigscope.workloads.serving.load.credentials import key_variable
from rigscope.workloads.serving.load.refusals import Refusals, retry_after_seconds
from rigscope.workloads.serving.rows import Row
from rigscope.workloads.serving.settings import ServingSettings
from tests.rig.fake_openai import FakeOpenAI
from tests.rig.serving import figures, measure, rows_of


@pytest.fixture
def server():
    with FakeOpenAI() as fake:
        yield fake


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (b" 2 ", 2),
        (b"0.5", 0.5),
        (b"Sun, 06 Nov 1994 08:49:37 GMT", 7),
        (b"Sunday, 06-Nov-94 08:49:37 GMT", 7),
        (b"Sun Nov  6 08:49:37 1994", 7),
        (b"Sat, 05 Nov 1994 08:49:37 GMT", 0),
        *((odd, None) for odd in (None, b"", b"-1", b"nan", b"soon", b"\xb2")),
    ],
)
def test_retry_after(header, seconds):
    assert retry_after_seconds(header, datetime(1994, 11, 6, 8, 49, 30, tzinfo=UTC)) == seconds


@pytest.mark.parametrize(
    ("streams", "outcomes", "stops_at"),
    [
        (1, ["http_429"] * 30, 5),
        (8, ["http_500"] * 30, 16),
        (1, ["ok", *["http_429"] * 30], 12),
        (1, [*["http_400"] * 4, "ok"] * 6, None),
        (None, ["http_400"] * 30, 5),
        (None, ["http_429"] * 30, 11),
    ],
)
def test_when_a_run_stops_with_one_outcome_a_second(streams, outcomes, stops_at):
    refusals, stops = Refusals(streams), []
    for second, outcome in enumerate(outcomes, 1):
        row = Row(request=0, outcome=outcome, due_at=0, ended_at=second, asked_output_tokens=1)
        refusals.add(row)
        if refusals.should_stop(row):
            stops.append(second)

    assert min(stops, default=None) == stops_at


@pytest.mark.parametrize(
    ("raw", "flags", "words"),
    [
        (b"HTTP/1.1 400 No\r\n\r\ntoo long", "--warmup 1", "refused the warm-up"),
        (b"HTTP/1.1 429 No\r\nRetry-After: 400\r\n\r\n", "", "a wait of 400 s"),
    ],
)
def test_one_refusal_can_be_enough(server, raw, flags, words):
    server.raw = raw

    record = measure(server, f"--duration 600 {flags}", status="failed")

    # After a refused warm-up, small requests find out whether one of the fields was the cause.
    of_the_load = [prompt for prompt in server.prompts() if prompt != "Say hello."]
    assert figures(record)["requests_failed"] == len(of_the_load) == len(rows_of(record)) == 1
    assert words in record["error"]


def test_a_full_server_that_still_serves_is_not_given_up(server):
    server.capacity, server.seconds = 1, 0.05

    record = measure(server, "--concurrency 4 --requests 20 --max-error-rate 1")

    assert figures(record)["requests_ok"] + figures(record)["requests_failed"] == 20


@pytest.mark.parametrize(
    ("base", "url", "is_sent"),
    [
        ("", "https://API.openai.com:443/v1", True),
        ("", "http://api.openai.com", False),
        ("", "api.openai.com", False),
        ("", "https://api.openai.com.example.test", False),
        ("", "https://api.openai.com@example.test", False),
        ("", "http://127.0.0.1:8000", False),
        ("http://box.test:8000/v1", "box.test:8000", True),
        ("http://box.test:8000/v1", "box.test:8001", False),
        ("http://box.test:8000/v1", "https://api.openai.com", False),
        ("https://box.test/v1", "http://box.test", False),
        ("ftp://box.test", "ftp://other.test", False),
    ],
)
def test_openais_key_goes_only_to_its_own_server(monkeypatch, base, url, is_sent):
    """No connection is made."""
    monkeypatch.setenv("OPENAI_API_KEY", "a-key")
    monkeypatch.setenv("OPENAI_BASE_URL", base)

    assert key_variable(ServingSettings(url=url)) == ("OPENAI_API_KEY" if is_sent else None)
    assert key_variable(ServingSettings(url=url, insecure=True)) is None
    assert key_variable(ServingSettings(url=url, api_key_env="OPENAI_API_KEY")) == "OPENAI_API_KEY"


def test_no_route_gets_a_credential_that_is_not_the_servers(server, tmp_path):
    (tmp_path / "netrc").write_text("default login me password netrc-secret")
    env = {"OPENAI_API_KEY": "openai-secret", "NETRC": str(tmp_path / "netrc")}

    measure(server, "--requests 1", env=env)

    assert {"/v1/models", "/metrics", "/props", "/v1/chat/completions"} <= server.keys.keys()
    assert set(server.keys.values()) == {None}


def test_a_key_follows_no_redirect_and_takes_no_proxy(server):
    with FakeOpenAI() as other:
        server.moved_to = other.url
        env = {"RIGSCOPE_API_KEY": "a-key", "http_proxy": other.url, "no_proxy": ""}

        record = measure(server, "--requests 1 --model fake", env=env, status="failed")

    assert record["params"]["failures"] == {"http_307": 1}
    assert set(server.keys.values()) == {"Bearer a-key"}
    assert not other.keys


def test_a_secret_in_a_servers_message_is_not_in_the_samples(server):
    server.raw = b"HTTP/1.1 500 No\r\n\r\nno upstream at https://me:hunter2-pw@box.test/v1"

    (row,) = rows_of(measure(server, "--requests 1", status="failed"))

    assert "no upstream" in row["error"]
    assert "hunter2" not in row["error"]
