"""Who may use the runs API."""

import hmac
from collections.abc import Mapping
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

from rigscope_exporter.common.addresses import is_loopback, parse_ip

_FIX = "Set RIGSCOPE_TOKEN to the same secret for the exporter and for the caller."
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")


class Refusal(NamedTuple):
    status: HTTPStatus
    message: str


class AccessRule(NamedTuple):
    token: str = ""
    published_address: str = ""  # where a container's port is published; empty outside one

    def check(self, peer: str, headers: Mapping[str, str]) -> Refusal | None:
        """None if the request may go on."""
        headers = {name.lower(): value for name, value in headers.items()}
        if self.token:
            if self.has_token(headers.get("authorization", "")):
                return None
            message = (
                "This exporter's token is missing or wrong. Set RIGSCOPE_TOKEN to it, or send the "
                "header `Authorization: Bearer TOKEN`."
            )
            return Refusal(HTTPStatus.UNAUTHORIZED, message)
        # A proxy on this machine makes anyone look local.
        if not self._is_local(peer) or any(name in headers for name in _PROXY_HEADERS):
            return Refusal(HTTPStatus.FORBIDDEN, f"Only local callers may do this. {_FIX}")
        sent_by_page = "origin" in headers or headers.get("sec-fetch-site", "none") != "none"
        if sent_by_page or not self._is_own_name(headers.get("host", "localhost")):
            message = (
                "The request was refused because a web page could have sent it. "
                f"Call 127.0.0.1 directly, or use a token. {_FIX}"
            )
            return Refusal(HTTPStatus.FORBIDDEN, message)
        return None

    def has_token(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        pair = (text.encode(errors="replace") for text in (given.strip(), self.token))
        return hmac.compare_digest(*pair) and bool(self.token) and scheme.lower() == "bearer"

    def _is_local(self, peer: str) -> bool:
        address = parse_ip(peer)
        if address is None:
            return False
        # In Docker, local callers arrive from the bridge's address. They are surely local only
        # if the port is published on loopback.
        return address.is_loopback or (is_loopback(self.published_address) and address.is_private)

    def _is_own_name(self, host_header: str) -> bool:
        """False for a name that an attacker's DNS could have pointed here."""
        try:
            host = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        is_service_name = bool(self.published_address) and "." not in host
        return is_loopback(host) or parse_ip(host) is not None or is_service_name
