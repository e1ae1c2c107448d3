"""A real exporter process, as a test sees it."""

import functools
import sys
from contextlib import ExitStack

from prometheus_client.parser import text_string_to_metric_families

from rigscope_exporter.common.waits import Waits
from tests.rig.processes import COMMANDS, eventually, free_port, http, running

# A busy machine cannot make these waits expire wrongly: they only repeat work sooner.
QUICK = Waits(slow_intervals=2, worker_restart_seconds=0.2)
# For tests of hangs. On a busy machine a healthy device can now look silent for a moment, so
# such a test must wait for all that it expects with one `until`.
IMPATIENT = Waits(
    least_silent_seconds=1,
    slow_intervals=2,
    worker_restart_seconds=0.2,
    tool_timeout_seconds=0.5,
    store_lock_seconds=0.1,
)


def a_record(run_id="run-1", value=53.2, minute=15, **changes):
    return {
        "schema_version": 1,
        "run_id": run_id,
        "kind": "ollama",
        "subject": "llama3.2:3b",
        "case": "output=128,prompt=512",
        "hostname": "node7",
        "status": "ok",
        "started_at": f"2026-12-25T10:{minute:02}:00Z",
        "ended_at": f"2026-12-25T10:{minute:02}:42Z",
        "metrics": {"output_tokens_per_second": {"value": value, "n": 5, "ci_low": value - 1}},
    } | changes


def write_scenario(path, scenario):
    draft = path.with_suffix(".new")
    draft.write_text("".join(f"{key}={value}\n" for key, value in scenario.items()))
    draft.replace(path)


@functools.lru_cache(maxsize=8192)
def _parse(line):
    """Cached, because tests scrape in a loop, and most lines stay the same."""
    (family,) = text_string_to_metric_families(line)
    (sample,) = family.samples
    return sample


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [_parse(line) for line in text.split("\n") if line and line[0] != "#"]

    def find(self, name, **labels):
        return [
            sample
            for sample in self.samples
            if sample.name == f"rigscope_{name}" and labels.items() <= sample.labels.items()
        ]

    def value(self, name, **labels):
        """The value of the one series that matches, or None."""
        found = self.find(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def by(self, label, name, **labels):
        return {sample.labels[label]: sample.value for sample in self.find(name, **labels)}

    def names_with(self, **labels):
        return {s.name for s in self.samples if labels.items() <= s.labels.items()}

    def reason(self, probe):
        (status,) = self.find("probe_status", probe=probe)
        return status.labels["reason"]


class Exporter:
    def __init__(self, folder, *flags, env=None, port=None, interval=0.2, waits=None):
        """Without `waits` it runs the installed command, as a user does."""
        folder.mkdir(exist_ok=True)
        self.address = f"127.0.0.1:{port or free_port()}"
        self.url = f"http://{self.address}"
        self.log = folder / "exporter.log"
        self.store = folder / "store"
        self._control = folder / "fakenvml"
        self.env = {"FAKENVML_CONTROL": str(self._control)} | (env or {})
        self._waits = waits
        self._flags = [
            f"--web.listen-address={self.address}",
            f"--storage.path={self.store}",
            f"--sample.interval={interval}",
            *flags,
        ]
        self._stack = ExitStack()
        self.process = None

    def start(self):
        program = [COMMANDS / "rigscope-exporter"]
        if self._waits:
            code = f"from rigscope_exporter.cli import Waits, main; exit(main({self._waits!r}))"
            program = [sys.executable, "-P", "-c", code]
        self.process = self._stack.enter_context(
            running([*program, *self._flags], self.log, self.env)
        )
        eventually(
            lambda: self.process.poll() is not None or "listening on" in self.log.read_text()
        )
        assert self.process.poll() is None, self.log.read_text()
        return self

    def kill(self):
        """As `kill -9` would."""
        self._stack.close()
        self.log.write_text("")

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self._stack.close()

    def gpus(self, **scenario):
        """Replaces the stand-in driver's scenario."""
        write_scenario(self._control, scenario)

    def get(self, path, **more):
        return http("GET", self.url + path, **more)

    def put(self, record, **more):
        return http("PUT", f"{self.url}/api/v1/runs/{record['run_id']}", json=record, **more)

    def run_ids(self):
        return [run["run_id"] for run in self.get("/api/v1/runs?limit=1000").json()["runs"]]

    def scrape(self):
        response = self.get("/metrics")
        response.raise_for_status()
        return Scrape(response.text)

    def until(self, check):
        """The first scrape for which `check` holds."""
        return eventually(lambda: scrape if check(scrape := self.scrape()) else None)
