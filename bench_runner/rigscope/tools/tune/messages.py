"""What a tuning and its server's supervisor tell each other."""

from typing import NamedTuple


class Launch(NamedTuple):
    command: list[str]
    env: dict[str, str]
    stop: list[str]  # empty if signals are enough
    log: str


class Started(NamedTuple):
    pid: int


class Ended(NamedTuple):
    """The server ended by itself."""

    status: int | None  # negative for a signal; None if it could not be started
    error: str = ""
