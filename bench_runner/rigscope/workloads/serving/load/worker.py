"""A child process that sends one share of a load. load/team.py starts it."""

import os
import queue
import threading
import time
from typing import Any

from rigscope.workloads.serving.load.driver import run_load
from rigscope.workloads.serving.load.link import Progress
from rigscope.workloads.serving.load.messages import Assignment, Crash, Signal
from rigscope.workloads.serving.load.pool import Route
from rigscope.workloads.serving.load.target import make_target
from rigscope_exporter.common.children import Channel, connect_to_parent

_REPORT_SECONDS = 0.04


class _ParentLink:
    """Threads send and receive, so that the load never waits for the parent."""

    def __init__(self, channel: Channel[Any, Any]) -> None:
        self._channel = channel
        self._times: queue.SimpleQueue[float] = queue.SimpleQueue()
        self._outgoing: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._reported_seconds = 0.0
        self.is_interrupted = self.is_stopped = False
        for work in (self._receive, self._send):
            threading.Thread(target=work, daemon=True).start()

    def wait_for_others(self) -> float:
        self.put(Signal.WAITING)
        moment = self._times.get()
        time.sleep(max(0.0, moment - time.perf_counter()))
        return moment

    def report(self, progress: Progress) -> None:
        if progress.rows or progress.seconds - self._reported_seconds >= _REPORT_SECONDS:
            self._reported_seconds = progress.seconds
            self.put(progress)

    def put(self, message: object) -> None:
        self._outgoing.put(message)

    def _send(self) -> None:
        try:
            while True:
                self._channel.send(self._outgoing.get())
        finally:
            os._exit(1)

    def _receive(self) -> None:
        """The process ends as soon as its parent does, whatever the load is doing."""
        try:
            while True:
                message = self._channel.receive()
                self.is_interrupted |= message is Signal.INTERRUPT
                self.is_stopped |= message is Signal.STOP
                if isinstance(message, float):
                    self._times.put(message)
        finally:
            os._exit(1)


def main() -> None:
    channel = connect_to_parent()
    assignment: Assignment | None = channel.receive()
    link = _ParentLink(channel)
    try:
        if assignment:
            route = Route(make_target(assignment.load.settings), *assignment.route_facts)
            link.put(run_load(assignment.load, route, link)[0])
    except Exception as error:  # noqa: BLE001 - the parent reports it
        link.put(Crash(repr(error)))
    threading.Event().wait()  # until the parent has read everything, and ends this process


if __name__ == "__main__":
    main()
