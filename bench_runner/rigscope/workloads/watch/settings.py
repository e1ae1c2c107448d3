"""What `watch` is asked to run or attach to."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import psutil
from msgspec import Meta

from rigscope.run.context import PlanContext
from rigscope.run.settings import Option, Settings
from rigscope.run.workload import Job
from rigscope.workloads.watch.identity import Identity, identify, program_of
from rigscope_exporter.common.errors import UsageError


class WatchSettings(Settings, frozen=True, kw_only=True):
    command: Annotated[tuple[str, ...], Option("What to run.", "COMMAND", trailing=True)] = ()
    pid: Annotated[
        Annotated[int, Meta(ge=1, lt=2**31)] | None,
        Option("Watch this running process and its children instead, until it ends.", "PID"),
    ] = None
    warmup: Annotated[
        float, Meta(ge=0, le=86_400), Option("Seconds at the start that do not count.", "S")
    ] = 0.0
    record_command: Annotated[
        bool, Option("Record every argument, except those that are recognised as secrets.")
    ] = False
    identity: Identity = Identity([], "")  # set by `plan`

    def params(self) -> dict[str, Any]:
        params = {"command": self.identity.words, "pid": self.pid, "warmup": self.warmup}
        return {name: value for name, value in params.items() if value is not None}

    def load(self) -> dict[str, Any]:
        load = {"command": self.identity.digest}
        # Its duration and energy are those of a part, so they cannot be compared with a whole run.
        return load | {"attached": "true"} if self.pid else load


def check(settings: WatchSettings) -> None:
    if bool(settings.command) == bool(settings.pid):
        raise UsageError("Give either `-- COMMAND...` or --pid.")


def plan(asked: Sequence[WatchSettings], context: PlanContext) -> list[Job[WatchSettings]]:
    (settings,) = asked
    check(settings)
    words = settings.command
    if settings.pid:
        try:
            process = psutil.Process(settings.pid)
            words = tuple(process.cmdline() or [process.name()])
        except psutil.Error:
            raise UsageError(
                f"There is no process {settings.pid} to be seen. Check --pid."
            ) from None
    elif not shutil.which(words[0]):
        program = program_of(words)
        if " " in words[0] or "=" in words[0]:
            raise UsageError(
                f"Cannot run '{program} ...': it is not the name of a program. "
                "For a line that needs a shell, use `-- sh -c '...'`."
            )
        raise UsageError(f"Cannot run {program!r}: there is no such program. Check PATH.")
    identity = identify(words, context.options.data_dir, keep_values=settings.record_command)
    identified = msgspec.structs.replace(settings, command=words, identity=identity)
    return [Job(Path(program_of(words)).name or "command", identified)]
