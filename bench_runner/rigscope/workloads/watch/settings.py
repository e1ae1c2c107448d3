"""What `watch` is asked to run or attach to."""

from typing import Annotated, Any

from msgspec import Meta

from rigscope.run.settings import Option, Settings
from rigscope.workloads.watch.identity import Identity


class WatchSettings(Settings, frozen=True, kw_only=True):
    command: Annotated[
        tuple[str, ...], Option("The command to run.", "COMMAND", trailing=True)
    ] = ()
    pid: Annotated[
        Annotated[int, Meta(ge=1, lt=2**31)] | None,
        Option("Watch this running process and its children instead, until it ends.", "PID"),
    ] = None
    warmup: Annotated[
        float, Meta(ge=0, le=86_400), Option("Seconds at the start to leave out.", "S")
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
        # Only part of the process's life was watched, so it cannot be compared with a whole run.
        return load | {"attached": "true"} if self.pid else load
