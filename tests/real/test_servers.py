"""The Servers dashboard, with a real Prometheus, a real llama-server and a stand-in vLLM."""

import re

import pytest

from tests.real.test_serving import llama_server
from tests.rig.dashboards import DASHBOARDS, expand, panels_of
from tests.rig.engines import stand_in_engine
from tests.rig.exporter import a_record
from tests.rig.fleet import Node, stand_in_driver
from tests.rig.processes import eventually, http
from tests.rig.servers import real_prometheus
from tests.rig.serving import rows_of, serve

pytestmark = pytest.mark.xdist_group("ollama")

PANELS = {panel["title"]: panel for panel in panels_of(DASHBOARDS["servers"])}
WINDOW_SECONDS = 120


def shown(prometheus, instance, title, legend=None):
    """A panel's values in the last minutes, as one list."""
    (target,) = (t for t in PANELS[title]["targets"] if legend in {None, t.get("legendFormat")})
    found = prometheus.recent(expand(target["expr"], {"instance": instance}))
    numbers = (float(value) for series in found for _, value in series["values"])
    return [number for number in numbers if number >= 0]  # an empty panel has a placeholder


def states(prometheus):
    table = PANELS["All servers"]
    words = dict(re.findall(r"'(\d)': \{[^}]*'text': '● ([^']+)'", str(table["fieldConfig"])))
    rows = prometheus.query(table["targets"][0]["expr"])
    return {
        row["metric"]["instance"]: words[row["value"][1]]
        for row in rows
        if row["value"][1] in words
    }


@pytest.fixture(scope="module")
def rig(tmp_path_factory, ollama, dead_url):
    folder = tmp_path_factory.mktemp("servers")
    with (
        llama_server(ollama, folder, "-c 512") as llama,
        stand_in_engine("vLLM") as vllm,
        Node(folder, "gpu7", stand_in_driver(folder), 2) as node,
    ):
        servers = [
            {"targets": [f"{llama.url}/v1"], "labels": {"model_name": "smol"}},
            {"targets": [vllm], "labels": {"gpus": "1"}},
            {"targets": [f"{dead_url}/prometheus/metrics", f"{dead_url}/?model=org/a:q4"]},
        ]
        for subject, most in (("llama", 20), ("smol", 2)):
            found = {"max_concurrency_meeting_slo": {"value": most}}
            own = {"kind": "serving", "hostname": "gpu7", "subject": subject, "metrics": found}
            node.put(a_record(subject, **own))
        with real_prometheus(folder, node.address, quick=True, servers=servers) as prometheus:
            yield prometheus, llama, vllm


def test_the_real_llama_server_under_load_shows(rig):
    prometheus, llama, _ = rig
    instance = llama.url.removeprefix("http://")
    eventually(lambda: states(prometheus).get(instance) == "idle")

    load = "--concurrency 3 --duration 4 --prompt-tokens 16 --output-tokens 8 --warmup 0"
    rows = []

    def shows_the_queue():  # a scrape may come just when a request has ended
        rows.extend(rows_of(serve(llama, load)))
        return 2 in shown(prometheus, instance, "Requests", "waiting")

    eventually(shows_the_queue, 90)

    sent = sum(row["output_tokens"] for row in rows)
    counted = f'llamacpp:tokens_predicted_total{{instance="{instance}"}} == {sent}'
    eventually(lambda: prometheus.query(counted))
    # Prometheus extrapolates a rate by up to one interval, which is much in so short a time.
    in_window = pytest.approx(sent / WINDOW_SECONDS, rel=0.3)
    eventually(lambda: shown(prometheus, instance, "Output")[-1:] == [in_window])
    assert max(shown(prometheus, instance, "Requests", "running")) == 1  # it has one slot
    assert max(shown(prometheus, instance, "Requests", "waiting")) == 2
    assert 0 < max(shown(prometheus, instance, "Load against capacity", "load")) <= 100 * 3 / 2
    assert 0 < shown(prometheus, instance, "Time per token")[-1] < 5
    assert shown(prometheus, instance, "First token, p99") == []  # it does not report that
    assert shown(prometheus, instance, "Energy per token") == []  # it uses no GPU


def test_every_query_has_data_for_a_server_that_reports_everything(rig):
    prometheus, _, vllm = rig

    def empty_panels():
        return [
            title
            for title, panel in PANELS.items()
            for target in panel["targets"]
            if not any(
                float(series["value"][1]) >= 0
                for series in prometheus.query(expand(target["expr"], {"instance": vllm}))
            )
        ]

    # Its search was for a concurrency, so the column of the rate is empty.
    eventually(lambda: empty_panels() == ["Measured capacity"])
    assert shown(prometheus, vllm, "Room left")[-1] == 1 - (12 + 3) / 20
    assert states(prometheus)[vllm] == "requests wait"


def test_a_target_may_be_a_url_and_is_not_taken_for_an_exporter(rig, dead_url):
    prometheus, llama, vllm = rig
    dead = dead_url.removeprefix("http://")

    eventually(lambda: len(states(prometheus)) == 4)

    targets = http("GET", f"{prometheus.url}/api/v1/targets").json()["data"]["activeTargets"]
    urls = {
        t["labels"]["instance"]: t["scrapeUrl"] for t in targets if t["scrapePool"] != "rigscope"
    }
    assert urls == {
        llama.url.removeprefix("http://"): f"{llama.url}/metrics",
        vllm: f"http://{vllm}/metrics",
        dead: f"{dead_url}/prometheus/metrics",
        f"{dead}/org/a:q4": f"{dead_url}/metrics?autoload=false&model=org%2Fa%3Aq4",
    }
    assert len(targets) == len(urls) + 1
    assert states(prometheus)[dead] == "no answer"
    assert states(prometheus)[f"{dead}/org/a:q4"] == "not loaded"
