"""`make demo`: a small fleet with a fault in it, on stand-in hardware."""

import os
import shutil
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from rigscope.system import interrupts
from scripts.get_servers import find_program
from tests.rig.fleet import fleet
from tests.rig.processes import REPOSITORY, eventually, rigscope

_FOLDER = REPOSITORY / ".demo"
_JOB_SECONDS, _FAULT_AFTER_SECONDS = 40, 12
_ALERT = 'ALERTS{alertname="RigscopeGpuThermalThrottling", alertstate="firing"}'

_OPENING = f"""\
SIMULATED: the GPUs, the RDMA adapters and the fault. The job only sleeps.
REAL: the exporters, Prometheus and its rules, the runs, the findings and the report.
Everything is kept in {_FOLDER.name}/, apart from your own data, and replaced next time.
"""
_ENDING = """
The report      {report}
The alert       {prometheus}/alerts
The hot node    {node}/

For the dashboards, give any Grafana on this machine the Prometheus data source
{prometheus} (scrape interval 5s), and import grafana/dashboards/*.json. Or, on Linux:

  docker run --rm --network host -e GF_SERVER_HTTP_ADDR=127.0.0.1 \\
    -v "$PWD/{folder}/provisioning:/etc/grafana/provisioning:ro" \\
    -v "$PWD/grafana/dashboards:/etc/grafana/dashboards:ro" grafana/grafana:13.2.6

Running until Ctrl-C."""


def main() -> int:
    if sys.platform != "linux" or not (find_program("prometheus") and shutil.which("cc")):
        print("make demo needs Linux, a C compiler and Prometheus.", file=sys.stderr)
        return 2
    interrupts.install()
    for name in [name for name in os.environ if name.startswith("RIGSCOPE_")]:
        del os.environ[name]
    shutil.rmtree(_FOLDER, ignore_errors=True)
    _FOLDER.mkdir()
    print(_OPENING, flush=True)
    with suppress(KeyboardInterrupt):
        _play(_FOLDER)
    return 0


def _play(folder: Path) -> None:
    with fleet(folder, "demo") as (nodes, prometheus):
        hot = nodes[1]
        _say(f"1. Started {', '.join(node.name for node in nodes)}. Each node runs a baseline.")
        for node in nodes:
            node.run("baseline", "--seconds=1", "--device=cpu")
        _say(f"2. A job runs on {hot.name} for {_JOB_SECONDS} s. Soon its GPU 3 overheats.")
        fault = threading.Timer(_FAULT_AFTER_SECONDS, lambda: hot.gpus(THERMAL=3))
        fault.daemon = True
        fault.start()
        (run,) = hot.run("watch", "--name=demo-job", "--gpus=0,1,2,3", "--", "sleep", _JOB_SECONDS)
        for finding in run["findings"]:
            _say(f"   [{finding['code']}] {finding['message']}")
        rigscope(
            "report",
            "--data-dir",
            hot.data_dir,
            "--output",
            folder / "report.html",
            "--title=Demo on stand-in GPUs",
        )
        _say("3. The alert fires once the fault has lasted a minute.")
        (alert,) = eventually(lambda: prometheus.query(_ALERT), 180)
        _say(
            f"   Firing: {alert['metric']['alertname']} for GPU {alert['metric']['gpu']} of "
            f"{hot.name}."
        )
        shutil.copytree(REPOSITORY / "grafana/provisioning", folder / "provisioning")
        source = folder / "provisioning/datasources/prometheus.yml"
        source.write_text(source.read_text().replace("http://prometheus:9090", prometheus.url))
        report = (folder / "report.html").as_uri()
        _say(
            _ENDING.format(
                report=report, prometheus=prometheus.url, node=hot.url, folder=folder.name
            )
        )
        while True:
            time.sleep(3600)


def _say(text: str) -> None:
    print(text, flush=True)


if __name__ == "__main__":
    sys.exit(main())
