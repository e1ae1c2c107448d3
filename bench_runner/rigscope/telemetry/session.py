"""Starts and drives the recorder. Every wait is bounded: telemetry never hangs or fails a run."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from rigscope.system.subprocesses import RECORDER, start_child
from rigscope.telemetry.messages import Follow, Order, Ready, Reply, Start, WriteMark
from rigscope.telemetry.table import Mark
from rigscope.telemetry.visibility import gpu_variables_of
from rigscope_exporter.common.children import Child
from rigscope_exporter.probes.base import ProbeSettings

_ENDED_EARLY = "The sampling process ended early. Is the disk full?"
_NOT_ANSWERING = "The sampling process stopped answering."

_READY_SECONDS = 30.0  # six for a driver that hangs, and the rest for a busy machine
_MARK_SECONDS = 10.0


class Session:
    def __init__(
        self,
        path: Path,
        settings: ProbeSettings,
        nodes: Mapping[str, str] | None = None,
        *,
        local: bool = True,
    ) -> None:
        """`nodes` are other exporters' URLs, each with the token that may be sent to it."""
        self.path = path
        self.inventory: dict[str, Any] | None = None
        self.sees_host_pids = False
        self.problem: str | None = None
        self.ended_early = False
        self.gpu_variables: dict[str, str] = {}  # of the first process that it follows
        self._start = Start(str(path), settings, local, dict(nodes or {}))
        self._recorder: Child[Order, Reply] | None = None
        self._last_mark: Mark | None = None

    def __enter__(self) -> Self:
        self.path.touch()
        if self._start.samples_this_node or self._start.tokens_by_url:
            self._recorder = start_child(RECORDER)
            if isinstance(ready := self._order(self._start, _READY_SECONDS), Ready):
                self.inventory, self.sees_host_pids = ready.inventory, ready.sees_host_pids
        return self

    @property
    def has_begun(self) -> bool:
        return self._last_mark is not None

    def __exit__(self, *_: object) -> None:
        self.close()

    def follow(self, pids: Iterable[int], *, ends_with_them: bool = False) -> None:
        if roots := list(pids):
            self.gpu_variables = gpu_variables_of(roots[0])
        self._order(Follow(roots, ends_with_them), None)

    def begin(self) -> None:
        """Starts the measured part. Everything before it is warm-up."""
        if self._last_mark is None:
            self._mark("begin", _MARK_SECONDS)

    def end(self, timeout_seconds: float = _MARK_SECONDS) -> None:
        if self._last_mark == "begin":
            self._mark("end", timeout_seconds)

    def close(self, timeout_seconds: float = _MARK_SECONDS) -> None:
        deadline = time.monotonic() + timeout_seconds
        self.end(timeout_seconds)
        if recorder := self._recorder:
            self._recorder = None
            # Every line is on disk already, and the recorder's NVML worker ends with it.
            recorder.kill(max(0.1, deadline - time.monotonic()))
            recorder.close()

    def _mark(self, mark: Mark, timeout_seconds: float) -> None:
        self._last_mark = mark
        self._order(WriteMark(mark), timeout_seconds)

    def _order(self, order: Order, reply_seconds: float | None) -> Reply | None:
        if self.problem or not self._recorder:
            return None
        try:
            # Writing to a process that has ended raises SIGPIPE, which may kill a user's program.
            if self._recorder.process.poll() is not None:
                raise EOFError  # noqa: TRY301 - handled like a failed write
            self._recorder.send(order, _MARK_SECONDS)
            if reply_seconds is None:
                return None
            if reply := self._recorder.receive(reply_seconds):
                return reply
            self.problem = _NOT_ANSWERING
        except TimeoutError:
            self.problem = _NOT_ANSWERING
        except (OSError, EOFError):
            self.problem, self.ended_early = _ENDED_EARLY, True
        return None
