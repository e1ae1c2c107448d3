"""Replays a real scrape as a fleet into a real Prometheus, and times the rules and dashboards.

    python -m benchmarks.fleet_queries [--nodes 1000] [--dcgm]

It needs about 6 GiB of memory. One node in fifty has faults, and one in ten a model server, so that
the tables and the rules have work to do.
"""

import argparse
import gzip
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from benchmarks.rig import check
from tests.rig import fakesys
from tests.rig.dashboards import DASHBOARDS, expand, panels_of, variables_of
from tests.rig.engines import ENGINES
from tests.rig.fleet import Node, give_out_gpus, stand_in_driver
from tests.rig.processes import eventually, http
from tests.rig.servers import real_prometheus

_INTERVAL_SECONDS, _ROUNDS, _PASSES, _USERS = 30, 3, 3, 100
_MOST_QUERY_SECONDS, _MOST_RULE_SECONDS = 1, 5


def real_scrapes(folder: Path) -> tuple[bytes, bytes]:
    """The scrapes of a healthy node with four jobs, and of the same node with faults."""
    with Node(folder, "the-node", stand_in_driver(folder), 8) as node:
        node.run("baseline", "--seconds=0.5", "--device=cpu")
        give_out_gpus(node)
        healthy = node.until(lambda scrape: scrape.find("usage_gpu_seconds_total", user="bob")).text
        node.gpus(THERMAL=3, LOST=5, XID="1:79", PCIE_X8=4, NVLINK_DOWN="0:17", PIDS="")
        fakesys.write(node.sysfs, 2, "rate", "200 Gb/sec (2X NDR)")
        faulty = node.until(
            lambda scrape: scrape.find("health_problem", check="gpu_nvlink_degraded")
        ).text
    return healthy.encode(), faulty.replace("580.95.05", "570.1").encode()


def replayer(healthy: bytes, faulty: bytes) -> ThreadingHTTPServer:
    def of_node(number: int) -> bytes:
        text = healthy if number % 50 else faulty
        for old, new in {
            "the-node": f"node{number}",
            "GPU-fa4e": f"GPU-{number:04x}",
            'run_id="': f'run_id="{number}-',
            'slurm_job="4': f'slurm_job="{number}4',
            '"alice"': f'"user{number % _USERS}"',
            '"vllm-0"': f'"vllm-{number}"',
        }.items():
            text = text.replace(old.encode(), new.encode())
        return text

    def of_server() -> bytes:
        now = time.monotonic()
        lines = (f"{name} {first + gain * now}\n" for name, first, gain in ENGINES["vLLM"])
        return "".join(lines).replace(",}", "}").encode()

    class Replay(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(of_server() if self.path == "/vllm" else of_node(int(self.path[1:])))

        def log_message(self, *_: Any) -> None:
            pass

    return ThreadingHTTPServer(("127.0.0.1", 0), Replay)


def targets(address: str, nodes: int) -> list[dict[str, Any]]:
    labels = [{"instance": f"node{n}", "__metrics_path__": f"/{n}"} for n in range(nodes)]
    labels += [
        {"instance": f"server{n}", "__metrics_path__": "/vllm", "job": "vllm"}
        | {"namespace": "chat", "pod": f"vllm-{n}"}
        for n in range(0, nodes, 10)
    ]
    pace = {"__scrape_interval__": f"{_INTERVAL_SECONDS}s", "__scrape_timeout__": "25s"}
    return [{"targets": [address], "labels": pace | own} for own in labels]


def time_rules(prometheus: Any) -> bool:
    groups = http("GET", f"{prometheus.url}/api/v1/rules").json()["data"]["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    seconds = {group["name"]: group["evaluationTime"] for group in groups}
    print(*(f"{name}: {time:.2f} s" for name, time in seconds.items()), sep="\n")
    for rule in sorted(rules, key=lambda rule: rule["evaluationTime"])[-5:]:
        print(f"  {rule['name']}: {rule['evaluationTime']:.2f} s")
    errors = [f"{rule['name']}: {rule['lastError']}" for rule in rules if rule.get("lastError")]
    print(*errors, sep="\n")
    return (
        check("A round of all rules, s", sum(seconds.values()), _MOST_RULE_SECONDS) and not errors
    )


def time_queries(prometheus: Any, name: str) -> Iterator[bool]:
    """Medians of several passes, because rules and garbage collection slow some seconds."""
    values = variables_of(DASHBOARDS[name], prometheus, price="2")

    def timed(target: dict[str, Any]) -> tuple[float, int]:
        query, started = expand(target["expr"], values), time.monotonic()
        is_instant = target.get("instant")
        found = prometheus.query(query) if is_instant else prometheus.recent(query, 3600, 15)
        return time.monotonic() - started, len(found)

    panels = [panel for panel in panels_of(DASHBOARDS[name]) if panel.get("targets")]
    passes = [[list(map(timed, panel["targets"])) for panel in panels] for _ in range(_PASSES)]
    for panel, *timings in zip(panels, *passes, strict=True):
        medians = [sorted(of_query)[_PASSES // 2] for of_query in zip(*timings, strict=True)]
        seconds, rows = map(max, zip(*medians, strict=True))
        # The replayed counters stand still, so a graph of their rates may be empty.
        has_data = rows > 0 or panel["type"] == "timeseries"
        title = f"{name}: {panel['title']} ({rows} rows), s"
        yield check(title, seconds, _MOST_QUERY_SECONDS) and has_data


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--dcgm", action="store_true", help="also load the optional rule file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        healthy, faulty = real_scrapes(folder)
        series = sum(not line.startswith(b"#") for line in healthy.splitlines())
        print(
            f"A node: {series} series, {len(healthy)} bytes, {len(gzip.compress(healthy))} gzipped"
        )
        server = stack.enter_context(replayer(healthy, faulty))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        groups = targets(f"127.0.0.1:{server.server_port}", options.nodes)
        prometheus = stack.enter_context(real_prometheus(folder, groups=groups, dcgm=options.dcgm))
        time.sleep(_ROUNDS * _INTERVAL_SECONDS)
        eventually(lambda: prometheus.query(f"sum(up) == {len(groups)}"), 300)
        wanted = ("prometheus_tsdb_head_series ", "process_resident_memory_bytes ")
        own_metrics = http("GET", f"{prometheus.url}/metrics").text.splitlines()
        print(*(line for line in own_metrics if line.startswith(wanted)), sep="\n")
        checks = [time_rules(prometheus)]
        for board in ("fleet", "usage"):
            checks += time_queries(prometheus, board)
    sys.exit(not all(checks))


if __name__ == "__main__":
    main()
