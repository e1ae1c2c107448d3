"""The server under test: its URL, and what every request to it carries."""

import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import requests

from rigscope.servers.api_paths import api_base, server_root
from rigscope.servers.http import cause_of, redirect_text
from rigscope.servers.urls import Url, parse_url
from rigscope.workloads.serving.endpoints.base import Endpoint
from rigscope.workloads.serving.endpoints.registry import ENDPOINTS
from rigscope.workloads.serving.endpoints.settings import DEFAULT_URL, RequestSettings
from rigscope.workloads.serving.load import credentials
from rigscope.workloads.serving.load.session import open_session
from rigscope.workloads.serving.load.tls import CERTIFICATE_ADVICE, Trust, is_certificate_error
from rigscope_exporter import __version__
from rigscope_exporter.common.errors import UsageError

CONNECT_SECONDS = 5

_READ_SECONDS = 20


@dataclass(frozen=True)
class Target:
    address: Url = field(repr=False)  # its path is the base of the API, such as /v1
    headers: Mapping[str, str] = field(repr=False)  # the key and the user's own headers
    request_head: bytes = field(repr=False)
    trust: Trust
    tls: ssl.SSLContext | None
    timeout_seconds: float
    model: str | None = None

    @property
    def url(self) -> str:
        """Without /v1, the query and the credentials, so it may be shown."""
        return self.address.origin + self.address.path.removesuffix("/v1")

    @property
    def root_url(self) -> str:
        """Where the server's own routes are, such as /metrics."""
        return self.address.origin + server_root(self.address.path)

    def api_url(self, path: str) -> str:
        """For use with `session`, which adds the query."""
        return self.address.origin + self.address.path + path

    def http_request(self, body: bytes) -> bytes:
        return b"%b\r\nContent-Length: %d\r\n\r\n%b" % (self.request_head, len(body), body)

    def mask_secrets(self, message: str) -> str:
        """A server may quote a header in its error message."""
        return credentials.mask(message, credentials.possible_secrets(self.address, self.headers))

    def session(self) -> requests.Session:
        return open_session(self.address, self.headers, self.trust)


def make_target(settings: RequestSettings) -> Target:
    """Contacts no server."""
    address = parse_url(settings.url, DEFAULT_URL)
    address = address._replace(path=api_base(address.path))
    trust = Trust.from_environment(insecure=settings.insecure)
    headers = credentials.user_headers(settings, address)
    return Target(
        address=address,
        headers=headers,
        request_head=_request_head(address, ENDPOINTS[settings.endpoint], headers),
        trust=trust,
        tls=trust.context() if address.scheme == "https" else None,
        timeout_seconds=settings.timeout,
        model=settings.model,
    )


def _api_path(address: Url, path: str) -> str:
    return f"{address.path}{path}?{address.query}" if address.query else address.path + path


def _request_head(address: Url, endpoint: Endpoint, headers: Mapping[str, str]) -> bytes:
    usual = {
        "Host": address.host_header,
        "User-Agent": f"rigscope/{__version__}",
        "Accept": endpoint.media_type,
        "Accept-Encoding": "identity",
        "Content-Type": "application/json",
    }
    lines = [f"POST {_api_path(address, endpoint.path)} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in {**usual, **headers}.items()]
    return os.fsencode("\r\n".join(lines))


def list_models(target: Target) -> list[str] | None:
    """None if the server answers, but not with a list of models."""
    url = target.api_url("/models")
    try:
        with target.session() as session:
            timeout = (CONNECT_SECONDS, _READ_SECONDS)
            response = session.get(url, timeout=timeout, allow_redirects=False)
    except requests.RequestException as error:
        advice = "Start it, or set --url."
        if is_certificate_error(error):
            advice = f"Set {CERTIFICATE_ADVICE}."
        raise UsageError(
            f"Cannot reach a server at {target.url} ({cause_of(error)}). {advice}"
        ) from None
    if response.status_code == requests.codes.unauthorized:
        raise UsageError(f"{target.url} needs a valid key. {credentials.KEY_ADVICE}")
    if response.status_code == requests.codes.unavailable:
        raise UsageError(f"{target.url} is not ready (HTTP 503). Wait until its model is loaded.")
    if response.is_redirect and not target.model:  # with a model, the run needs no list
        reason = target.mask_secrets(redirect_text(response.headers["Location"]))
        raise UsageError(f"Cannot list the models of {target.url}: {reason}.")
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        return [str(model["id"]) for model in response.json()["data"] or ()]
    return None
