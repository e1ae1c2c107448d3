"""Every query of every dashboard, on a real Prometheus fed by real exporters and real runs."""

import json
import math
import re
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from grafana.source.panels import ABSENT
from rigscope.cli.main import parse_arguments
from rigscope.workloads.registry import WORKLOADS
from scripts.get_servers import DEBIAN_ROOT
from tests.rig import fakesys
from tests.rig.commands import in_process
from tests.rig.dashboards import DASHBOARDS, expand, panels_of, variables_of
from tests.rig.exporter import a_record
from tests.rig.fleet import Node, fleet, give_out_gpus
from tests.rig.processes import REPOSITORY, eventually, free_port, http, real_program, running
from tests.rig.servers import real_prometheus
from tests.rig.workloads import run_everything

pytestmark = pytest.mark.xdist_group("dashboards")

# These are empty while all is well, or for the first minute. Other tests fill them.
TESTED_BELOW = {
    *("XID errors", "Findings", "Firing alerts", "Nodes that differ"),
    *("Idle jobs now", "Free GPUs"),
}
# No run in the rig can have these: it trains on the CPU, and one value has no interval.
UNMEASURED = (
    *("peak_vram_bytes", "bench_gpu_utilization_ratio", "projected_energy_joules"),
    *("rigscope_run_finding", 'stat="ci_high"'),
)
FIRST_SCREEN_ROWS = 20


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
        give_out_gpus(nodes[0])
        run_everything(nodes, folder)
        eventually(lambda: prometheus.query("rigscope_deployment_info"))
        yield nodes, prometheus


def panel_of(dashboard, title):
    (panel,) = (p for p in panels_of(DASHBOARDS[dashboard]) if p["title"] == title)
    return panel


def column(prometheus, dashboard, title, *labels, place=0, **chosen):
    """The values of one of a panel's queries, by those labels. An unknown value is None."""
    values = variables_of(DASHBOARDS[dashboard], prometheus, **chosen)
    found = prometheus.query(expand(panel_of(dashboard, title)["targets"][place]["expr"], values))
    numbers = {tuple(s["metric"].get(k) for k in labels): float(s["value"][1]) for s in found}
    return {key: None if math.isnan(n) else n for key, n in numbers.items()}


def rows(*arguments, **chosen):
    return set(column(*arguments, **chosen))


def words(prometheus, dashboard, title, *labels, **chosen):
    """As `column`, with the text that the panel shows for each value."""
    config = panel_of(dashboard, title)["fieldConfig"]
    own = (
        p["value"] for o in config["overrides"] for p in o["properties"] if p["id"] == "mappings"
    )
    mappings = config["defaults"].get("mappings") or next(own)
    texts = {float(k): v["text"] for k, v in mappings[0]["options"].items()}
    return {k: texts[n] for k, n in column(prometheus, dashboard, title, *labels, **chosen).items()}


def grid(prometheus, **chosen):
    """Each node's row: its health, and then its GPUs."""
    cells = words(prometheus, "fleet", "Nodes and their GPUs", "hostname", "gpu", **chosen)
    return {
        node: " ".join(cells[node, str(gpu)] for gpu in range(-1, 8) if (node, str(gpu)) in cells)
        for node, _ in cells
    }


def numbers_of(prometheus, target, values):
    query = expand(target["expr"], values)
    result = prometheus.query(query) if target.get("instant") else prometheus.recent(query, step=5)
    return [float(s.get("value", s.get("values", [0])[-1])[1]) for s in result]


def problems(prometheus):
    """The nodes' filesystems are this machine's own, which may really be full."""
    found = rows(prometheus, "fleet", "What is wrong", "hostname", "component", "check")
    return {row for row in found if not row[2].startswith(("filesystem_", "none"))}


@pytest.mark.parametrize("name", sorted(DASHBOARDS.keys() - {"servers"}))  # see test_servers.py
def test_every_query_gives_figures(rig, name):
    nodes, prometheus = rig
    choices = [{"price": "2"}]
    if name in {"home", "node", "fabric"}:
        choices = [{"hostname": node.name} for node in nodes]
    elif name == "run":
        runs = prometheus.query('rigscope_run_info{kind="serving"}')
        choices = [{"run_id": run["metric"]["run_id"]} for run in runs]
    choices = [variables_of(DASHBOARDS[name], prometheus, **chosen) for chosen in choices]

    def has_figures(target):
        numbers = (n for values in choices for n in numbers_of(prometheus, target, values))
        return any(n >= 0 for n in numbers) or any(m in target["expr"] for m in UNMEASURED)

    def empty_queries():
        return [
            (panel["title"], target["refId"])
            for panel in panels_of(DASHBOARDS[name])
            for target in panel["targets"]
            if not has_figures(target) and panel["title"] not in TESTED_BELOW
        ]

    with suppress(AssertionError):  # on a busy machine, a scrape may just have timed out
        eventually(lambda: not empty_queries(), 20)
        return
    assert empty_queries() == []


