"""Embeddings, rerank, images, tool calls and JSON: what is sent, and how replies are judged."""

import base64
import itertools
import json
import random
import struct
import zlib

import pytest

from rigscope.workloads.serving.endpoints.base import Expected
from rigscope.workloads.serving.endpoints.registry import ENDPOINTS
from rigscope_exporter.common.errors import UsageError
from tests.rig.datasets import written
from tests.rig.routed_server import CHAT, RoutedServer, listing, streamed
from tests.rig.serving import codes, figures, measure, planned

EMBED, RERANK = "/v1/embeddings", "/v1/rerank"
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
TOOLS = {"tools": [{"type": "function", "function": {"name": "add", "parameters": SCHEMA}}]}
JSON = {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}


def vectors(count, tokens=None):
    data = [{"index": index, "embedding": [0.5, -1]} for index in range(count)]
    return {"data": data, "usage": {"prompt_tokens": tokens}}


def ollama(capabilities, context=512):
    info = {"general.architecture": "bert", "bert.context_length": context}
    shown = {"capabilities": capabilities, "model_info": info}
    return {"/api/version": {"version": "0.24"}, "/api/ps": {"models": []}, "/api/show": shown}


@pytest.fixture
def server():
    with RoutedServer() as routed:
        routed.routes[EMBED] = lambda seen: vectors(len(seen.body["input"]))
        yield routed


def test_rows_are_embedded_in_batches_and_the_last_is_smaller(server, tmp_path):
    path = written(tmp_path, list("abcde"))

    record = measure(server, "--endpoint embeddings --batch-size 2 --dataset", path)

    assert server.bodies(EMBED) == [{"model": "m", "input": list(t)} for t in ("ab", "cd", "e")]
    got = figures(record)
    assert got["inputs_per_second"] == pytest.approx(5 / record["params"]["measured_seconds"])
    assert not {"ttft_seconds", "output_tokens_per_second"} & got.keys()


@pytest.mark.parametrize(
    "reply",
    [
        {"results": [{"index": 1, "relevance_score": 0.0}, {"index": 0, "relevance_score": -2}]},
        [{"index": 1, "score": 0.9}, {"index": 0, "score": 0.1}],
    ],
    ids=["vLLM and llama-server", "SGLang"],
)
def test_a_query_is_ranked_with_its_own_documents(server, tmp_path, reply):
    server.routes[RERANK], row = reply, {"query": "q", "documents": ["a", "b"]}

    record = measure(server, "--endpoint rerank --dataset", written(tmp_path, [row]))

    assert server.bodies(RERANK) == [{"model": "m", **row}]
    assert record["rows"][0]["inputs"] == 2


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (vectors(1), "has 1 embeddings, not 2"),
        ({"data": [{"index": 1, "embedding": [1]}] * 2}, "only 1 different"),
        ({"data": [{"index": i, "embedding": [None]} for i in (0, 1)]}, "has 0 embeddings"),
        ({"error": {"message": "no room"}}, "no room"),
    ],
)
def test_a_reply_without_every_vector_is_a_failure(server, reply, words):
    server.routes[EMBED] = reply

    record = measure(server, "--endpoint embeddings --batch-size 2 --requests 1", status="failed")

    assert words in record["error"]


def test_vectors_are_counted_wherever_the_reads_cut_them():
    rng = random.Random(1)
    for _ in range(100):
        count, vector = rng.randint(1, 5), rng.choice(["QUJD/+" * 90, [-0.25, 1e-9] * 60, [1]])
        data = [{"embedding": vector, "index": index} for index in range(count)]
        body = json.dumps({"data": data}, indent=rng.choice([None, 2])).encode()
        cuts = [0, *sorted(rng.choices(range(len(body)), k=20)), len(body)]
        reply = ENDPOINTS["embeddings"].new_reply(None, Expected(inputs=count, results=count))

        reply.read(body[start:end] for start, end in itertools.pairwise(cuts))

        assert reply.failure(None) is None


@pytest.mark.parametrize(
    ("words", "counted", "routes", "is_cut"),
    [
        (900, 512, {}, True),
        (400, 512, {}, False),
        (400, 512, ollama(["embedding"]), True),  # it has more tokens than words
        (400, 511, ollama(["embedding"]), False),
    ],
)
def test_input_that_the_server_cut_is_a_finding(server, tmp_path, words, counted, routes, is_cut):
    server.routes |= routes | {EMBED: vectors(1, counted)}

    record = measure(server, "--endpoint embeddings --dataset", written(tmp_path, ["a " * words]))

    assert ("input_cut" in codes(record)) == is_cut


