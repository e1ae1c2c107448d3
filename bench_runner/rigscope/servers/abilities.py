"""Asks a server what one of its models can do."""

from contextlib import suppress
from typing import NamedTuple

import requests

from rigscope.servers.ollama.client import Client, OllamaError
from rigscope.servers.routes import TIMEOUT_SECONDS, Routes


class Abilities(NamedTuple):
    """None means that the server does not say."""

    can_see: bool | None = None
    can_rerank: bool | None = None
    input_limit_tokens: int | None = None  # the server cuts a longer text, and reports no error


def ask_abilities(session: requests.Session, url: str, model: str) -> Abilities:
    server = Routes(session, url, model)
    match server.json("/props"):  # llama-server
        case {"modalities": {"vision": bool() as can_see}}:
            return Abilities(can_see)
    match server.named_model():  # llama-server in router mode, and some gateways
        case {"architecture": {"input_modalities": list() as kinds}}:
            return Abilities("image" in kinds)
    match server.json("/get_model_info") or server.json("/model_info"):  # SGLang
        case {"has_image_understanding": bool() as can_see}:
            return Abilities(can_see)
    if "version" in server.json("/api/version"):
        with suppress(OllamaError):
            return _ollama_abilities(Client(url, TIMEOUT_SECONDS[1], session), model)
    return Abilities()


def _ollama_abilities(client: Client, model: str) -> Abilities:
    shown = client.show(model)
    names = {model.lower(), f"{model.lower()}:latest"}
    limits = [
        *(loaded.context_length for loaded in client.loaded() if loaded.name.lower() in names),
        shown.context_setting,
        shown.info("{architecture}.context_length"),
    ]
    return Abilities(
        can_see=None if shown.capabilities is None else "vision" in shown.capabilities,
        can_rerank=False,
        input_limit_tokens=min((n for n in limits if isinstance(n, int) and n > 0), default=None),
    )
