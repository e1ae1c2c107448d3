"""What every HTTP client in the runner shares."""

import os
from http import HTTPStatus
from urllib.parse import urlsplit

import requests

from rigscope_exporter import __version__
from rigscope_exporter.common.addresses import is_loopback

_EXPORTER_TIMEOUT_SECONDS = (3, 15)  # to connect, to answer


def session_for(url: str) -> requests.Session:
    session = requests.Session()
    session.headers["User-Agent"] = f"rigscope/{__version__}"
    # Otherwise even requests to 127.0.0.1 would go through HTTP_PROXY.
    session.trust_env = not is_loopback(urlsplit(url).hostname or "")
    session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True  # also applies on loopback
    return session


def root_cause(error: BaseException) -> BaseException:
    """The innermost of the errors that requests and urllib3 wrap around one another."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def cause_of(error: BaseException) -> str:
    """A short reason, such as `Connection refused`."""
    if isinstance(error, requests.Timeout):
        return "timed out"
    error = root_cause(error)
    return getattr(error, "strerror", None) or str(error)[:200] or type(error).__name__


def error_text(response: requests.Response) -> str:
    """The status, and the `error` of a JSON reply. Any other body may be a whole web page."""
    try:
        return f"HTTP {response.status_code}: {response.json()['error']}"
    except (ValueError, KeyError, TypeError, requests.RequestException):
        return f"HTTP {response.status_code} {response.reason}"


def refusal_text(response: requests.Response, token: str) -> str:
    """Why an exporter that was asked for data did not give it."""
    if response.status_code == HTTPStatus.UNAUTHORIZED and not token:
        return (
            "it needs a token. RIGSCOPE_TOKEN goes only to the push address, so name the "
            "variable that holds this exporter's token with --token-env"
        )
    return error_text(response)


def call_exporter(
    method: str, url: str, path: str, token: str, body: bytes = b""
) -> requests.Response:
    def authorise(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token}".encode().decode("latin-1")
        return request

    with session_for(url) as session:
        return session.request(
            method,
            f"{url}/api/v1/{path}",
            data=body,
            headers={"Content-Type": "application/json"},
            auth=authorise if token else None,  # as `auth`, or ~/.netrc would replace it
            timeout=_EXPORTER_TIMEOUT_SECONDS,
            allow_redirects=False,
        )


def json_field(response: requests.Response, name: str) -> object:
    try:
        return response.json()[name] if response.ok else None
    except (ValueError, KeyError, TypeError):
        return None
