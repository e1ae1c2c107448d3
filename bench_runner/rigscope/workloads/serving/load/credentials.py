"""Which key a server is sent, and how secrets are kept out of messages."""

import base64
import os
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from rigscope.servers import environment
from rigscope.servers.urls import Url, parse_url
from rigscope.workloads.serving.values import Header
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import MASK

if TYPE_CHECKING:  # `rigscope announce` should not import the endpoints and NumPy
    from rigscope.workloads.serving.endpoints.settings import RequestSettings

KEY_ADVICE = "Set RIGSCOPE_API_KEY to the server's key, or name its variable with --api-key-env."

_OPENAI_URL = "https://api.openai.com"
_LEAST_SECRET_CHARACTERS = 6


class ServerAccess(NamedTuple):
    """The same flags as in `RequestSettings`, for a command that sends no load."""

    url: str
    api_key_env: str | None
    header: tuple[Header, ...]
    insecure: bool


def key_variable(settings: "RequestSettings | ServerAccess") -> str | None:
    """The name of the environment variable that holds the key for this server."""
    if (named := settings.api_key_env) and not environment.token(named):
        raise UsageError(
            "The variable that --api-key-env names is empty. Export the key in it, and give "
            "--api-key-env the name of the variable, not the key."
        )
    usual = ["RIGSCOPE_API_KEY"]
    # Many shells hold this key for other programs, so it goes only where those would send it.
    openai = _origin(os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL)
    if openai and openai == _origin(settings.url) and not settings.insecure:
        usual.append("OPENAI_API_KEY")
    return named or next(filter(environment.token, usual), None)


def _origin(url: str) -> str | None:
    try:
        return parse_url(url, _OPENAI_URL).origin
    except UsageError:
        return None


def user_headers(settings: "RequestSettings | ServerAccess", url: Url) -> dict[str, str]:
    """The Authorization header, if there is a password or a key, and each --header."""
    headers = {}
    if url.user is not None:
        login = base64.b64encode(f"{url.user}:{url.password}".encode()).decode()
        headers["Authorization"] = f"Basic {login}"
    elif variable := key_variable(settings):
        headers["Authorization"] = f"Bearer {environment.token(variable)}"
    return headers | {header.name: header.value for header in settings.header}


def possible_secrets(url: Url, headers: Mapping[str, str]) -> list[str]:
    query_values = re.findall(r"=([^&]*)", url.query)
    words = " ".join(headers.values()).split()
    words += [*query_values, *map(unquote, query_values), url.password]
    return [word for word in words if len(word) >= _LEAST_SECRET_CHARACTERS and word != "Bearer"]


def mask(message: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        message = message.replace(secret, MASK)
    return message
