"""Shares a load between child processes. The parent only collects what they report."""

import functools
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from rigscope.system import interrupts
from rigscope.workloads.serving.load.link import Load, Progress
from rigscope.workloads.serving.load.messages import Assignment, Crash, Signal
from rigscope.workloads.serving.load.pool import Route
from rigscope.workloads.serving.load.result import LoadResult, Stop, StopCause
from rigscope.workloads.serving.load.schedule import Share
from rigscope_exporter.common.children import Child

_WORKER = "rigscope.workloads.serving.load.worker"
_POLL_SECONDS = 0.02
_START_MARGIN_SECONDS = 0.01  # for the start time to reach every child
_MESSAGE_SECONDS = 10.0
_SECONDS_TO_END = 3.0  # after Ctrl-C
_MOST_MESSAGES_AT_ONCE = 100
_clock = time.perf_counter  # it is the same clock in all processes


class _Member:
    def __init__(self, child: Child[Any, Any]) -> None:
        self.child = child
        self.is_waiting = False
        self.progress = Progress([], 0, 0.0, 0.0)
        self.result: LoadResult | None = None

    def tell(self, message: object) -> None:
        with suppress(OSError):  # if it has ended, receiving shows that
            if self.child.process.poll() is None:
                self.child.send(message, _MESSAGE_SECONDS)


class Team:
    def __init__(self, on_start: Callable[[], None], report: Callable[[Progress], None]) -> None:
        """`on_start` is called when the children have loaded, just before they connect."""
        self._on_start, self._report = on_start, report
        self._members: list[_Member] = []
        self._has_loaded = self._has_stopped = False

    def run(self, load: Load, route: Route, processes: int) -> LoadResult:
        with ExitStack() as stack:
            for _ in range(processes):
                child: Child[Any, Any] = Child(_WORKER)
                stack.callback(child.close)
                stack.callback(child.kill)
                self._members.append(_Member(child))
            for number, member in enumerate(self._members):
                member.tell(Assignment(load._replace(share=Share(number, processes)), route[1:]))
            self._follow()
        results = (member.result or LoadResult() for member in self._members)
        return functools.reduce(LoadResult.merge, results)

    def _follow(self) -> None:
        deadline = math.inf
        while (active := [m for m in self._members if m.result is None]) and _clock() < deadline:
            if interrupts.is_pending() and deadline == math.inf:
                if not self._has_loaded:
                    return
                deadline = _clock() + _SECONDS_TO_END
                self._tell_all(Signal.INTERRUPT)
            if all(member.is_waiting for member in active):
                self._release(active)
            time.sleep(_POLL_SECONDS)
            for member in active:
                self._read(member)

    def _release(self, active: list[_Member]) -> None:
        if not self._has_loaded:
            self._has_loaded = True
            self._on_start()
        moment = _clock() + _START_MARGIN_SECONDS
        for member in active:
            member.is_waiting = False
            member.tell(moment)

    def _read(self, member: _Member) -> None:
        try:
            for _ in range(_MOST_MESSAGES_AT_ONCE):
                if member.result or (message := member.child.receive(0)) is None:
                    return
                self._on_message(member, message)
        except (EOFError, TimeoutError):
            self._end(member, _lost("It may have been killed, or have run out of memory."))

    def _on_message(self, member: _Member, message: object) -> None:
        if message is Signal.WAITING:
            member.is_waiting = True
        elif isinstance(message, Crash):
            self._end(member, _lost(f"Unexpected {message.error}."))
        elif isinstance(message, LoadResult):
            self._end(member, message)
        elif isinstance(message, Progress):
            member.progress = message
            active = [other.progress for other in self._members if other.result is None]
            whole = message._replace(
                in_flight=sum(progress.in_flight for progress in active),
                settled_seconds=min(progress.settled_seconds for progress in active),
            )
            self._report(whole)
            self._pass_on(message.stop)

    def _end(self, member: _Member, result: LoadResult) -> None:
        member.result = result
        self._pass_on(result.stop)

    def _pass_on(self, stop: Stop | None) -> None:
        if stop and not self._has_stopped:
            self._has_stopped = True
            self._tell_all(Signal.STOP)

    def _tell_all(self, signal: Signal) -> None:
        for member in self._members:
            member.tell(signal)


def _lost(reason: str) -> LoadResult:
    message = f"One of the processes that send the load ended early. {reason}"
    return LoadResult(stop=Stop(StopCause.PROCESS_LOST, message))
