"""Replays a real scrape as a fleet into a real Prometheus, and times the Fleet dashboard's queries.

    python -m benchmarks.fleet_queries [--nodes 1000]

It needs about 6 GiB of memory. One node in fifty has faults, so that the tables have work to do.
"""

import argparse
import gzip
import json
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from benchmarks.rig import check
from tests.rig import fakesys
from tests.rig.dashboards import DASHBOARDS, expand, panels_of
from tests.rig.fleet import Node, stand_in_driver
from tests.rig.processes import eventually, http
from tests.rig.servers import real_prometheus

_INTERVAL_SECONDS, _ROUNDS = 30, 4
_MOST_ROWS = 50


def real_scrapes(folder: Path) -> tuple[bytes, bytes]:
    """The scrapes of a healthy node with a baseline, and of the same node with faults."""
    with Node(folder, "the-node", stand_in_driver(folder), 8) as node:
        node.run("baseline", "--seconds=0.5", "--device=cpu")
        healthy = node.until(lambda scrape: scrape.find("run_info")).text
        node.gpus(THERMAL=3, LOST=5, XID="1:79", PCIE_X8=4, NVLINK_DOWN="0:17")
        fakesys.write(node.sysfs, 2, "rate", "200 Gb/sec (2X NDR)")
        faulty = node.until(
            lambda scrape: scrape.value("gpu_nvlink_up", gpu="0", link="17") == 0
        ).text
    return healthy.encode(), faulty.replace("580.95.05", "570.1").encode()


def replayer(healthy: bytes, faulty: bytes) -> ThreadingHTTPServer:
    class Replay(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            number = int(self.path[1:])
            text = (healthy if number % 50 else faulty).replace(b"the-node", b"node%d" % number)
            text = text.replace(b"GPU-fa4e", b"GPU-%04x" % number).replace(
                b'run_id="', b'run_id="%d-' % number
            )
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            self.wfile.write(text)

        def log_message(self, *_: Any) -> None:
            pass

    return ThreadingHTTPServer(("127.0.0.1", 0), Replay)


def time_queries(prometheus: Any) -> list[bool]:
    checks = []
    for panel in panels_of(DASHBOARDS["fleet"]):
        seconds, rows = 0.0, 0
        for target in panel["targets"]:
            query, started = expand(target["expr"], {}), time.monotonic()
            found = (
                prometheus.query(query)
                if target.get("instant")
                else prometheus.recent(query, 3600, 15)
            )
            seconds, rows = max(seconds, time.monotonic() - started), max(rows, len(found))
        checks += [
            check(f"{panel['title']} ({rows} rows), s", seconds, 2) and 0 < rows <= _MOST_ROWS
        ]
    return checks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    nodes = parser.parse_args().nodes
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        healthy, faulty = real_scrapes(folder)
        series = sum(not line.startswith(b"#") for line in healthy.splitlines())
        print(
            f"A node: {series} series, {len(healthy)} bytes, {len(gzip.compress(healthy))} gzipped"
        )
        with replayer(healthy, faulty) as server, real_prometheus(folder) as prometheus:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            own = {"__scrape_interval__": f"{_INTERVAL_SECONDS}s", "__scrape_timeout__": "25s"}
            targets = [
                {
                    "targets": [f"127.0.0.1:{server.server_port}"],
                    "labels": own | {"instance": f"node{n}", "__metrics_path__": f"/{n}"},
                }
                for n in range(nodes)
            ]
            (folder / "config/targets/nodes.yml").write_text(json.dumps(targets))
            time.sleep(_ROUNDS * _INTERVAL_SECONDS)
            eventually(lambda: prometheus.query(f"sum(up) == {nodes}"), 300)
            checks = time_queries(prometheus)
            groups = http("GET", f"{prometheus.url}/api/v1/rules").json()["data"]["groups"]
            print(
                *(f"{group['name']}: {group['evaluationTime']:.1f} s a round" for group in groups),
                sep="\n",
            )
            wanted = ("prometheus_tsdb_head_series ", "process_resident_memory_bytes ")
            print(
                *(
                    line
                    for line in http("GET", f"{prometheus.url}/metrics").text.splitlines()
                    if line.startswith(wanted)
                ),
                sep="\n",
            )
            server.shutdown()
    sys.exit(not all(checks))


if __name__ == "__main__":
    main()
