"""Where runs are sent, and how that ended. Apart from `push`, whose HTTP client is slow to load."""

from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from rigscope_exporter.common.errors import UsageError


class Delivery(NamedTuple):
    run_id: str
    url: str
    outcome: Literal["pushed", "undelivered", "rejected"]
    reason: str = ""


def exporter_url(text: str) -> str:
    """The base URL of an exporter, from what a user typed."""
    url = text.strip().rstrip("/")
    url = url if "://" in url else f"http://{url}"
    try:
        parts = urlsplit(url)
        valid = parts.scheme in {"http", "https"} and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.query or parts.fragment:
        raise UsageError(f"{text!r} is no exporter's URL. Give one like http://127.0.0.1:24835.")
    if "@" in parts.netloc:
        raise UsageError(
            "An exporter's URL is kept on disk, so it takes no password. Set RIGSCOPE_TOKEN."
        )
    return url


def is_same_exporter(url: str, other: str) -> bool:
    def identity(text: str) -> tuple[object, ...]:
        parts = urlsplit(text)
        host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname
        return parts.scheme, host, parts.port or {"http": 80}.get(parts.scheme, 443), parts.path

    try:
        return identity(url) == identity(other)
    except ValueError:  # a damaged outbox may hold anything
        return False
