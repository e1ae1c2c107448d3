"""What every HTTP client in the runner shares."""

import os
from urllib.parse import urlsplit

import requests

from exporter import __version__
from exporter.addresses import is_loopback


def session_for(url: str) -> requests.Session:
    session = requests.Session()
    session.headers["User-Agent"] = f"rigscope/{__version__}"
    # HTTP_PROXY would otherwise take even 127.0.0.1 to the proxy.
    session.trust_env = not is_loopback(urlsplit(url).hostname or "")
    session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True  # wanted even on loopback
    return session


def cause_of(error: BaseException) -> str:
    """The few words at the bottom of requests' nested errors, such as `Connection refused`."""
    if isinstance(error, requests.Timeout):
        return "timed out"
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error)[:200] or type(error).__name__


def error_text(response: requests.Response) -> str:
    """The status, and the `error` of a JSON reply. Any other body may be a whole web page."""
    try:
        return f"HTTP {response.status_code}: {response.json()['error']}"
    except (ValueError, KeyError, TypeError, requests.RequestException):
        return f"HTTP {response.status_code} {response.reason}"
