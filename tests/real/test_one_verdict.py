"""For every health check: the command, the alerts, the dashboards and a run give one verdict.

A few nodes have all the faults between them. Each is shown to a real exporter, to `rigscope check`
and to `rigscope watch`. What the exporters published is then served to one real Prometheus.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

from rigscope_exporter.health.table import CHECKS
from tests.rig.commands import in_process
from tests.rig.dashboards import DASHBOARDS, panels_of
from tests.rig.exporter import QUICK
from tests.rig.exporter_thread import ExporterThread
from tests.rig.health_node import Node, together
from tests.rig.health_scenarios import HOST_FAULTS, SCENARIOS
from tests.rig.processes import eventually
from tests.rig.servers import real_prometheus

pytestmark = [pytest.mark.xdist_group("one verdict"), pytest.mark.timeout(900)]

BY_CODE = {check.code: check for check in CHECKS}
BY_NAME = {scenario.name: scenario for scenario in SCENARIOS}
# fmt: off
NODES = {
    "healthy": ("healthy server", "capped at the maximum power limit", "XIDs to ignore",
                "one old retransmission"),
    "driver-and-host": ("driver upgraded without a reboot", *(s.name for s in HOST_FAULTS),
                        "fewer GPUs than expected"),
    "amd": ("driver fails to start", "failed AMD reset", "AMD ring timeout",
            "uncorrectable AMD error", "bad AMD pages", "port never came up", "congested port"),
    "ports": ("job without a GPU", "port went down", "flapping port", "retransmissions",
              "adapter at gen 3 x4"),
    "memory": ("row remap pending", "uncorrected ECC error", "row remap failed", "SRAM threshold",
               "channel repair pending", "power brake", "hot GPU", "XID of a program",
               "fatal XID in the log", "SXM GPU without NVLink", "bond hides a missing port"),
    "links": ("lost GPU", "hardware slowdown", "busy GPU at gen 3", "PCIe replays", "NVLink errors",
              "fabric with limited capacity", "fabric failed", "full link", "stuck counter"),
    "small": ("idle GPU holds memory", "lowered power limit", "ports slower than expected"),
}
# fmt: on
PLAYED = {name: together(name, *map(BY_NAME.get, parts)) for name, parts in NODES.items()}


class Seen(NamedTuple):
    exposition: str
    by_command: dict
    record: dict


def expected(scenario, *severities):
    return {
        (code, BY_CODE[code].severity, component)
        for code, components in scenario.found.items()
        for component in components
        if BY_CODE[code].severity in severities
    }


def verdicts(problems):
    return {(problem["check"], problem["severity"], problem["component"]) for problem in problems}


def play(scenario, node, patch):
    faults = expected(scenario, "critical", "warning")
    status = int(bool(faults))

    def has_all(scrape):
        samples = scrape.find("health_problem") + scrape.find("health_notice")
        is_started = scrape.find("health_status") and not scrape.find(
            "probe_status", reason="starting"
        )
        return (
            is_started and {sample.labels["check"] for sample in samples} >= scenario.found.keys()
        )

    def watch():
        flags = ("--no-push", f"--data-dir={node.folder}", "--interval=0.05", "--fail-on=never")
        in_process("watch", *flags, "--assert=health_problem_count_max=0", "--", "sleep", "0.2")
        (record,) = node.folder.glob("runs/*/run.json")
        return json.loads(record.read_text())

    with node.playing(scenario):
        node.enter(patch)
        with ExporterThread(node.folder / "exporter", env=node.env, waits=QUICK) as exporter:
            exposition = exporter.until(has_all).text
        command = json.loads(in_process("check", "--json", "--no-exporter", status=status).stdout)
        return Seen(exposition, command, watch())


@pytest.fixture(scope="module")
def seen(tmp_path_factory, fake_gpus):
    found = {}
    for name, scenario in PLAYED.items():
        with pytest.MonkeyPatch.context() as patch:
            found[name] = play(scenario, Node(tmp_path_factory.mktemp("node"), fake_gpus), patch)
    return found


@pytest.fixture(scope="module")
def prometheus(seen, tmp_path_factory):
    expositions = [each.exposition.encode() for each in seen.values()]

    class Replay(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(expositions[int(self.path.strip("/"))])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Replay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        targets = [
            {"targets": [address], "labels": {"instance": name, "__metrics_path__": f"/{place}"}}
            for place, name in enumerate(seen)
        ]
        folder = tmp_path_factory.mktemp("prometheus")
        with real_prometheus(folder, groups=targets, quick=True) as real:
            eventually(lambda: len(real.query("rigscope_health_status")) == len(seen))
            yield real
        server.shutdown()


def test_every_check_is_played():
    assert {code for scenario in PLAYED.values() for code in scenario.found} == BY_CODE.keys()


@pytest.mark.parametrize("name", PLAYED)
def test_they_agree(name, seen, prometheus):
    scenario, (_, by_command, record) = PLAYED[name], seen[name]
    faults = expected(scenario, "critical", "warning")
    (table,) = (p for p in panels_of(DASHBOARDS["node"]) if p["title"] == "What is wrong")

    def alerts():
        found = prometheus.query(f'ALERTS{{instance="{name}"}}')  # pending or firing
        return [series["metric"] for series in found]

    eventually(lambda: {alert["check"] for alert in alerts()} >= scenario.found.keys())
    rows = prometheus.query(table["targets"][0]["expr"].replace("$instance", name))
    levels = {"2": "critical", "1": "warning"}
    on_dashboard = [r["metric"] | {"severity": levels.get(r["value"][1])} for r in rows]
    findings = [f for f in record["findings"] if "check" in f["evidence"]]

    assert verdicts(by_command["problems"]) == faults
    assert verdicts(alerts()) == expected(scenario, "critical", "warning", "info")
    assert {a["alertname"] for a in alerts()} == {BY_CODE[code].alert for code in scenario.found}
    assert verdicts(on_dashboard) == (faults or {("none", None, "-")})
    assert verdicts(finding["evidence"] for finding in findings) == faults
    for finding in findings:
        check = BY_CODE[finding["evidence"]["check"]]
        assert finding["code"] == (check.finding or check.code)
        assert finding["severity"] == check.severity.replace("critical", "error")
    assert any(f["code"] == "gate_missed" for f in record["findings"]) == bool(faults)
