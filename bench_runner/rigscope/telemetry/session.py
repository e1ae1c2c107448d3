"""Starts and drives the recorder. Every wait is bounded: telemetry never hangs or fails a run."""

import subprocess
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec

from rigscope.system.subprocesses import RECORDER, Inbox, start_helper, tell
from rigscope.telemetry.lines import Mark
from rigscope.telemetry.visibility import gpu_variables_of
from rigscope_exporter.probes.base import ProbeSettings

ENDED_EARLY = "The sampling process ended early. Is the disk full?"

_READY_SECONDS = 30.0  # the recorder gives up on a driver after six; the rest is for a busy machine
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
        """`nodes` are other exporters' URLs, each with the token that it may be sent."""
        self.path = path
        self.inventory: dict[str, Any] | None = None
        self.sees_host_pids = False
        self.problem: str | None = None
        self.gpu_variables: dict[str, str] = {}  # of the first process that it follows
        builtin_settings = msgspec.to_builtins(settings)
        self._start = {
            "path": str(path),
            "settings": builtin_settings,
            "local": local,
            "nodes": nodes or {},
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._replies: Inbox | None = None
        self._last_mark: Mark | None = None

    def __enter__(self) -> Self:
        self.path.touch()
        if self._start["local"] or self._start["nodes"]:
            self._process = start_helper(RECORDER)
            if self._process.stdout:
                self._replies = Inbox(self._process.stdout.fileno())
            if ready := self._order(self._start, _READY_SECONDS):
                self.inventory, self.sees_host_pids = ready["inventory"], ready["sees_host_pids"]
        return self

    @property
    def has_begun(self) -> bool:
        return self._last_mark is not None

    def __exit__(self, *_: object) -> None:
        self.close()

    def follow(self, pids: Iterable[int], *, ends_with_them: bool = False) -> None:
        if pids := list(pids):
            self.gpu_variables = gpu_variables_of(pids[0])
        self._order({"follow": pids, "ends_with_them": ends_with_them}, None)

    def begin(self) -> None:
        """What came before was warm-up."""
        if self._last_mark is None:
            self._mark("begin", _MARK_SECONDS)

    def end(self, timeout_seconds: float = _MARK_SECONDS) -> None:
        if self._last_mark == "begin":
            self._mark("end", timeout_seconds)

    def close(self, timeout_seconds: float = _MARK_SECONDS) -> None:
        deadline = time.monotonic() + timeout_seconds
        self.end(timeout_seconds)
        if process := self._process:
            self._process = None
            process.kill()  # all is on disk, and its NVML worker ends with it
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0.1, deadline - time.monotonic()))

    def _mark(self, mark: Mark, timeout_seconds: float) -> None:
        self._last_mark = mark
        self._order({"mark": mark}, timeout_seconds)

    def _order(self, order: dict[str, Any], reply_seconds: float | None) -> Any:
        if self.problem or not (self._process and self._process.stdin and self._replies):
            return None
        try:
            if self._process.poll() is not None:  # a host may have let SIGPIPE be fatal
                raise EOFError  # noqa: TRY301 - the same as finding out by writing
            tell(self._process.stdin.fileno(), order)
            if reply_seconds is None:
                return None
            if (reply := self._replies.next(reply_seconds)) is not None:
                return reply
            self.problem = "The sampling process stopped answering."
        except (OSError, EOFError):
            self.problem = ENDED_EARLY
        return None
