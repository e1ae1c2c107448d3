"""The server: where it is, how to address it, and which models it has."""

import base64
import os
import re
import resource
import socket
import ssl
import time
import warnings
from contextlib import suppress
from urllib.parse import SplitResult, quote, unquote, urlsplit

import requests
from urllib3.exceptions import InsecureRequestWarning

from rigscope.servers import environment
from rigscope.servers.http import cause_of, session_for
from rigscope.workloads.serving.replies import KEY_ADVICE
from rigscope.workloads.serving.settings import MOST_STREAMS, ServingSettings
from rigscope.workloads.serving.values import parse_headers
from rigscope_exporter import __version__
from rigscope_exporter.common.addresses import join_host_port
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import MASK

_OPENAI_URL = "https://api.openai.com"
_PORTS = {"http": 80, "https": 443}
_ROUTES = {"chat": "/chat/completions", "completions": "/completions"}
_SPARE_FILES = 64
_ASKING_SECONDS = (5, 20)
_LEAST_SECRET_CHARACTERS = 6


def key_variable(settings: ServingSettings) -> str | None:
    if (named := settings.api_key_env) and not environment.token(named):
        raise UsageError(
            "The variable is empty. Export the key in it, and give its name to --api-key-env"
        )
    usual = ["RIGSCOPE_API_KEY"]
    # That key is in many shells for other programs' sake, so it goes only where they send it.
    home = _origin(os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL)
    if home and home == _origin(settings.url) and not settings.insecure:
        usual.append("OPENAI_API_KEY")
    return named or next(filter(environment.token, usual), None)


def _split(url: str) -> SplitResult:
    return urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")


def _origin(url: str) -> tuple[str, str | None, int] | None:
    try:
        parts = _split(url)
        return parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme]
    except (ValueError, KeyError):
        return None


def raise_file_limit() -> int:
    """As far as it goes. Returns how many streams fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MOST_STREAMS + _SPARE_FILES
    for limit in (wanted, hard, 10_240):  # macOS allows less than its hard limit says
        if soft < limit <= wanted:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
                soft = limit
    return max(1, min(soft, wanted) - _SPARE_FILES)


class Target:
    def __init__(self, settings: ServingSettings) -> None:
        text = settings.url.strip()
        try:
            parts = _split(text)
            self.host = (parts.hostname or "").encode("idna").decode()
            self.port = parts.port or _PORTS[parts.scheme]
        except (ValueError, KeyError):
            self.host = ""
        if not self.host or parts.scheme not in {"http", "https"} or not text.isprintable():
            raise UsageError(f"{text!r} is no server's URL. Give one like http://127.0.0.1:8000.")
        self.host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)  # noqa: S104
        self.address = self.host
        path = quote(parts.path.rstrip("/"), safe="/%:@")
        base = path.removesuffix(_ROUTES["chat"]).removesuffix(_ROUTES["completions"])
        base += "/v1" * (base == path and not base.endswith("/v1"))
        authority = join_host_port(self.host, self.port)
        self.url = f"{parts.scheme}://{authority}{base.removesuffix('/v1')}"
        self._query = f"?{quote(parts.query, safe='=&%')}" if parts.query else ""
        self._models_url = f"{parts.scheme}://{authority}{base}/models{self._query}"
        self._verify = not settings.insecure and (
            os.environ.get("SSL_CERT_FILE") or os.environ.get("REQUESTS_CA_BUNDLE") or True
        )
        self.tls = self._tls_context() if parts.scheme == "https" else None
        self.timeout_seconds = settings.timeout
        self.most_streams = raise_file_limit()
        self.keeps_connections, self.round_trip_seconds = True, 0.0

        self._headers, self._password = {}, unquote(parts.password or "")
        if parts.username is not None:
            pair = f"{unquote(parts.username)}:{self._password}"
            self._headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        elif variable := key_variable(settings):
            self._headers["Authorization"] = f"Bearer {environment.token(variable)}"
        self._headers |= parse_headers(settings.header)
        usual = {
            "Host": authority.removesuffix(":443" if self.tls else ":80"),
            "User-Agent": f"rigscope/{__version__}",
            "Accept": "text/event-stream",
            "Accept-Encoding": "identity",
            "Content-Type": "application/json",
        }
        lines = [f"POST {base}{_ROUTES[settings.endpoint]}{self._query} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in (usual | self._headers).items()]
        self._head = os.fsencode("\r\n".join(lines))

    def request(self, body: bytes) -> bytes:
        return b"%b\r\nContent-Length: %d\r\n\r\n%b" % (self._head, len(body), body)

    def conceal(self, message: str) -> str:
        """A server may quote a header in its complaint."""
        for word in [
            *" ".join(self._headers.values()).split(),
            *re.findall(r"=([^&]*)", self._query),
            *map(unquote, re.findall(r"=([^&]*)", self._query)),
            self._password,
        ]:
            if len(word) >= _LEAST_SECRET_CHARACTERS and word != "Bearer":
                message = message.replace(word, MASK)
        return message

    def session(self) -> requests.Session:
        """For questions about the server. Like the load itself, it goes through no proxy."""
        session = session_for(self.url)
        session.trust_env = False
        session.verify = self._verify
        if self._verify is True:
            system = ssl.get_default_verify_paths()
            session.verify = system.cafile or system.capath or True
        elif not self._verify:
            warnings.simplefilter("ignore", InsecureRequestWarning)
        session.headers.update({name: os.fsencode(v) for name, v in self._headers.items()})
        session.headers["Connection"] = "close"  # an idle one holds a thread of llama-server's
        return session

    def find_address(self) -> None:
        """Once, so that no request waits for DNS or tries ::1 first."""
        started = time.monotonic()
        with (
            suppress(OSError),
            socket.create_connection((self.host, self.port), _ASKING_SECONDS[0]) as probe,
        ):
            self.address = probe.getpeername()[0]
            self.round_trip_seconds = time.monotonic() - started

    def list_models(self) -> list[str] | None:
        """None if the server is there and does not say."""
        try:
            with self.session() as session:
                response = session.get(
                    self._models_url, timeout=_ASKING_SECONDS, allow_redirects=False
                )
        except requests.RequestException as error:
            cure = "Start it, or set --url."
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                cure = "Set SSL_CERT_FILE to its authority, or add --insecure."
            raise UsageError(
                f"Cannot reach a server at {self.url} ({cause_of(error)}). {cure}"
            ) from None
        if response.status_code == requests.codes.unauthorized:
            raise UsageError(f"{self.url} wants a valid key. {KEY_ADVICE}")
        if response.status_code == requests.codes.unavailable:
            raise UsageError(f"{self.url} is not ready (HTTP 503). Wait until its model is loaded.")
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            return [str(model["id"]) for model in response.json()["data"] or ()]
        return None

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(
                cafile=self._verify if isinstance(self._verify, str) else None
            )
        except OSError as error:
            raise UsageError(f"Cannot read the certificates in {self._verify}: {error}.") from None
        if not self._verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
