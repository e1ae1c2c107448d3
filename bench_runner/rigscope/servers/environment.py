"""The settings that commands and helper processes read from environment variables."""

import getpass
import os
import socket
from contextlib import suppress

from rigscope.servers.exporters import exporter_url, is_same_exporter
from rigscope_exporter import DEFAULT_ADDRESS
from rigscope_exporter.common.errors import UsageError

DEFAULT_PUSH_URL = f"http://{DEFAULT_ADDRESS}"


def push_url(given: str | None) -> str:
    return exporter_url(given or os.environ.get("RIGSCOPE_PUSH_URL") or DEFAULT_PUSH_URL)


def hostname(given: str | None) -> str:
    return given or os.environ.get("RIGSCOPE_HOSTNAME") or socket.gethostname()


def own_names() -> list[str]:
    """The host name and the user name."""
    names = [socket.gethostname()]
    with suppress(KeyError, OSError):  # a container's user may have no name
        names.append(getpass.getuser())
    return names


def token_for(url: str, push_address: str, other_variable: str | None = None) -> str:
    """RIGSCOPE_TOKEN goes only to the push address. Other exporters get that of --token-env."""
    other = token(other_variable) if other_variable else ""
    if other_variable and not other:
        raise UsageError(f"--token-env names {other_variable}, which is not set. Set it.")
    return (token() or other) if is_same_exporter(url, push_address) else other


def token(variable: str = "RIGSCOPE_TOKEN") -> str:
    text = os.environ.get(variable, "").strip()
    if not text.isprintable():
        raise UsageError(f"{variable} contains a line break or control character. Remove it.")
    return text