def decoded_png(url):
    """The width, the height and the rows. zlib and the chunks' own checksums check the file."""
    data, chunks = base64.b64decode(url.removeprefix("data:image/png;base64,"), validate=True), {}
    position = 8
    while position < len(data):
        end = position + 8 + int.from_bytes(data[position : position + 4])
        assert zlib.crc32(data[position + 4 : end]) == int.from_bytes(data[end : end + 4])
        kind = data[position + 4 : position + 8]
        chunks[kind], position = chunks.get(kind, b"") + data[position + 8 : end], end + 4
    return (*struct.unpack(">II", chunks[b"IHDR"][:8]), zlib.decompress(chunks[b"IDAT"]))


@pytest.mark.parametrize(("width", "height"), [(16, 16), (65, 33), (50, 17)])
def test_generated_images_are_valid_and_all_different(server, width, height):
    measure(server, f"--images 2 --image-size {width}x{height} --requests 2")

    parts = [part for body in server.bodies() for part in body["messages"][0]["content"]]
    images = {decoded_png(part["image_url"]["url"]) for part in parts if "image_url" in part}
    assert [(w, h, len(rows)) for w, h, rows in images] == 4 * [
        (width, height, height * (1 + 3 * width))
    ]


@pytest.mark.parametrize("can_see", [False, True])
@pytest.mark.parametrize("engine", ["ollama", "llama-server", "router", "sglang"])
def test_a_model_that_cannot_see_is_refused(server, engine, can_see):
    kinds = {"input_modalities": ["text", "image"] if can_see else ["text"]}
    server.routes |= {
        "ollama": ollama(["completion", "vision"] if can_see else ["completion"]),
        "llama-server": {"/props": {"modalities": {"vision": can_see}}},
        "router": {"/v1/models": listing("m", architecture=kinds)},
        "sglang": {"/model_info": {"has_image_understanding": can_see}},
    }[engine]

    if can_see:
        assert "image=512x512,images=1" in planned("--url", server.url, "--images=1")[0].case()
    else:
        with pytest.raises(UsageError, match="m cannot see images"):
            planned("--url", server.url, "--images=1")


def call(arguments, name="add"):
    halves = ({"name": name, "arguments": arguments[:3]}, {"arguments": arguments[3:]})
    return [{"tool_calls": [{"index": 0, "function": half}]} for half in halves]


@pytest.mark.parametrize(
    ("asked", "reply", "result"),
    [
        (TOOLS, streamed(*call('{"a": 1}'), finish="tool_calls"), "valid"),
        (TOOLS, streamed(*call('{"a": 1'), finish="length"), "cut_short"),
        (TOOLS, streamed(*call('{"a": 1}'), finish="tool_calls", tokens=9), "cut_short"),
        (TOOLS, streamed(*call("{a: 1}")), "not_json"),
        (TOOLS, streamed(*call('{"a": "1"}')), "wrong_schema"),
        (TOOLS, streamed(*call('{"a": 1}', "sum")), "unknown_tool"),
        (TOOLS, streamed({"content": "<tool_call>{"}), "unparsed_call"),
        (TOOLS | {"tool_choice": "required"}, streamed({"content": "Hi"}), "missing_call"),
        (JSON, streamed({"reasoning": "Hm"}, {"content": '{"a"'}, {"content": ": 1}"}), "valid"),
        (JSON, streamed({"content": '{"a"'}, finish="length"), "cut_short"),
        (JSON, streamed({"content": "{}"}), "wrong_schema"),
    ],
    ids=range(11),
)
def test_only_a_usable_call_or_json_reply_is_goodput(server, asked, reply, result):
    server.routes[CHAT] = reply

    record = measure(
        server, "--requests 1 --output-tokens 9 --slo e2e=5min --extra-body", json.dumps(asked)
    )

    got, is_valid = figures(record), result == "valid"
    assert record["params"]["output_checks"] == {result: 1}
    assert got["valid_output_ratio"] == is_valid == (got["goodput_requests_per_second"] > 0)
    assert ("output_invalid" in codes(record)) != is_valid
    assert "ignore_eos" not in server.bodies()[0]


def test_a_model_may_answer_in_words_but_then_nothing_was_checked(server):
    record = measure(server, "--requests 1 --extra-body", json.dumps(TOOLS))

    assert "valid_output_ratio" not in record["metrics"]
    assert "tools_unused" in codes(record)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--batch-size 2", "needs --endpoint embeddings or rerank"),
        ("--image-size 64x64", "needs --images"),
        ("--images 1 --image-size 0x9", "such as 1280x720"),
        ("--images 1 --endpoint completions", "need --endpoint chat"),
        ("--endpoint embeddings --output-tokens 5", "generates no text"),
        ("--endpoint rerank", "Ollama has no rerank"),
    ],
)
def test_flags_that_do_not_fit_are_refused(server, flags, words):
    server.routes |= ollama(["completion"])

    with pytest.raises(UsageError, match=words):
        planned("--url", server.url, *flags.split())
