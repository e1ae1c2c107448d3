"""The address of an Ollama server."""

from rigscope.servers.urls import parse_url

_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 11434


def server_url(text: str, *, strict: bool = False) -> str:
    """The base URL for any spelling that Ollama itself accepts in OLLAMA_HOST.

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
    # People often paste an address that ends in /v1 or /api. The base URL is the part before it.
    path = url.path.removesuffix("/v1").removesuffix("/api")
    return f"{url.scheme}://{url.credentials}{url.authority}{path}"
