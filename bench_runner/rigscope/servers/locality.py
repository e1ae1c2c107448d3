"""Whether a server is on this machine, and which process it is."""

import socket
from contextlib import suppress
from urllib.parse import urlsplit

import psutil

from rigscope_exporter.common.addresses import is_loopback, parse_ip

_FORWARDERS = {"ssh", "sshd", "sshd-session", "kubectl", "cloudflared"}
_PROXIES = (
    "docker",
    "com.docker",
    "rootless",
    "slirp",
    "pasta",
    "socat",
    "nginx",
    "haproxy",
    "envoy",
    "caddy",
    "traefik",
    "httpd",
    "apache",
)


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


def server_pids(url: str) -> list[int]:
    """The processes that listen at a local URL. Empty if they are hidden, or are only proxies."""
    port = urlsplit(url).port
    with suppress(psutil.Error, OSError):
        listening = (s for s in psutil.net_connections("tcp") if s.status == psutil.CONN_LISTEN)
        pids = {s.pid for s in listening if s.laddr and s.laddr.port == port and s.pid}
        return [pid for pid in pids if not psutil.Process(pid).name().startswith(_PROXIES)]
    return []
