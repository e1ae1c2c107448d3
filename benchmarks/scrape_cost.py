"""Starts an exporter, scrapes it as Prometheus would, and says what that costs. Linux only."""

import gzip
import http.client
import os
import statistics
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import psutil

_READY_SECONDS = 30
_WARM_UP_SECONDS = 3


class Cost(NamedTuple):
    series: int
    cpu_ms_per_second: float
    median_scrape_ms: float
    peak_pss_mebibytes: float


class Family:
    """A process and its descendants."""

    def __init__(self, pid: int) -> None:
        self._root = psutil.Process(pid)

    def processes(self) -> list[psutil.Process]:
        return [self._root, *self._root.children(recursive=True)]

    def cpu_seconds(self) -> float:
        # Each process's own CPU clock, which is exact and keeps the time of ended threads.
        clocks = ((~process.pid << 3) | 2 for process in self.processes())
        ended = self._root.cpu_times()
        return sum(map(time.clock_gettime, clocks)) + ended.children_user + ended.children_system

    def pss_mebibytes(self) -> float:
        return sum(int(process.memory_full_info().pss) for process in self.processes()) / 2**20


class Target(Family):
    """A running exporter."""

    def __init__(self, pid: int, connection: http.client.HTTPConnection) -> None:
        super().__init__(pid)
        self._connection = connection
        self.start_seconds = 0.0

    def scrape(self) -> tuple[str, float]:
        """The text, and the seconds until its last byte."""
        started = time.perf_counter()
        try:
            headers = {"Accept": "text/plain;version=0.0.4", "Accept-Encoding": "gzip"}
            self._connection.request("GET", "/metrics", headers=headers)
            response = self._connection.getresponse()
            body = response.read()
        except OSError:
            self._connection.close()
            raise
        seconds = time.perf_counter() - started
        if response.status != http.HTTPStatus.OK:
            raise http.client.HTTPException(f"HTTP {response.status}")
        zipped = response.getheader("Content-Encoding") == "gzip"
        return (gzip.decompress(body) if zipped else body).decode(), seconds


@contextmanager
def started(
    command: Sequence[str], port: int, env: Mapping[str, str], ready_text: str
) -> Iterator[Target]:
    """Yields once a scrape holds `ready_text`."""
    launched, quiet = time.monotonic(), subprocess.DEVNULL
    with (
        subprocess.Popen(command, env={**os.environ, **env}, stdout=quiet, stderr=quiet) as process,
        closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection,
    ):
        try:
            target, text = Target(process.pid, connection), ""
            while ready_text not in text:
                if process.poll() is not None or time.monotonic() > launched + _READY_SECONDS:
                    raise RuntimeError(f"{command[0]} gave no good scrape")
                time.sleep(0.02)
                with suppress(OSError):
                    text = target.scrape()[0]
            target.start_seconds = time.monotonic() - launched
            yield target
        finally:
            process.terminate()


def measure(target: Target, seconds: int) -> Cost:
    """One scrape a second. CPU includes background work, and not the scraper's own."""
    time.sleep(_WARM_UP_SECONDS)
    text, latencies, sizes = "", [], []
    cpu_seconds, start = target.cpu_seconds(), time.monotonic()
    for number in range(seconds):
        text, latency = target.scrape()
        latencies.append(latency)
        sizes.append(target.pss_mebibytes())
        time.sleep(max(0.0, start + number + 1 - time.monotonic()))
    cpu_share = (target.cpu_seconds() - cpu_seconds) / (time.monotonic() - start)
    series = sum(not line.startswith("#") for line in text.splitlines())
    return Cost(series, 1000 * cpu_share, 1000 * statistics.median(latencies), max(sizes))
