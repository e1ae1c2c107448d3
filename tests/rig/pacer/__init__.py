"""Runs pacer, the server whose timing is known."""

import functools
import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.rig.processes import http, running


@functools.cache
def _program():
    return subprocess.check_output(["bash", Path(__file__).with_name("build")], text=True).strip()


class Pacer:
    def __init__(self, url, process, log):
        self.url, self.process, self._log = url, process, log

    def truth(self):
        return http("GET", f"{self.url}/truth").json()

    def first_arrival_ns(self):
        with self._log.open() as lines:
            return next(row["arrived_ns"] for row in map(json.loads, lines) if row["id"] == 1)

    def requests(self):
        """Each finished request, in order of arrival."""
        rows = map(json.loads, self._log.read_text().splitlines())
        return sorted(rows, key=lambda row: row["id"])


@contextmanager
def pacer(folder, *flags, before=()):
    log = folder / "pacer.jsonl"
    command = [*before, _program(), "--port", 0, "--log", log, *flags]
    with running(command, folder / "pacer.log", stdout=subprocess.PIPE) as process:
        yield Pacer(process.stdout.readline().decode().strip(), process, log)
