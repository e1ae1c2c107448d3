"""Where the server is."""

import socket
from contextlib import suppress
from urllib.parse import urlsplit

import psutil

from exporter.addresses import is_loopback, join_host_port, parse_ip
from exporter.errors import UsageError

_DEFAULT_PORTS = {"": 11434, "http": 80, "https": 443}
_FORWARDERS = {"ssh", "sshd", "sshd-session", "kubectl", "cloudflared"}
_CONNECTABLE = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}  # noqa: S104 - not a bind


def server_url(text: str, *, strict: bool = False) -> str:
    """The base URL for any spelling that Ollama itself accepts in OLLAMA_HOST.

    Ollama takes a bad port for the default one, and so must we to find it. With `strict`, for a
    flag that Ollama never saw, that is an error instead.
    """
    scheme, _, rest = text.strip().strip("\"'").strip().rpartition("://")
    scheme = scheme.lower()
    authority, _, path = rest.partition("/")
    credentials, at, host = authority.rpartition("@")
    port = ""
    if parse_ip(host) is None and ":" in host:
        host, _, port = host.rpartition(":")
    host = host.strip("[]")
    good_port = port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536
    good_host = parse_ip(host) is not None or all(c.isalnum() or c in ".-_" for c in host)
    if scheme not in _DEFAULT_PORTS or not good_host or (strict and port and not good_port):
        raise UsageError(f"{text!r} is no server's address. Give one like http://127.0.0.1:11434.")
    number = int(port) if good_port else _DEFAULT_PORTS[scheme]
    # People paste the OpenAI-style address, or the API's; the native routes are beside those.
    path = f"/{path}".rstrip("/").removesuffix("/v1").removesuffix("/api")
    address = join_host_port(_CONNECTABLE.get(host, host), number)
    return f"{scheme or 'http'}://{credentials}{at}{address}{path}"


def remote_host(url: str) -> str | None:
    """The name of the server's machine, or None when that is this one."""
    host, port = urlsplit(url).hostname or "", urlsplit(url).port
    if is_loopback(host):
        return f"forwarded-port-{port}" if _is_forwarded(port) else None
    if host == socket.gethostname().lower():
        return None
    own = {parse_ip(a.address) for nic in psutil.net_if_addrs().values() for a in nic} - {None}
    try:
        addresses = {str(found[4][0]) for found in socket.getaddrinfo(host, None)}
    except (OSError, UnicodeError):
        return host
    return None if all(is_loopback(a) or parse_ip(a) in own for a in addresses) else host


def _is_forwarded(port: int | None) -> bool:
    """True if a tunnel listens there: the port is local, but the hardware behind it is not."""
    for process in psutil.process_iter(["name"]):
        if process.info["name"] in _FORWARDERS:
            with suppress(psutil.Error):
                sockets = process.net_connections("tcp")
                if any(s.status == psutil.CONN_LISTEN and s.laddr.port == port for s in sockets):
                    return True
    return False
