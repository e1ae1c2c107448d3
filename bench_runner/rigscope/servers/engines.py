"""Asks a running server for its engine and model.

Only selected facts are kept, because a server's full settings may include its API key.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import requests

from rigscope.servers.configs.facts import model_facts
from rigscope.servers.http import cause_of, session_for
from rigscope.servers.ollama.client import Client, OllamaError
from rigscope.servers.ollama.describe import describe_model
from rigscope_exporter.common.errors import UsageError

_TIMEOUT_SECONDS = (3, 10)
_Facts = dict[str, Any]


class _Server:
    def __init__(self, session: requests.Session, url: str) -> None:
        self._session, self.url = session, url
        self.refused = False

    def text(self, path: str) -> str:
        """The reply's body, or an empty string if the server does not have this route."""
        response = self._session.get(
            self.url + path, timeout=_TIMEOUT_SECONDS, allow_redirects=False
        )
        self.refused |= response.status_code in {401, 403}
        return response.text if response.status_code == requests.codes.ok else ""

    def json(self, path: str) -> dict[str, Any]:
        with suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(self.text(path)), dict):
                return found
        return {}

    def listed_model(self) -> dict[str, Any]:
        match self.json("/v1/models"):
            case {"data": [dict() as first, *_]}:
                return first
        return {}


def ask_server(
    session: requests.Session, url: str, model: str | None
) -> tuple[_Facts | None, bool]:
    """The facts of a known engine, or None; and whether any request needed an API key."""
    detectors: tuple[Callable[[_Server], _Facts | None], ...] = (
        _sglang,
        _llama_server,
        _vllm,
        lambda server: _ollama(server, model),
    )
    server = _Server(session, url)
    return next(filter(None, (detect(server) for detect in detectors)), None), server.refused


def describe_server(url: str, model: str | None, api_key: str = "") -> _Facts:
    """For an Ollama server, `model` says which of its models to describe."""
    with session_for(url) as session:
        if api_key:
            session.headers["Authorization"] = f"Bearer {api_key}"
            session.auth = lambda request: request  # or ~/.netrc would replace the key
        try:
            facts, refused = ask_server(session, url, model)
        except requests.RequestException as error:
            fix = "Start it, or check --from-server."
            raise UsageError(f"No server answers at {url} ({cause_of(error)}). {fix}") from None
    if facts is None and refused:
        raise UsageError(f"The server at {url} needs an API key. Put it in RIGSCOPE_API_KEY.")
    if facts is None:
        raise UsageError(
            f"{url} is not a ready Ollama, vLLM, SGLang or llama-server. Describe it with --config."
        )
    return facts


def _sglang(server: _Server) -> _Facts | None:
    info = server.json("/get_server_info") or server.json("/server_info")
    if "model_path" not in info:
        return None
    model = server.json("/get_model_info") or server.json("/model_info")
    more = {"model_info": model, "listed": server.listed_model()}
    return model_facts(info | more | {"engine": "sglang", "engine_version": info.get("version")})


def _llama_server(server: _Server) -> _Facts | None:
    props = server.json("/props")
    if "total_slots" not in props:
        return None
    listed = server.listed_model()
    found = {"model": listed.get("id"), "engine": "llama-server"}
    match props, listed:
        case {"default_generation_settings": {"n_ctx": context}}, {"meta": {"n_params": count}}:
            found |= {"context_length": context, "parameter_count": count}
    return model_facts(found | {"engine_version": props.get("build_info")})


def _vllm(server: _Server) -> _Facts | None:
    version = server.json("/version").get("version")
    if not version or not (listed := server.listed_model()):
        return None
    # The cache's settings are labels in /metrics. /server_info needs development mode.
    line = re.search(r"^vllm:cache_config_info\{(.*)\}", server.text("/metrics"), re.MULTILINE)
    cache = dict(re.findall(r'(\w+)="([^"]*)"', line[1])) if line else {}
    cache.pop("engine", None)  # this label is the engine's index, not its name
    full = server.json("/server_info?config_format=json").get("vllm_config")
    found = {"served_model_name": listed.get("id"), "max_model_len": listed.get("max_model_len")}
    return model_facts(cache | found | {"full": full, "engine": "vllm", "engine_version": version})


def _ollama(server: _Server, wanted: str | None) -> _Facts | None:
    if "version" not in server.json("/api/version"):
        return None
    try:
        with Client(server.url, _TIMEOUT_SECONDS[1]) as client:
            return describe_model(client, wanted)
    except OllamaError as error:
        raise UsageError(f"Cannot describe the Ollama server at {server.url}: {error}") from None
