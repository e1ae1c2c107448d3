"""Tells a mistyped --model from a name that the server takes although it does not list it."""

from contextlib import suppress
from http import HTTPStatus
from pathlib import PurePath
from typing import Any

import requests

from rigscope.workloads.serving.endpoints.registry import ENDPOINTS
from rigscope.workloads.serving.load.target import CONNECT_SECONDS, Target
from rigscope.workloads.serving.models import is_listed, shown_names
from rigscope.workloads.serving.settings import ServingSettings
from rigscope_exporter.common.errors import UsageError, did_you_mean

_NO_MODEL = "rigscope-no-such-model"
_REPLY_SECONDS = 20
_REFUSALS = {HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_ENTITY}
_SMALLEST_REQUESTS: dict[str, dict[str, Any]] = {
    "chat": {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1},
    "completions": {"prompt": "Hi", "max_tokens": 1},
    "embeddings": {"input": "Hi"},
    "rerank": {"query": "Hi", "documents": ["Hi"]},
}


def check_model_name(settings: ServingSettings, listed: list[str] | None, target: Target) -> None:
    """A gateway may have aliases that it does not list, and llama-server answers to any name."""
    model = settings.model
    if not model or not listed or is_listed(model, listed):
        return
    hint = did_you_mean(model, listed)
    if _refuses(model, settings, target):
        known = hint or f" It has {shown_names(listed)}."
        raise UsageError(f"{target.url} has no model {model}.{known}")
    is_short_name = any(model in {PurePath(n).name, PurePath(n).stem} for n in listed)
    if hint and not is_short_name and not _refuses(_NO_MODEL, settings, target):
        raise UsageError(
            f"{target.url} has no model {model}, and would answer with another.{hint} "
            "To record the runs under a name of your own, use --name."
        )


def _refuses(model: str, settings: ServingSettings, target: Target) -> bool:
    with suppress(requests.RequestException), target.session() as session:
        response = session.post(
            target.api_url(ENDPOINTS[settings.endpoint].path),
            json={"model": model} | _SMALLEST_REQUESTS[settings.endpoint],
            timeout=(CONNECT_SECONDS, _REPLY_SECONDS),
            allow_redirects=False,
        )
        is_about_model = model in response.text or "model_not_found" in response.text
        return response.status_code in _REFUSALS and is_about_model
    return False
