"""Where runs are sent, and how that ended. Apart from `push`, whose HTTP client is slow to load."""

from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from exporter.errors import UsageError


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
