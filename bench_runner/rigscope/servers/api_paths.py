"""Finds the base of an OpenAI-style API in the URL that a provider prints."""

import re

_ROUTES = re.compile(r"/(?:chat/completions|completions|embeddings|rerank|responses)$")
_TO_LAST_VERSION = re.compile(r"(.*)/v\d+(?:(?:alpha|beta)\d*)?(?:/|$)")
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/[^/]+$")


def api_base(path: str) -> str:
    """The path before `/chat/completions`. `/v1` is added only to a path that has no version."""
    if route := _ROUTES.search(path):
        return path[: route.start()]
    if _TO_LAST_VERSION.match(path):
        return path.removesuffix("/models")
    return path if _AZURE_DEPLOYMENT.search(path) else f"{path}/v1"


def server_root(base: str) -> str:
    """The path before a server's own routes, such as `/metrics`."""
    version = _TO_LAST_VERSION.match(base)
    return version[1] if version else base
