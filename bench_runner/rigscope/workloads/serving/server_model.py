"""What a server reveals about its model's size, its threads and its slots."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import requests

from rigscope.results.views import Count, Positive, read_view
from rigscope.run.options import parse_path
from rigscope.servers.capacity import llama_threads, ollama_threads, process_capacity
from rigscope.servers.locality import remote_host, server_pids
from rigscope.servers.ollama.client import Client, OllamaError
from rigscope.servers.ollama.describe import find_installed
from rigscope.servers.routes import Routes, router_query
from rigscope.speed.ollama import shape_of_ollama
from rigscope.speed.shape import Shape
from rigscope.speed.sources import read_shape, shape_of_server
from rigscope.workloads.serving.load.target import Target, make_target
from rigscope.workloads.serving.settings import ServingSettings
from rigscope.workloads.token_limit.generation import resized
from rigscope_exporter.common.errors import UsageError

_TIMEOUT_SECONDS = 3


class _Props(msgspec.Struct):
    total_slots: Count = None
    model_path: str | None = None


class _Meta(msgspec.Struct):
    size: Positive = None


class _Status(msgspec.Struct):
    args: list[str] = []  # with which a router started the model's own server


class _Model(msgspec.Struct):
    meta: _Meta = msgspec.field(default_factory=_Meta)
    status: _Status = msgspec.field(default_factory=_Status)


def check_model_config(settings: ServingSettings) -> None:
    """Raises UsageError before the load starts, so that no run is wasted."""
    if settings.model_config:
        read_shape(parse_path(settings.model_config))


def describe_served_model(settings: ServingSettings, server: dict[str, Any]) -> Shape | None:
    """Adds `threads`, `slots` and `usable_cpus` to the server's facts, where they are known."""
    target, engine, shape = make_target(settings), server.get("engine"), None
    is_local = not remote_host(target.url)
    if engine and is_local:
        server |= process_capacity(server_pids(target.url), engine)
    with suppress(requests.RequestException, OllamaError, ValueError):
        if engine == "ollama":
            shape = _ask_ollama(target, server)
        elif engine == "llama-server":
            shape = _ask_llama_server(target, server, is_local=is_local)
    if settings.model_config:
        with suppress(UsageError):  # it was read before the run, and has since been changed
            given = read_shape(parse_path(settings.model_config), server)
            return resized(given, shape.weight_bytes if shape else None)
    return shape


def _ask_ollama(target: Target, server: dict[str, Any]) -> Shape | None:
    with Client(target.root_url, _TIMEOUT_SECONDS, target.session()) as client:
        listed = find_installed(target.model or "", client.installed())
        if listed is None:
            return None
        shown = client.show(listed.name)
    if threads := ollama_threads(shown):
        server["threads"] = threads
    return shape_of_ollama(listed, shown)


def _ask_llama_server(target: Target, server: dict[str, Any], *, is_local: bool) -> Shape | None:
    with target.session() as session:
        routes = Routes(session, target.root_url, target.model)
        props, listed = routes.json("/props"), routes.first_model()
        if props.get("role") == "router":
            listed = routes.named_model()
            props = routes.json("/props" + router_query(str(listed.get("id"))))
    facts, model = read_view(props, _Props), read_view(listed, _Model)
    if facts.total_slots:
        server["slots"] = facts.total_slots
    if threads := llama_threads(model.status.args):
        server["threads"] = threads
    size_bytes = model.meta.size
    if is_local and size_bytes and (path := Path(facts.model_path or "")).is_file():
        with suppress(UsageError):
            shape = read_shape(path)
            # In a container, the same path may be another file.
            if abs(shape.weight_bytes / size_bytes - 1) < 0.05:
                return shape
    return shape_of_server(server, size_bytes)
