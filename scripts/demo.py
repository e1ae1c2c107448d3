"""`make demo`: a small fleet with a fault in it, on stand-in hardware."""

import os
import shutil
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from rigscope.system import interrupts
from scripts.get_servers import find_program
from tests.rig.engines import stand_in_engine
from tests.rig.fleet import fleet, give_out_gpus
from tests.rig.pacer import pacer
from tests.rig.processes import REPOSITORY, eventually, rigscope
from tests.rig.workloads import run_everything

_FOLDER = REPOSITORY / ".demo"
_JOB_SECONDS, _FAULT_AFTER_SECONDS = 40, 12
# The capacity of the live server, which is a stand-in that serves "llama".
_SEARCH = (
    "--name llama --find-max --concurrency 16 --max-load 32 --slo e2e=1min --output-tokens 16 "
    "--warmup 0 --gpus 4,5"
)
_ALERT = 'ALERTS{alertname="RigscopeGpuThermalThrottling", alertstate="firing"}'

_OPENING = f"""\
SIMULATED: the GPUs and their owners, the RDMA adapters, the model servers and the faults.
The job only sleeps.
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
    -v "$PWD/grafana/dashboards:/etc/grafana/dashboards:ro" grafana/grafana:13.1.3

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
    (kernel_log := _FOLDER / "kmsg").touch()  # this machine's own faults are no part of the demo
    os.environ["RIGSCOPE_PATH_KMSG"] = str(kernel_log)
    print(_OPENING, flush=True)
    with suppress(KeyboardInterrupt):
        _play(_FOLDER)
    return 0


def _play(folder: Path) -> None:
    with ExitStack() as stack:
        engine = stack.enter_context(stand_in_engine("vLLM"))
        server = {"targets": [engine], "labels": {"hostname": "demo-gpu-1", "gpus": "4,5"}}
        nodes, prometheus = stack.enter_context(fleet(folder, "demo", servers=[server]))
        shared, hot, _ = nodes
        give_out_gpus(shared)
        hot.allocate("job", range(8), user="carol", account="vision", slurm_job="4713")
        _say(f"1. Started {', '.join(node.name for node in nodes)}. They run benchmarks.")
        run_everything(nodes, folder, seconds=2, repeats=7)
        with pacer(folder, "--itl-ms", 20, "--ttft-ms", 100) as searched:
            shared.run("serving", "--url", searched.url, *_SEARCH.split())
        _say(f"2. A job runs on {hot.name} for {_JOB_SECONDS} s. Soon its GPU 3 overheats.")
        fault = threading.Timer(_FAULT_AFTER_SECONDS, lambda: hot.gpus(THERMAL=3, XID="6:48"))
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
