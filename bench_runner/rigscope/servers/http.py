"""What every HTTP client in the runner shares."""

import os
import re
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter

from rigscope_exporter import __version__
from rigscope_exporter.common.addresses import is_loopback

_EXPORTER_TIMEOUT_SECONDS = (3, 15)  # to connect, to answer


class _Adapter(HTTPAdapter):
    def send(self, request: requests.PreparedRequest, *args: Any, **more: Any) -> requests.Response:
        # A server that is asked to close need not confirm it. urllib3 would then send the next
        # request on that connection, and lose it.
        if request.headers.get("Connection") == "close":
            self.poolmanager.clear()
        return super().send(request, *args, **more)


def session_for(url: str) -> requests.Session:
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, _Adapter())
    session.headers["User-Agent"] = f"rigscope/{__version__}"
    # Otherwise even requests to 127.0.0.1 would go through HTTP_PROXY.
    session.trust_env = not is_loopback(urlsplit(url).hostname or "")
    session.verify = authority_file("REQUESTS_CA_BUNDLE") or True  # also applies on loopback
    session.auth = _login_from_url
    return session


def authority_file(variable: str) -> str | None:
    """The file of a private certificate authority, if the user has named one.

    `variable` is the one that the caller's messages name. The system may have set the other.
    """
    names = (variable, "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
    return next(filter(None, map(os.environ.get, names)), None)


def _login_from_url(request: requests.PreparedRequest) -> requests.PreparedRequest:
    """A session without `auth` would send a password from ~/.netrc, even in place of a key."""
    request.prepare_auth(None)
    return request


def redirect_text(location: str, flag: str = "--url") -> str:
    """The address is shown without its login and query, which may hold a key."""
    address = re.sub(r"(?<=//)[^/?#]*@|[?#].*", "", location)[:200]
    return (
        f"the server redirects to {address}. Redirects are not followed, because the key would go "
        f"along. If you trust that address, use it in {flag}"
    )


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
    if response.is_redirect:
        return (
            f"HTTP {response.status_code}: {redirect_text(response.headers['Location'], 'the URL')}"
        )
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
            auth=authorise if token else None,
            timeout=_EXPORTER_TIMEOUT_SECONDS,
            allow_redirects=False,
        )


def json_field(response: requests.Response, name: str) -> object:
    try:
        return response.json()[name] if response.ok else None
    except (ValueError, KeyError, TypeError):
        return None
