"""Parses the address of a server as a user types it."""

import re
from typing import NamedTuple

from rigscope_exporter.common.addresses import join_host_port, parse_ip
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact_text

_STANDARD_PORTS = {"http": 80, "https": 443}
# A server that listens on all addresses is reached through loopback.
_WILDCARD_HOSTS = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # noqa: S104 - nothing is bound here
_HOST_NAME = re.compile(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?", re.ASCII)
_SCHEME_AND_REST = re.compile(r"(?:([^/?#@]*)://)?([^/?#]*@)?([^/?#]*)(.*)", re.DOTALL)


class Url(NamedTuple):
    scheme: str  # http or https
    host: str  # ASCII and lower case; an IPv6 address has no brackets
    port: int
    path: str = ""  # percent-encoded, with no slash at its end
    query: str = ""  # percent-encoded, without the question mark
    fragment: str = ""
    user: str | None = None  # decoded; None if the URL has no credentials
    password: str = ""  # decoded
    credentials: str = ""  # `user:password@` as it stands in a URL, or empty

    @property
    def authority(self) -> str:
        """The host and the port, such as `[::1]:8000`."""
        return join_host_port(self.host, self.port)

    @property
    def host_header(self) -> str:
        """The host, with the port only if it is not the standard one of the scheme."""
        return self.authority.removesuffix(f":{_STANDARD_PORTS[self.scheme]}")

    @property
    def origin(self) -> str:
        """Such as `http://box:80`. It has no credentials, so it may be shown and stored."""
        return f"{self.scheme}://{self.authority}"


def parse_url(
    text: str,
    example: str,
    *,
    default_host: str = "",
    default_port: int | None = None,
    ignore_bad_port: bool = False,
) -> Url:
    """Raises a UsageError that names the fault and shows `example`, which is a valid URL.

    The default scheme is http. `default_port` applies only to text without a scheme, because
    `http://host` always means port 80. `ignore_bad_port` treats a bad port as a missing one,
    as Ollama does for OLLAMA_HOST.
    """
    try:
        return _parse(text, default_host, default_port, ignore_bad_port=ignore_bad_port)
    except ValueError as error:
        raise UsageError(
            f"{redact_text(text)!r} is not a valid URL: {error}. Give one like {example}."
        ) from None


def _parse(text: str, default_host: str, default_port: int | None, *, ignore_bad_port: bool) -> Url:
    from yarl import URL  # noqa: PLC0415 - `rigscope --help` must stay quick

    text = text.strip().strip("\"'").strip()
    parts = _SCHEME_AND_REST.fullmatch(text)
    if not parts or not text.isprintable():
        raise ValueError("it contains a control character")
    typed_scheme, credentials, address, rest = parts.groups("")
    scheme = typed_scheme.lower() or "http"
    if scheme not in _STANDARD_PORTS:
        raise ValueError("it must begin with http:// or https://")
    host, typed_port = _split_address(address)
    port = _STANDARD_PORTS[scheme] if typed_scheme else default_port or _STANDARD_PORTS[scheme]
    if re.fullmatch(r"[0-9]{1,5}", typed_port) and 0 < int(typed_port) < 65536:
        port = int(typed_port)
    elif typed_port and not ignore_bad_port:
        raise ValueError("its port must be a number from 1 to 65535")
    try:
        url = URL(f"{scheme}://{credentials}{join_host_port(host or default_host, port)}{rest}")
        host = url.raw_host or ""
    except ValueError:
        host = ""
    if not (parse_ip(host) or _HOST_NAME.fullmatch(host)):
        raise ValueError("it has no valid host name or IP address")
    login = url.raw_authority.rpartition("@")[0]
    return Url(
        scheme=scheme,
        host=_WILDCARD_HOSTS.get(host, host),
        port=port,
        path=url.raw_path.rstrip("/"),
        query=url.raw_query_string,
        fragment=url.fragment,
        user=(url.user or "") if credentials else None,
        password=url.password or "",
        credentials=f"{login}@" if login else "",
    )


def _split_address(address: str) -> tuple[str, str]:
    """The host and the port. Unlike yarl, this accepts an IPv6 address without brackets."""
    if parse_ip(address) is not None or ":" not in address:
        return address.strip("[]"), ""
    host, _, port = address.rpartition(":")
    return host.strip("[]"), port
