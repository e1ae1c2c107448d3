"""The real Ollama and the real Prometheus."""

import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager

from scripts.get_servers import MODEL_DIR, has_model
from tests.rig.processes import (
    REPOSITORY,
    eventually,
    free_port,
    http,
    real_program,
    running,
    unavailable,
)

MODEL = "smol:q8"


class Ollama:
    def __init__(self, url, process, folder=None):
        self.url, self.process, self._folder = url, process, folder

    def create(self, name, quantisation):
        # One thread: on shared cores, more of them only wait for each other.
        (file := self._folder / "Modelfile").write_text(
            f"FROM {MODEL_DIR}\nPARAMETER num_thread 1\n"
        )
        command = [
            real_program("ollama"),
            "create",
            name,
            "-f",
            file,
            *(["-q", quantisation] if quantisation else []),
        ]
        env = os.environ | {"HOME": str(self._folder), "OLLAMA_HOST": self.url}
        subprocess.run(command, env=env, capture_output=True, check=True)

    def post(self, route, **body):
        response = http("POST", f"{self.url}/api/{route}", json={"stream": False} | body)
        response.raise_for_status()
        return response.json()

    def has(self, name):
        return http("POST", f"{self.url}/api/show", json={"model": name}).ok

    def weights(self, name):
        return re.search(r"^FROM (/.*)", self.post("show", model=name)["modelfile"], re.MULTILINE)[
            1
        ]

    def loaded(self):
        return http("GET", f"{self.url}/api/ps").json()["models"]


@contextmanager
def real_ollama(folder, prefix=(), **variables):
    """`prefix` is a command such as taskset. A folder that was used before keeps its models."""
    program = real_program("ollama")
    if not has_model():
        unavailable("SmolLM2-135M-Instruct")
    address = f"127.0.0.1:{free_port()}"
    env = {
        "HOME": str(folder),
        "OLLAMA_HOST": address,
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_NO_CLOUD": "1",
        "LD_LIBRARY_PATH": "",  # the stand-in GPUs are not for Ollama
    }
    with running([*prefix, program, "serve"], folder / "ollama.log", env | variables) as process:
        eventually(lambda: http("GET", f"http://{address}/api/version").ok)
        server = Ollama(f"http://{address}", process, folder)
        if not server.has(MODEL):
            server.create(MODEL, "q8_0")
        yield server


class Prometheus:
    def __init__(self, url):
        self.url = url

    def query(self, expression, route="query", **more):
        reply = http("POST", f"{self.url}/api/v1/{route}", data={"query": expression} | more).json()
        assert reply["status"] == "success", (expression, reply)
        return reply["data"]["result"]

    def recent(self, expression, seconds=120, step=1):
        end = time.time()
        return self.query(expression, "query_range", start=end - seconds, end=end, step=step)


@contextmanager
def real_prometheus(
    folder, *targets, alertmanager=None, quick=False, groups=None, servers=(), dcgm=False
):
    """With the shipped configuration and rules. Its addresses change, and with `quick` its pace."""
    program, config = real_program("prometheus"), folder / "config"
    shutil.copytree(REPOSITORY / "prometheus", config)
    (config / "targets/nodes.yml").write_text(json.dumps(groups or [{"targets": targets}]))
    (config / "targets/servers.yml").write_text(json.dumps(servers))
    (config / "alertmanagers/compose.yml").write_text(
        json.dumps([{"targets": [alertmanager] if alertmanager else []}])
    )
    if dcgm:
        shutil.copy(config / "optional/dcgm.yml", config / "rules")
    for settings in [config / "prometheus.yml", *config.glob("rules/dcgm.yml")] if quick else ():
        settings.write_text(
            re.sub(
                r"(?<=[en]_interval: )\d+s|(?<= interval: )\d+s|(?<=_timeout: )\d+s",
                "2s",
                settings.read_text(),
            )
        )
    address = f"127.0.0.1:{free_port()}"
    flags = [
        f"--config.file={folder}/config/prometheus.yml",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={address}",
    ]
    with running([program, *flags], folder / "prometheus.log"):
        eventually(lambda: http("GET", f"http://{address}/-/ready").ok)
        yield Prometheus(f"http://{address}")


def promtool(*arguments, text=None):
    command = [real_program("promtool"), *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
