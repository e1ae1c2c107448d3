"""Base URLs, redirects, refused fields, and the engines that rigscope recognises."""

from types import SimpleNamespace

import pytest

from rigscope.servers.exporters import exporter_url
from rigscope.servers.http import call_exporter
from rigscope.servers.ollama.address import server_url
from rigscope.servers.ollama.client import Client
from rigscope_exporter.common.errors import UsageError
from tests.rig.routed_server import CHAT, RoutedServer, listing
from tests.rig.serving import codes, figures, measure, planned


@pytest.fixture
def server():
    with RoutedServer() as routed:
        yield routed


@pytest.mark.parametrize(
    ("typed", "base"),
    [
        ("/v3", "/v3"),
        ("/v1beta/openai/", "/v1beta/openai"),
        ("/v1/models", "/v1"),
        ("/openai/v1/", "/openai/v1"),
        ("/api/paas/v4/models/", "/api/paas/v4"),
        ("/v1/openai/chat/completions", "/v1/openai"),
        ("/team", "/team/v1"),
        ("/openai/deployments/m", "/openai/deployments/m"),
    ],
)
def test_a_base_url_is_taken_as_the_provider_prints_it(server, typed, base):
    chat = f"{base}/chat/completions"
    server.routes = {f"{base}/models": listing("m"), chat: server.routes[CHAT]}

    measure(SimpleNamespace(url=server.url + typed), "--requests 1")

    assert len(server.bodies(chat)) == 1


def test_a_redirect_is_named_without_its_query_and_is_not_followed(server):
    with RoutedServer() as other:
        server.routes = dict.fromkeys(server.routes, (308, f"{other.url}/v2/x?key=hunter2"))

        with pytest.raises(UsageError) as refusal:
            planned("--url", server.url)
        record = measure(server, "--model m --warmup 1", status="failed")

    for message in (str(refusal.value), record["error"]):
        assert f"{other.url}/v2/x" in message
        assert "hunter2" not in message
    assert not other.seen


@pytest.mark.parametrize("refused", [["max_tokens"], ["ignore_eos"], ["max_tokens", "ignore_eos"]])
def test_a_field_that_the_warm_up_is_refused_for_is_replaced_and_recorded(server, refused):
    reply = server.routes[CHAT]
    server.routes[CHAT] = lambda seen: (400, {}) if seen.body.keys() & refused else reply

    record = measure(server, "--warmup 1 --requests 2 --output-tokens 7")

    last = server.bodies()[-1]
    assert last["max_completion_tokens" if "max_tokens" in refused else "max_tokens"] == 7
    assert ("ignore_eos" in last) == ("ignore_eos" not in refused)
    assert (record["params"]["refused_fields"], figures(record)["requests_ok"]) == (refused, 2)
    assert "fields_refused" in codes(record)


def test_another_refusal_changes_no_field(server):
    server.routes[CHAT] = (400, {"error": {"message": "no such model"}})

    record = measure(server, "--warmup 1", status="failed")

    assert "no such model" in record["error"]
    assert "refused_fields" not in record["params"]


def queue_time(server, histogram):
    """Metrics in which each request has waited a quarter of a second."""

    def metrics(_):
        done = sum(seen.path == CHAT for seen in server.seen)
        return f"{histogram}_sum {9 + done / 4}\n{histogram}_count {5 + done}\n".encode()

    return metrics


def test_tensorrt_llm_is_not_taken_for_vllm(server):
    server.routes |= {
        "/v1/models": listing("m", owned_by="tensorrt_llm"),
        "/version": {"version": "1.3.0"},
        "/metrics": [{"iter": 1}],
        "/prometheus/metrics": queue_time(server, "trtllm_request_queue_time_seconds"),
    }

    record = measure(server, "--requests 2")

    assert record["params"]["server"]["engine"] == "tensorrt-llm"
    assert figures(record)["server_queue_seconds"] == 0.25


def test_tgi_is_recognised_with_its_metrics(server):
    info = {"model_id": "m", "max_total_tokens": 4096, "max_best_of": 2, "version": "3.3.7"}
    server.routes |= {"/info": info, "/metrics": queue_time(server, "tgi_request_queue_duration")}

    record = measure(server, "--requests 2")

    facts = {"engine": "tgi", "engine_version": "3.3.7", "context_length": 4096}
    assert facts.items() <= record["params"]["server"].items()
    assert figures(record)["server_queue_seconds"] == 0.25


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "0.0.0.0"])
def test_no_key_for_this_machine_goes_through_a_proxy(server, monkeypatch, host):
    address = f"{host}:{server.server_port}"
    server.routes["/api/ps"] = {"models": []}
    with RoutedServer() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)

        measure(SimpleNamespace(url=address), "--requests 1", env={"RIGSCOPE_API_KEY": "a-key"})
        with Client(server_url(f"me:secret@{address}"), 10) as ollama:
            ollama.loaded()
        call_exporter("GET", exporter_url(address), "runs", "a-token")

    assert not proxy.seen
    keys = {seen.headers["Authorization"] for seen in server.seen}
    assert keys == {"Bearer a-key", "Basic bWU6c2VjcmV0", "Bearer a-token"}
