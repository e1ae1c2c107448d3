"""Embeddings and rerank against pacer's own times, and one set of credentials for every route."""

import statistics

import pytest

from tests.rig.pacer import pacer
from tests.rig.processes import certify
from tests.rig.routed_server import RoutedServer
from tests.rig.serving import codes, figures, measure, rows_of


@pytest.mark.parametrize("endpoint", ["embeddings", "rerank"])
def test_a_batch_is_timed_and_counted_as_pacer_did(tmp_path, endpoint):
    with pacer(tmp_path, "--ttft-ms", 40, "--itl-ms", 10, "--max-input-tokens", 50) as server:
        flags = f"--endpoint {endpoint} --batch-size 5 --concurrency 4 --requests 12"
        record = measure(server, f"{flags} --prompt-tokens 20")
        truth = server.truth()
        too_long = measure(server, f"{flags} --prompt-tokens 100 --requests 1")

    got, latencies = figures(record), [row["e2e_latency_seconds"] for row in rows_of(record)]
    assert got["e2e_latency_seconds"] == pytest.approx(statistics.mean(latencies))
    assert got["e2e_latency_seconds"] >= truth["e2e_ms"] / 1000 >= 0.08
    assert min(latencies) < truth["e2e_ms"] / 1000 + 0.03
    inputs = got["inputs_per_second"] * record["params"]["measured_seconds"]
    assert inputs == pytest.approx(truth["inputs"]) == 60
    assert "input_cut" in codes(too_long) - codes(record)


@pytest.mark.parametrize("trust", ["--insecure", ""])
def test_ollamas_own_routes_get_the_same_key_headers_and_trust(tmp_path, trust):
    authority = certify(tmp_path, "server")
    env = {"RIGSCOPE_API_KEY": "hunter2"} | ({} if trust else {"SSL_CERT_FILE": authority})
    with RoutedServer(authority) as server:
        server.routes |= {
            "/api/version": {"version": "0.24"},
            "/api/ps": {"models": []},
            "/api/tags": {"models": [{"name": "m"}]},
            "/api/show": {"capabilities": ["vision"]},
        }

        record = measure(server, f"--requests 1 --images 1 --header X-Team:a {trust}", env=env)

    assert record["params"]["server"]["engine"] == "ollama"
    assert {"/api/show", "/api/ps", "/metrics"} <= {seen.path for seen in server.seen}
    assert {(s.headers["Authorization"], s.headers["X-Team"]) for s in server.seen} == {
        ("Bearer hunter2", "a")
    }
