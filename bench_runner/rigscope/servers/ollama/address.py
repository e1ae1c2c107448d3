"""The address of an Ollama server."""

from rigscope.servers.api_paths import api_base
from rigscope.servers.urls import Url, parse_url

_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 11434


def server_url(text: str, *, strict: bool = False) -> str:
    url = server_address(text, strict=strict)
    return f"{url.scheme}://{url.credentials}{url.authority}{url.path}"


def server_address(text: str, *, strict: bool = False) -> Url:
    """The server's root, for any spelling that Ollama itself accepts in OLLAMA_HOST.

    Given an invalid port, Ollama listens on the default port, so this function uses the default
    port too. Use `strict` for a flag, which Ollama never reads: an invalid port is then an error.
    """
    url = parse_url(
        text,
        f"http://{_DEFAULT_HOST}:{_DEFAULT_PORT}",
        default_host=_DEFAULT_HOST,
        default_port=_DEFAULT_PORT,
        ignore_bad_port=not strict,
    )
    # People often paste an address that ends in /api, in /v1, or in one of their routes.
    return url._replace(path=api_base(url.path).removesuffix("/v1").removesuffix("/api"))