def test_a_laptop_with_one_baseline_has_no_blank_panel_on_any_first_screen(tmp_path):
    with (
        Node(tmp_path, "laptop", {}, 0) as laptop,
        real_prometheus(tmp_path, laptop.address, quick=True) as prometheus,
    ):
        speeds = {"memory_bandwidth_bytes_per_second": {"value": 50e9, "ci_high": 55e9}}
        own = {"hostname": "laptop", "subject": "cpu", "case": "matrix=2048", "metrics": speeds}
        laptop.put(a_record(kind="baseline", **own))
        eventually(lambda: prometheus.query("rigscope_run_info"))
        eventually(lambda: prometheus.recent("rate(rigscope_host_cpu_seconds_total[1m] offset 5s)"))

        for name, dashboard in DASHBOARDS.items():
            values = variables_of(dashboard, prometheus)
            for panel in panels_of(dashboard):
                found = [numbers_of(prometheus, target, values) for target in panel["targets"]]
                if not all(found):
                    assert panel["type"] == "timeseries", (name, panel["title"])
                    is_open = panel in dashboard["panels"]
                    assert not is_open or panel["gridPos"]["y"] >= FIRST_SCREEN_ROWS, panel["title"]

        (((name,), speed),) = column(prometheus, "home", "Memory bandwidth", "name").items()
        assert (name.split(), speed) == (["CPU", "±10%"], 50e9)
        assert words(prometheus, "home", "Matrix throughput") == {(): "No baseline yet"}
        assert ("docker compose run --rm runner ollama",) in rows(
            prometheus, "home", "Try next", "command"
        )
        assert words(prometheus, "fleet", "GPUs") == {(): "No GPU, or the rules are not loaded"}
        assert column(prometheus, "usage", "GPU hours") == {(): ABSENT}


def test_every_command_is_one_that_a_compose_user_can_type():
    text = json.dumps(DASHBOARDS)
    commands = set(re.findall(r"docker compose run --rm runner ([^`\"\\]+)", text))

    assert len(commands) > 5
    for command in commands:
        parse_arguments(command.replace("URL", "http://server:8000").split())
    assert not re.search(f"rigscope ({'|'.join([*WORKLOADS, 'check', 'runs', 'report'])})", text)


@pytest.mark.parametrize("name", ["node", "run", "servers"])
def test_each_gpu_has_a_colour_of_its_own_on_every_graph(name):
    def colour(panel, line):
        (found,) = (
            style["value"]["fixedColor"]
            for override in panel["fieldConfig"]["overrides"]
            for style in override["properties"]
            if style["id"] == "color" and re.search(override["matcher"]["options"][1:-1], line)
        )
        return found

    graphs = [
        panel
        for panel in panels_of(DASHBOARDS[name])
        if panel["type"] == "timeseries"
        and re.search("{{(gpu|device_name)}}", panel["targets"][0]["legendFormat"])
    ]
    (colours,) = {tuple(colour(panel, f"GPU {n}") for n in range(8)) for panel in graphs}

    assert len(set(colours)) == 8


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


def test_free_gpus_are_told_apart_from_busy_and_idle_ones(rig):
    (first, *_), prometheus = rig
    shared = "busy busy idle idle busy busy free busy"

    eventually(lambda: grid(prometheus)[first.name].endswith(shared), 180)

    assert grid(prometheus).keys() == {"t-gpu-1", "t-gpu-2", "t-laptop"}
    assert grid(prometheus, user="bob").keys() == {"t-gpu-1"}
    assert grid(prometheus, hostname="t-laptop").keys() == {"t-laptop"}
    assert len(grid(prometheus, model="NVIDIA H100 80GB HBM3")) == 2
    counts = {name: n for (name,), n in column(prometheus, "fleet", "GPUs", "name").items()}
    assert counts == {"free": 1, "busy": 13, "idle": 2, "unknown": 0, "warning": 0, "critical": 0}
    assert column(prometheus, "fleet", "Free GPUs", "hostname") == {("t-gpu-1",): 1}
    for dashboard in ("fleet", "usage"):
        idle = column(prometheus, dashboard, "Idle jobs now", "owner", "hostname")
        assert idle == {("bob  speech  job 4712", "t-gpu-1"): 2}


def test_the_gpu_table_has_owners_and_mig_instances(rig):
    (first, *_), prometheus = rig

    def table():
        return words(prometheus, "node", "GPUs", "name", "model", "owner", hostname=first.name)

    found, model = table(), "NVIDIA H100 80GB HBM3"
    first.allocate("shared", [0], user="zoe")

    assert len(found) == 8 + 3
    assert found["GPU 0", model, "alice  vision  job 4711"] == "busy"
    assert found["GPU 7 MIG 2", "3g.40gb", "notebooks  lab-3"] == "busy"
    assert found["GPU 7 MIG 3", "2g.20gb", "-"] == "free"
    eventually(lambda: any(n == "GPU 0" and o.endswith("and 1 more") for n, _, o in table()))


