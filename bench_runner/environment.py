"""The settings that commands and helper processes alike take from the environment."""

import os
import socket

from bench_runner.output.delivery import exporter_url
from exporter import DEFAULT_ADDRESS
from exporter.errors import UsageError

DEFAULT_PUSH_URL = f"http://{DEFAULT_ADDRESS}"


def push_url(given: str | None) -> str:
    return exporter_url(given or os.environ.get("RIGSCOPE_PUSH_URL") or DEFAULT_PUSH_URL)


def hostname(given: str | None) -> str:
    return given or os.environ.get("RIGSCOPE_HOSTNAME") or socket.gethostname()


def token(variable: str = "RIGSCOPE_TOKEN") -> str:
    text = os.environ.get(variable, "").strip()
    if not text.isprintable():
        raise UsageError(f"{variable} holds a line break or control character. Remove it.")
    return text
