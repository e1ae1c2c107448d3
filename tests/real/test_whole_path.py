"""Real Ollama, to runner, to real exporter, to real Prometheus, to its dashboard."""

import json
import os
import re
import signal
import statistics
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from scripts.get_servers import MODEL_DIR
from tests.rig import fakesys
from tests.rig.dashboards import DASHBOARDS, expand, panels_of, variables_of
from tests.rig.exporter import Exporter
from tests.rig.processes import (
    REPOSITORY,
    eventually,
    free_port,
    http,
    is_gone,
    real_program,
    records_of,
    rigscope,
    running,
)
from tests.rig.servers import MODEL, Prometheus, real_prometheus

pytestmark = pytest.mark.xdist_group("ollama")


@contextmanager
def wiretap(target):
    """Passes requests on to Ollama, and keeps the last line of each reply that has timings."""
    heard = []

    class Tap(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with http(self.command, target + self.path, data=body, stream=True) as reply:
                self.send_response(reply.status_code)
                self.end_headers()
                for line in filter(None, reply.iter_lines(None, delimiter=b"\n")):
                    if b'"eval_duration"' in line:
                        heard.append(json.loads(line))
                    self.wfile.write(line + b"\n")

        do_GET = do_POST  # noqa: N815 - the name that http.server looks for

    with ThreadingHTTPServer(("127.0.0.1", 0), Tap) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", heard
        server.shutdown()


@pytest.fixture(scope="module")
def node(tmp_path_factory, fake_gpus):
    folder = tmp_path_factory.mktemp("node")
    sysfs = fakesys.make(folder / "sys")
    with Exporter(folder, f"--path.sysfs={sysfs}", "--hostname=rig", env=fake_gpus) as exporter:
        yield exporter


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory, node):
    with real_prometheus(tmp_path_factory.mktemp("prometheus"), node.address) as server:
        yield server


@pytest.fixture(scope="module")
def benchmark(ollama, node, prometheus):
    common = ("--hostname=rig", f"--push={node.url}")
    records_of("baseline", "--seconds=0.5", "--repeats=2", *common)
    with wiretap(ollama.url) as (url, heard):
        load = ("--prompt-tokens=128", "--output-tokens=32", "--repeats=3")
        (record,) = records_of("ollama", MODEL, "--url", url, *load, *common)
    assert ollama.loaded() == []
    eventually(lambda: prometheus.query(f'rigscope_run_info{{run_id="{record["run_id"]}"}}'))
    eventually(lambda: prometheus.query("count_over_time(rigscope_gpu_up[1m]) > 2"))
    return record, heard


def test_speeds_agree_with_ollamas_own_counts(benchmark, prometheus):
    record, heard = benchmark
    repeats = record["metrics"]["output_tokens_per_second"]["n"]
    whole = [reply for reply in heard[1:] if reply["eval_count"] == 32]
    rates = [(reply["eval_count"] - 1) / reply["eval_duration"] * 1e9 for reply in whole]

    (series,) = prometheus.query('rigscope_bench_output_tokens_per_second{stat="value"}')

    assert repeats == 3
    if len(rates) == 3:
        assert float(series["value"][1]) == pytest.approx(statistics.mean(rates))
    else:  # a busy machine spoilt a whole reply, and only the runner knows which
        assert min(rates) <= float(series["value"][1]) <= max(rates)
    assert all(reply["prompt_eval_count"] == pytest.approx(128, abs=6) for reply in whole)
    reading_seconds = min(reply["prompt_eval_duration"] for reply in whole) / 1e9
    ttft, response = (record["metrics"][f"{name}_seconds"] for name in ("ttft", "e2e_latency"))
    assert reading_seconds < ttft["min"] < response["min"]


def test_the_record_describes_the_model_and_the_server(benchmark, ollama):
    params = benchmark[0]["params"]
    (listed,) = (
        m for m in http("GET", f"{ollama.url}/api/tags").json()["models"] if m["name"] == MODEL
    )

    assert (params["parameter_count"], params["quantization"]) == (134_515_008, "Q8_0")
    assert params["digest"] == listed["digest"]
    assert params["ollama_version"] == http("GET", f"{ollama.url}/api/version").json()["version"]
    assert benchmark[0]["metrics"]["peak_ram_bytes"]["value"] > listed["size"]


def test_the_ollama_dashboard_shows_it(benchmark, prometheus):
    values = variables_of(DASHBOARDS["ollama"], prometheus)
    # It has no GPU, a single value has no interval, and a limit may come without advice.
    unmeasured = ("peak_vram_bytes", "energy_joules", "run_finding", "ci_high", "limit_gain")

    for panel in panels_of(DASHBOARDS["ollama"]):
        for query in (expand(target["expr"], values) for target in panel["targets"]):
            numbers = [float(series["value"][1]) for series in prometheus.query(query)]
            assert any(n >= 0 for n in numbers) or any(m in query for m in unmeasured), query


def test_the_real_ollama_is_announced_as_its_runs_describe_it(benchmark, ollama, node, prometheus):
    flags = (f"--from-server={ollama.url}", f"--model={MODEL}", f"--push={node.url}")

    rigscope("announce", "smol", "--once", *flags)

    (series,) = eventually(lambda: prometheus.query('rigscope_deployment_info{deployment="smol"}'))
    config = json.loads((MODEL_DIR / "config.json").read_text())
    labels, described = series["metric"], benchmark[0]["params"]["server"]
    assert (labels["model"], labels["engine"]) == (MODEL, "ollama")
    assert (labels["architecture"], int(labels["layers"])) == ("llama", config["num_hidden_layers"])
    for name in ("architecture", "layers", "quantization", "engine", "engine_version"):
        assert labels[name] == str(described[name])


def test_make_run_shows_a_real_result_and_ends_cleanly(tmp_path):
    real_program("prometheus")
    exporter, listen = (f"127.0.0.1:{free_port()}" for _ in range(2))
    env = {"RIGSCOPE_WEB_LISTEN_ADDRESS": exporter, "PROMETHEUS_ADDRESS": listen}
    command, log = [sys.executable, "-m", "scripts.run_local"], tmp_path / "log"

    with running(command, log, env, cwd=REPOSITORY) as process:
        eventually(lambda: "until Ctrl-C" in log.read_text() or process.poll() is not None, 120)
        assert re.search(r"cpu +[\d.]+ [MGT]B/s +[\d.]+ [GT]?FLOP/s", log.read_text())
        before, _, summary = log.read_text().partition("\nSummary")
        assert before.index("$ rigscope check") < before.index("$ rigscope baseline")
        assert f"http://{exporter}/" in summary
        assert re.search(r"How fast\? +cpu: Memory bandwidth [\d.]+ [MGT]B/s", summary)
        assert "Memory bandwidth" in Path(re.search(r"file://(\S+)", summary)[1]).read_text()
        eventually(lambda: Prometheus(f"http://{listen}").query("rigscope_case_last_ok"))
        family = psutil.Process(process.pid).children(recursive=True)
        os.kill(process.pid, signal.SIGTERM)
        assert process.wait(60) == 0

    eventually(lambda: all(map(is_gone, family)))