def test_usage_agrees_with_the_command(rig):
    _, prometheus = rig
    flags = (f"--prometheus={prometheus.url}", "--since=15min", "--by=account", "--json")

    def account(place):
        return column(prometheus, "usage", "By account", "account", place=place, price="2.5")

    def said():
        found = json.loads(in_process("usage", *flags, "--price-per-gpu-hour=2.5").stdout)["rows"]
        return {(row["account"] or "(none)",): row for row in found}

    before, shown, after = said(), [account(place) for place in range(1, 5)], said()

    for name, values in zip(
        ("gpu_hours", "idle_gpu_hours", "energy_kwh", "cost"), shown, strict=True
    ):
        assert values.keys() == after.keys()
        for key, value in values.items():  # the counters grow meanwhile
            assert before[key][name] - 1e-4 <= value <= after[key][name] + 1e-4
    assert shown[1]["speech",] > 0
    assert words(prometheus, "usage", "Cost") == {(): "No price"}


def test_a_run_shows_what_its_finding_measured_and_each_result_in_a_readable_unit(rig):
    (first, *_), prometheus = rig
    values = {"ttft_seconds": 0.503, "load_seconds": 12, "own_ratio": 0.4, "requests_ok": 0}
    finding = {"code": "cpu_contention", "severity": "warning", "message": "Others took 40%."}
    metrics = {name: {"value": value} for name, value in values.items()}
    first.put(a_record("told", hostname=first.name, metrics=metrics, findings=[finding]))
    eventually(lambda: prometheus.query('rigscope_run_info{run_id="told"}'))

    assert rows(prometheus, "run", "Findings", "message", run_id="told") == {("Others took 40%.",)}
    assert column(prometheus, "run", "Results", "metric", "unit", run_id="told") == pytest.approx(
        {
            ("ttft_seconds", "ms"): 503,
            ("load_seconds", "s"): 12,
            ("own_ratio", "%"): 40,
            ("requests_ok", " "): 0,
        }
    )


@pytest.mark.stress  # it waits for more than a minute
def test_an_xid_that_is_only_in_the_kernel_log_is_listed_with_its_gpu_and_time(tmp_path, fake_gpus):
    (log := tmp_path / "kmsg").touch()
    with (
        Node(tmp_path, "n", fake_gpus | {"RIGSCOPE_PATH_KMSG": str(log)}, 2) as node,
        real_prometheus(tmp_path, node.address, quick=True) as prometheus,
    ):
        eventually(
            lambda: prometheus.query('rigscope_probe_up{probe="kernel"} offset 35s == 1'), 120
        )
        logged_at = time.time()
        log.write_text("3,1,1,-;NVRM: Xid (PCI:0000:1c:00): 79, GPU has fallen off the bus.\n")

        def seen_at():
            return column(prometheus, "node", "XID errors", "gpu", "xid").get(("1", "79"))

        assert logged_at <= eventually(seen_at, 120) / 1000 <= time.time()


def test_a_run_is_shaded_and_is_found_from_its_own_time(rig):
    (first, *_), prometheus = rig
    (run,) = first.run("watch", "--", "sleep", "2")
    eventually(lambda: prometheus.query(f'rigscope_run_info{{run_id="{run["run_id"]}"}}'))
    (region,) = DASHBOARDS["node"]["annotations"]["list"]
    (start,) = prometheus.query(f'rigscope_run_start_timestamp_seconds{{run_id="{run["run_id"]}"}}')
    figures = panel_of("run", "Results")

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

    listed = rows(prometheus, "fleet", "What is wrong", "instance", "component", "check")
    assert column(prometheus, "fleet", "Problems") == {(): len(listed)}
    states = "critical warning critical critical warning warning critical busy busy"
    eventually(lambda: grid(prometheus)["t-gpu-2"] == states)  # after the next round of rules
    assert grid(prometheus)["t-laptop"] == "down"
    assert words(prometheus, "home", "Health", hostname="t-gpu-2") == {(): "Critical"}
    lanes = words(prometheus, "node", "Throttling and health", "device_name", hostname="t-gpu-2")
    assert [lanes[f"GPU {n}",] for n in (3, 4, 5)] == ["temperature", "not throttled", "down"]
    xids = column(prometheus, "node", "XID errors", "gpu", "xid", hostname="t-gpu-2")
    assert xids == {("1", "79"): pytest.approx(1000 * time.time(), abs=300_000)}
    (alert,) = eventually(lambda: [a for a in webhook[1] if a["labels"].get("xid") == "79"])[:1]
    assert (alert["labels"]["alertname"], alert["labels"]["instance"]) == (
        "RigscopeGpuXidFatal",
        second.address,
    )
    assert "GPU 1" in alert["annotations"]["summary"]
    assert "Drain the node" in alert["annotations"]["description"]
