"""Every query of every dashboard, on a real Prometheus fed by real exporters and real runs."""

import json
import math
import re
import threading
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from scripts.get_servers import DEBIAN_ROOT
from tests.rig import fakesys
from tests.rig.dashboards import DASHBOARDS, expand, panels_of, variables_of
from tests.rig.exporter import a_record
from tests.rig.fleet import fleet
from tests.rig.processes import REPOSITORY, eventually, free_port, http, real_program, running
from tests.rig.workloads import run_everything

pytestmark = pytest.mark.xdist_group("dashboards")

# A figure that no run in the rig can have: its Ollama is a stand-in, and it trains on the CPU.
UNMEASURED = ("peak_vram_bytes", "rigscope_run_finding")


@pytest.fixture(scope="module")
def webhook(tmp_path_factory):
    """The real Alertmanager with the shipped configuration, and what it has sent."""
    folder, heard = tmp_path_factory.mktemp("alertmanager"), []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"])
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        config = (REPOSITORY / "prometheus/alertmanager.yml").read_text()
        assert "127.0.0.1:5001" in config
        config = config.replace("127.0.0.1:5001", f"127.0.0.1:{hook.server_port}")
        (folder / "config.yml").write_text(config.replace("group_wait: 30s", "group_wait: 1s"))
        address = f"127.0.0.1:{free_port()}"
        flags = [
            f"--config.file={folder}/config.yml",
            f"--storage.path={folder}",
            "--cluster.listen-address=",
        ]
        with running(
            [real_program("alertmanager"), *flags, f"--web.listen-address={address}"],
            folder / "log",
            cwd=DEBIAN_ROOT if DEBIAN_ROOT.exists() else None,
        ):
            eventually(lambda: http("GET", f"http://{address}/-/ready").ok)
            yield address, heard
        hook.shutdown()


@pytest.fixture(scope="module")
def rig(tmp_path_factory, webhook):
    folder = tmp_path_factory.mktemp("fleet")
    with fleet(folder, "t", alertmanager=webhook[0], quick=True) as (nodes, prometheus):
        run_everything(nodes, folder)
        eventually(lambda: prometheus.query("rigscope_deployment_info"))
        yield nodes, prometheus


def rows(prometheus, dashboard, title, *labels, **chosen):
    values = variables_of(DASHBOARDS[dashboard], prometheus, **chosen)
    (panel,) = (p for p in panels_of(DASHBOARDS[dashboard]) if p["title"] == title)
    found = prometheus.query(expand(panel["targets"][0]["expr"], values))
    return {tuple(series["metric"].get(label) for label in labels) for series in found}


def problems(prometheus):
    """The nodes' filesystems are this machine's own, which may really be full."""
    found = rows(prometheus, "fleet", "What is wrong", "hostname", "component", "check")
    return {row for row in found if not row[2].startswith(("filesystem_", "none"))}


def has_figures(prometheus, query, target):
    result = prometheus.query(query) if target.get("instant") else prometheus.recent(query)
    numbers = [float(s.get("value", s.get("values", [0])[-1])[1]) for s in result]
    return any(map(math.isfinite, numbers)) or (result and any(m in query for m in UNMEASURED))


@pytest.mark.parametrize("name", sorted(DASHBOARDS.keys() - {"servers"}))  # see test_servers.py
def test_every_query_gives_figures(rig, name):
    (first, *_), prometheus = rig
    run_id = max(
        s["metric"]["run_id"] for s in prometheus.query('rigscope_run_info{kind="serving"}')
    )
    chosen = {"hostname": first.name, "run_id": run_id} if name != "training" else {}
    values = variables_of(DASHBOARDS[name], prometheus, **chosen)

    def empty_panels():
        return [
            (panel["title"], query)
            for panel in panels_of(DASHBOARDS[name])
            for target in panel["targets"]
            if not has_figures(prometheus, query := expand(target["expr"], values), target)
        ]

    with suppress(AssertionError):  # on a busy machine, a scrape may just have timed out
        eventually(lambda: not empty_panels(), 30)
        return
    assert empty_panels() == []


@pytest.mark.parametrize("name", DASHBOARDS)
def test_it_can_be_read_and_imported_anywhere(name):
    text = json.dumps(DASHBOARDS[name])

    for panel in panels_of(DASHBOARDS[name]):
        defaults = panel["fieldConfig"]["defaults"]
        assert panel["description"].endswith(".")
        assert defaults["unit"]
        assert defaults["noValue"]
        assert panel["datasource"]["uid"] == "${datasource}"
    assert "inControlsMenu" not in text
    assert not re.search(r"\bjob[=!]", text)
    assert {f"rigscope-{board}" for board in DASHBOARDS} >= set(re.findall(r"/d/([\w-]+)", text))


