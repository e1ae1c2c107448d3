"""Fits the settings to what the server and its model accept."""

from contextlib import suppress
from http import HTTPStatus
from typing import TypeVar

import numpy as np
import requests
from msgspec.structs import replace

from rigscope.servers.abilities import Abilities, ask_abilities
from rigscope.workloads.serving.endpoints.base import Prompt
from rigscope.workloads.serving.endpoints.registry import ENDPOINTS
from rigscope.workloads.serving.endpoints.settings import RequestSettings
from rigscope.workloads.serving.endpoints.writer import RequestWriter
from rigscope.workloads.serving.load.target import CONNECT_SECONDS, Target
from rigscope_exporter.common.errors import UsageError

_S = TypeVar("_S", bound=RequestSettings)

# The smallest change comes first.
_FIELDS_TO_LEAVE_OUT = (("max_tokens",), ("ignore_eos",), ("max_tokens", "ignore_eos"))
_INVALID_REQUEST = {HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY}
_SMALL_PROMPT = Prompt(b'"Say hello."', output_tokens=16, forces_length=True)


def fit_to_server(settings: _S, target: Target) -> _S:
    """Refuses a model that cannot do what is asked, and adds the length at which input is cut."""
    if settings.sends_images:
        dataset = settings.open_dataset()
        for model in (dataset and dataset.description.models) or [settings.model]:
            if _abilities(target, model).can_see is False:
                raise UsageError(
                    f"The model {model} cannot see images, so the run would measure only text. "
                    "Choose a vision model. llama-server also needs its --mmproj file."
                )
    if settings.generates_tokens:
        return settings
    abilities = _abilities(target, settings.model)
    if settings.endpoint == "rerank" and abilities.can_rerank is False:
        raise UsageError("Ollama has no rerank endpoint. Use llama-server, vLLM or SGLang.")
    return replace(settings, input_limit_tokens=abilities.input_limit_tokens)


def _abilities(target: Target, model: str | None) -> Abilities:
    with suppress(requests.RequestException), target.session() as session:
        return ask_abilities(session, target.root_url, model or "")
    return Abilities()


def accepted_settings(settings: _S, target: Target) -> _S | None:
    """After a refused warm-up: the settings without the fields that the server refuses.

    Each server words its errors differently, so this tries small requests instead of reading them.
    Returns None if those fields are not the cause.
    """
    if not settings.generates_tokens or settings.refused_fields:
        return None
    with suppress(requests.RequestException):
        if _status(settings, target) not in _INVALID_REQUEST:
            return None
        for fields in _FIELDS_TO_LEAVE_OUT:
            if _status(other := replace(settings, refused_fields=fields), target) == HTTPStatus.OK:
                return other
    return None


def _status(settings: RequestSettings, target: Target) -> int:
    body = RequestWriter(settings, np.random.default_rng()).request(_SMALL_PROMPT).body
    with target.session() as session:
        session.headers.setdefault("Content-Type", "application/json")
        response = session.post(
            target.api_url(ENDPOINTS[settings.endpoint].path),
            data=body,
            timeout=(CONNECT_SECONDS, target.timeout_seconds),
            allow_redirects=False,
        )
    return response.status_code
