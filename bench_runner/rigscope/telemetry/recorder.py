"""The process that samples during a run. Its parent drives it through `session`."""

import os
import queue
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from rigscope.telemetry.health import HealthChanges
from rigscope.telemetry.lines import LOCAL, Line, UnchangedCounters, fill
from rigscope.telemetry.machine import FIRST_READING_SECONDS
from rigscope.telemetry.messages import Follow, Marked, Order, Ready, Reply, Start, WriteMark
from rigscope.telemetry.table import Mark
from rigscope.telemetry.tree import ProcessTree, is_alive, sees_host_pids
from rigscope_exporter.common.children import Channel, connect_to_parent, parent_pid
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.health.monitor import Monitor
from rigscope_exporter.probes.inventory import take_inventory
from rigscope_exporter.probes.readings import devices_with
from rigscope_exporter.probes.registry import PROBES
from rigscope_exporter.sampling.sampler import Sampler

_NICENESS = 10  # a low priority, but enough to run while the workload uses every CPU
_FRESH_SECONDS = 1.5
_LIVENESS_SECONDS = 0.2


class _RemoteNode:
    """Reads one node on its own thread, so that a slow node does not delay the others."""

    def __init__(self, url: str, token: str, file: BinaryIO, interval_seconds: float) -> None:
        self._url, self._token = url, token
        self._file, self._interval_seconds = file, interval_seconds
        self._marks: queue.SimpleQueue[tuple[Mark, threading.Event]] = queue.SimpleQueue()
        threading.Thread(target=self._run, daemon=True).start()

    def mark(self, mark: Mark) -> threading.Event:
        done = threading.Event()
        self._marks.put((mark, done))
        return done

    def _run(self) -> None:
        from rigscope.telemetry.remote import read_node  # noqa: PLC0415 - requests is large

        mark: Mark | None = None
        done, unchanged, health = threading.Event(), UnchangedCounters(), HealthChanges()
        while True:
            with suppress(queue.Empty):
                mark, done = self._marks.get(timeout=self._interval_seconds)
            with suppress(UsageError, KeyError, ValueError):  # a mark is kept for the next try
                node = read_node(self._url, self._token)
                line = Line(self._url, node.hostname, time.time(), time.monotonic(), mark)
                health.add(fill(line, node.probes), node.health)
                self._file.write(msgspec.json.encode(unchanged.drop(line)) + b"\n")
                mark = None
            done.set()


class _Recorder:
    def __init__(self, start: Start, channel: Channel[Reply, Order], file: BinaryIO) -> None:
        self._settings = msgspec.structs.replace(start.settings, brief=True)
        self._is_local, self._file = start.samples_this_node, file
        self._interval_seconds = self._settings.interval_seconds
        self._nodes = [
            _RemoteNode(url, token, file, self._interval_seconds)
            for url, token in start.tokens_by_url.items()
        ]
        self._channel, self._unchanged = channel, UnchangedCounters()
        self._monitor, self._health = Monitor(self._settings), HealthChanges()
        self._ends_with_roots = self._has_ended = False

    def serve(self) -> None:
        with Sampler(self._settings, PROBES if self._is_local else ()) as sampler:
            self._sampler = sampler
            snapshot = sampler.first_snapshot(FIRST_READING_SECONDS)
            self._tree = ProcessTree(parent_pid())
            inventory = None
            if self._is_local:
                inventory = msgspec.to_builtins(take_inventory(self._settings, snapshot))
            self._channel.send(Ready(inventory, sees_host_pids()))
            due = time.monotonic() + self._interval_seconds
            while True:
                wait = due - time.monotonic()
                if order := self._channel.receive(
                    min(wait, _LIVENESS_SECONDS) if self._ends_with_roots else wait
                ):
                    self._carry_out(order)
                elif self._ends_with_roots and not any(map(is_alive, self._tree.roots)):
                    self._ends_with_roots = False
                    self._mark("end")
                elif (now := time.monotonic()) >= due:
                    due = max(due, now - self._interval_seconds / 2) + self._interval_seconds
                    self._write(None)

    def _carry_out(self, order: Order) -> None:
        if isinstance(order, Follow):
            self._tree.follow(order.pids)
            self._ends_with_roots = order.ends_with_them
        elif isinstance(order, WriteMark):
            self._mark(order.mark)
            self._channel.send(Marked(order.mark))

    def _mark(self, mark: Mark) -> None:
        """Everything is read afresh, so that counters start and stop with the measured part."""
        if self._has_ended:
            return
        deadline = time.monotonic() + _FRESH_SECONDS
        pending = [node.mark(mark) for node in self._nodes]
        self._sampler.refresh(_FRESH_SECONDS)
        self._write(mark)
        self._has_ended = mark == "end"
        for done in pending:
            done.wait(max(0.0, deadline - time.monotonic()))

    def _write(self, mark: Mark | None) -> None:
        if self._has_ended or not self._is_local:
            return
        snapshot = self._sampler.snapshot()
        line = Line(LOCAL, self._settings.hostname, time.time(), time.monotonic(), mark)
        fill(line, snapshot).workload = self._tree.read()
        for gpu, reading in zip(line.gpus, devices_with(snapshot, "gpu"), strict=True):
            gpu.processes = list(map(self._tree.describe, reading.processes))
        self._health.add(line, self._monitor.update(snapshot))
        self._file.write(msgspec.json.encode(self._unchanged.drop(line)) + b"\n")


def main() -> None:
    os.nice(_NICENESS)
    channel = connect_to_parent()
    with suppress(EOFError):
        if isinstance(start := channel.receive(), Start):
            with Path(start.path).open("ab", buffering=0) as file:
                _Recorder(start, channel, file).serve()


if __name__ == "__main__":
    main()