def test_a_healthy_fleet_with_a_laptop_has_no_problem_and_no_alert(rig):
    _, prometheus = rig

    assert problems(prometheus) == set()
    assert prometheus.query('ALERTS{check!~"filesystem_.*"}') == []
    assert ("nvidia", "no_device") in rows(
        prometheus, "node", "Probes", "probe", "reason", hostname="t-laptop"
    )


def test_a_run_is_shaded_and_is_found_from_its_own_time(rig):
    (first, *_), prometheus = rig
    (run,) = first.run("watch", "--", "sleep", "2")
    eventually(lambda: prometheus.query(f'rigscope_run_info{{run_id="{run["run_id"]}"}}'))
    (region,) = DASHBOARDS["node"]["annotations"]["list"]
    (start,) = prometheus.query(f'rigscope_run_start_timestamp_seconds{{run_id="{run["run_id"]}"}}')
    (figures,) = (p for p in panels_of(DASHBOARDS["run"]) if p["title"] == "Results")

    shaded = prometheus.recent(expand(region["expr"], {"hostname": first.name}))
    early = prometheus.query(expand(figures["targets"][0]["expr"], run), time=start["value"][1])

    (own,) = (series for series in shaded if series["metric"]["run_id"] == run["run_id"])
    assert len(own["values"]) == pytest.approx(run["metrics"]["duration_seconds"]["value"], abs=2)
    assert {series["metric"]["metric"] for series in early} == run["metrics"].keys()


def test_an_estimate_is_marked_and_a_slow_node_is_the_odd_one_out(rig):
    (first, second, laptop), prometheus = rig
    memory = {"metrics": {"peak_vram_bytes": {"value": 5}}, "sources": {"peak_vram_bytes": "api"}}
    first.put(a_record("a", subject="guessed", **memory))
    for node, value in ((first, 100), (second, 99), (laptop, 50)):
        speed = {"metrics": {"matmul_flops_per_second": {"value": value}}, "hostname": node.name}
        node.put(a_record("b", kind="baseline", subject="odd", **speed))

    eventually(
        lambda: (
            ("guessed", "(estimate)")
            in rows(prometheus, "ollama", "Model memory", "subject", "note")
        )
    )
    eventually(
        lambda: (
            ("t-laptop", "odd below 90% of the median")
            in rows(prometheus, "fleet", "Nodes that differ", "hostname", "has")
        )
    )


def test_an_alert_about_a_result_names_its_host_and_not_the_exporters(rig):
    (first, *_), prometheus = rig
    now = datetime.now(UTC).isoformat()

    first.put(a_record("c", hostname="far", status="failed", started_at=now, ended_at=now))

    eventually(
        lambda: (
            ("far", "BenchmarkFailed")
            in rows(prometheus, "fleet", "Firing alerts", "hostname", "alert")
        )
    )


def test_faults_reach_the_first_screen_and_a_webhook(rig, webhook):
    (_, second, laptop), prometheus = rig
    second.gpus(THERMAL=3, LOST=5, XID="1:79", PCIE_X8=4, NVLINK_DOWN="0:17", ECC_DBE="2:1")
    fakesys.write(second.sysfs, 2, "state", "1: DOWN")
    fakesys.write(second.sysfs, 6, "rate", "200 Gb/sec (2X NDR)")
    laptop.kill()
    faults = {
        "gpu0": "gpu_nvlink_degraded",
        "gpu1": "gpu_xid_fatal",
        "gpu2": "gpu_ecc_uncorrected",
        "gpu3": "gpu_thermal_throttle",
        "gpu4": "gpu_pcie_degraded",
        "gpu5": "gpu_down",
        "mlx5_2:1": "hca_down",
        "mlx5_6:1": "hca_slow",
    }
    expected = {("t-gpu-2", *fault) for fault in faults.items()}

    eventually(lambda: problems(prometheus) == expected | {("t-laptop", "node", "exporter_down")})

    (tile,) = (p for p in panels_of(DASHBOARDS["fleet"]) if p["title"] == "Problems")
    (count,) = prometheus.query(tile["targets"][0]["expr"])
    assert int(count["value"][1]) == len(
        rows(prometheus, "fleet", "What is wrong", "instance", "component", "check")
    )
    (alert,) = eventually(lambda: [a for a in webhook[1] if a["labels"].get("xid") == "79"])[:1]
    assert (alert["labels"]["alertname"], alert["labels"]["instance"]) == (
        "RigscopeGpuXidFatal",
        second.address,
    )
    assert "GPU 1" in alert["annotations"]["summary"]
    assert "Drain the node" in alert["annotations"]["description"]
