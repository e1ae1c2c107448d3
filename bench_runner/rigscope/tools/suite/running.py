"""Runs a suite's steps, each in a process of its own, and remembers which are done."""

import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import msgspec

from rigscope.run.lifecycle import new_id
from rigscope.system import interrupts
from rigscope.system.files import write_atomically
from rigscope.tools.suite.step import Step, Texts
from rigscope_exporter.common.redact import redact
from rigscope_exporter.records.record import Document, parse_records
from rigscope_exporter.records.validation import RecordError

_POLL_SECONDS = 0.1


class _State(msgspec.Struct):
    group_id: str
    done: dict[str, list[str]] = {}  # each step's runs


class Progress:
    """One for each suite, host and set of labels. A step is known by what it does."""

    def __init__(self, data_dir: Path, identity: object, *, resume: bool) -> None:
        self._path = data_dir / "suites" / f"{_digest([socket.gethostname(), identity])}.json"
        self._state = _State(new_id())
        if resume:
            with suppress(OSError, msgspec.DecodeError):
                self._state = msgspec.json.decode(self._path.read_bytes(), type=_State)

    @property
    def group_id(self) -> str:
        return self._state.group_id

    def runs_of(self, step: Step) -> list[str]:
        return self._state.done.get(_key(step), [])

    def note(self, step: Step, run_ids: list[str]) -> None:
        self._state.done[_key(step)] = run_ids
        with suppress(OSError):  # the step has said so, and --resume would only do it again
            write_atomically(self._path, msgspec.json.encode(self._state))


def run_step(step: Step, shared: Texts) -> tuple[int, list[Document]]:
    """Call it with interrupts held. It passes an interrupt on, and waits for the step to end."""
    order = json.dumps(step._replace(texts=(("json", "true"), *shared, *step.texts))).encode()
    command = [sys.executable, "-P", "-m", "rigscope.tools.suite.step"]
    # In a session of its own, so that Ctrl-C reaches it only once, through this process.
    reading_end, writing_end = os.pipe()  # not a file, because the disk may be full
    with open(reading_end, "rb") as stdin:  # noqa: PTH123 - a descriptor, and no path
        child = subprocess.Popen(
            command, stdin=stdin, stdout=subprocess.PIPE, start_new_session=True
        )
    with suppress(BrokenPipeError), open(writing_end, "wb") as pipe:  # noqa: PTH123
        pipe.write(order)
    with child:
        output, is_told = None, False
        while output is None:
            if interrupts.is_pending() and not is_told:
                child.send_signal(signal.SIGTERM)
                is_told = True
            with suppress(subprocess.TimeoutExpired):
                output = child.communicate(timeout=_POLL_SECONDS)[0]
    try:
        return child.returncode, parse_records(output)
    except RecordError:  # it ended before it could print, and has said why
        return child.returncode or 1, []


def _key(step: Step) -> str:
    return _digest([step.command_line(), step.repeat, step.twins])


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(redact(msgspec.to_builtins(value)))).hexdigest()[:16]
