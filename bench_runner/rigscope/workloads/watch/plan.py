"""Checks that the command or the process exists, and works out how to record it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import msgspec
import psutil

from rigscope.run.context import PlanContext
from rigscope.run.workload import Job
from rigscope.workloads.watch.identity import identify, program_of
from rigscope.workloads.watch.settings import WatchSettings
from rigscope_exporter.common.errors import UsageError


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
            raise UsageError(f"Cannot find process {settings.pid}. Check --pid.") from None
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
