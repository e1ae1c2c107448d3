"""The addresses of exporters, and the outcome of sending a run to one.

This is separate from `results.push`, whose HTTP client is slow to import.
"""

import re
from typing import Literal, NamedTuple

from rigscope.servers.urls import parse_url
from rigscope_exporter import DEFAULT_ADDRESS
from rigscope_exporter.common.errors import UsageError

_EXAMPLE = f"http://{DEFAULT_ADDRESS}"


class Delivery(NamedTuple):
    run_id: str
    url: str
    outcome: Literal["pushed", "undelivered", "rejected"]
    reason: str = ""


def is_address(text: str) -> bool:
    """Whether an argument looks like a URL or host:port, and not like a path, an id or a tag."""
    return bool(re.fullmatch(r"[\w.-]+:\d{4,5}", text)) or ("://" in text and "=" not in text)


def exporter_url(text: str) -> str:
    """The base URL of an exporter, from what a user typed."""
    url = parse_url(text, _EXAMPLE)
    if url.user is not None:
        raise UsageError(
            "An exporter's URL is saved on disk, so it must not contain a password. "
            "Set RIGSCOPE_TOKEN instead."
        )
    if url.query or url.fragment:
        raise UsageError(f"An exporter's URL must not contain ? or #. Give one like {_EXAMPLE}.")
    return f"{url.scheme}://{url.host_header}{url.path}"


def is_same_exporter(url: str, other: str) -> bool:
    def identity(text: str) -> tuple[object, ...]:
        parts = parse_url(text, _EXAMPLE)
        host = "127.0.0.1" if parts.host == "localhost" else parts.host
        return parts.scheme, host, parts.port, parts.path

    try:
        return identity(url) == identity(other)
    except UsageError:  # a damaged outbox file may contain anything
        return False
