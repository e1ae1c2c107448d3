"""Where the server is."""

from rigscope_exporter.common.addresses import join_host_port, parse_ip
from rigscope_exporter.common.errors import UsageError

_DEFAULT_PORTS = {"": 11434, "http": 80, "https": 443}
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
