"""Reading Ollama's address, and replies captured from a real one."""

import itertools
import json
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.servers.locality import remote_host
from rigscope.servers.ollama.address import server_url
from rigscope.servers.ollama.client import read_stream
from rigscope.workloads.ollama.prompts import MadeUpPrompts
from rigscope.workloads.ollama.validity import Expectation, figures, why_invalid
from rigscope_exporter.common.errors import UsageError
from tests.rig.processes import free_port

CAPTURES = Path(__file__).parents[1] / "data/ollama"


def captured(name):
    """On a clock that advances a second whenever it is read."""
    return read_stream((CAPTURES / name).read_bytes().split(b"\n"), itertools.count(1).__next__)


@pytest.mark.parametrize(
    ("spelling", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        (":8080", "http://127.0.0.1:8080"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("box", "http://box:11434"),
        (' "box:1/" ', "http://box:1"),
        ("' box '", "http://box:11434"),
        ("http://box", "http://box:80"),
        ("HTTPS://box/ollama/", "https://box:443/ollama"),
        ("box:99999", "http://box:11434"),
        ("box:port", "http://box:11434"),
        ("::1", "http://[::1]:11434"),
        ("[::]:5", "http://[::1]:5"),
        ("[2001:db8::1]", "http://[2001:db8::1]:11434"),
        ("http://box:1/v1", "http://box:1"),
        ("https://me:pw@box", "https://me:pw@box:443"),
    ],
)
def test_every_spelling_of_ollama_host(spelling, url):
    assert server_url(spelling) == url


def test_a_bad_port_in_the_flag_is_an_error():
    with pytest.raises(UsageError):
        server_url("box:1143x", strict=True)


@given(st.text("htps:/[].01a ", max_size=20))
def test_any_spelling_gives_an_address_or_an_error(text):
    with suppress(UsageError):
        parts = urlsplit(server_url(text))
        assert parts.hostname
        assert parts.port is not None


def test_only_this_machine_is_local():
    """A literal address is judged without a look-up or a connection."""
    assert remote_host(f"http://localhost:{free_port()}") is None
    assert remote_host("http://198.51.100.7:11434") == "198.51.100.7"


@pytest.mark.parametrize(
    ("name", "expected", "reason"),
    [
        ("generate_stream.ndjson", Expectation(13, 5, 4096, 1), None),
        ("generate_stream.ndjson", Expectation(512, 5, 4096, 1), "wrong_length"),
        ("thinking.ndjson", Expectation(None, 5, 4096, 1), None),
        ("midstream_error.ndjson", Expectation(None, 300, 4096, 1), "server_error"),
        ("repeat_abort.ndjson", Expectation(None, 300, 4096, 1), "cut_short"),
        ("early_eos.json", Expectation(21, 200, 4096, 1), "early_stop"),
        ("early_eos.json", Expectation(None, 200, 4096, 1), None),
        ("truncated.json", Expectation(None, 1, 256, 9), "truncated"),
        ("num_predict_1.json", Expectation(21, 1, 4096, 1), "no_timings"),
    ],
)
def test_real_replies_are_judged(name, expected, reason):
    assert why_invalid(captured(name), expected) == reason


def test_tokens_are_the_servers_count_not_the_chunks():
    assert figures(captured("multibyte.ndjson"))["reply_tokens"] == 24


def test_thinking_is_a_first_token():
    assert captured("thinking.ndjson").first_token_seconds == 1


FIELDS = ["done", "response", "error", "eval_count", "eval_duration", "prompt_eval_count"]
CHUNKS = st.dictionaries(st.sampled_from(FIELDS), st.booleans() | st.integers(-1, 9) | st.text())


@given(st.lists(st.binary(max_size=9) | CHUNKS.map(lambda chunk: json.dumps(chunk).encode())))
def test_no_stream_without_timings_passes_for_valid(lines):
    assert why_invalid(read_stream(lines, lambda: 1.0), Expectation(None, 2, 4096, 1))


@given(st.integers(64, 4000), st.floats(1, 2.5))
def test_prompts_settle_on_the_length_whatever_the_tokeniser(tokens, tokens_per_word):
    prompts = MadeUpPrompts(tokens)

    for _ in range(4):
        counted = round(len(prompts.next_request()["prompt"].split()) * tokens_per_word)
        prompts.learn(counted)

    assert counted == pytest.approx(tokens, rel=0.05)
