"""Greedy replies to fixed prompts, which show whether a setting changes what the model says."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import requests

from rigscope.results.tuning import Agreement
from rigscope.workloads.ollama.settings import OllamaSettings
from rigscope.workloads.serving.load.target import CONNECT_SECONDS, Target
from rigscope.workloads.serving.settings import ServingSettings

PROMPTS = (
    "Explain in one sentence why the sky is blue.",
    "What is 17 times 23? Show the steps.",
    "Write a Python function that reverses a string.",
    "Translate into French: The train leaves at noon.",
    "List the planets of the solar system in order.",
    "Continue this story: The lighthouse keeper opened the door and",
)
REPLY_TOKENS = 24

_TEXT_FIELDS = ("text", "content", "reasoning", "reasoning_content", "response", "thinking")


def ask(
    target: Target, settings: ServingSettings | OllamaSettings, engine: object
) -> list[str] | None:
    """A digest of each reply, or None if the server does not give them all.

    One at a time, because the size of a batch can change its arithmetic.
    """
    if isinstance(settings, ServingSettings) and not settings.generates_tokens:
        return None
    digests = []
    with (
        suppress(requests.RequestException, ValueError, LookupError, TypeError, AttributeError),
        target.session() as session,
    ):
        for prompt in PROMPTS:
            url, body = _request(target, settings, engine, prompt)
            timeout = (CONNECT_SECONDS, settings.timeout)
            response = session.post(url, json=body, timeout=timeout, allow_redirects=False)
            response.raise_for_status()
            digests.append(_digest(response.json()))
        return digests if any(digests) else None
    return None


def agreement(replies: Sequence[str], reference: Sequence[str]) -> Agreement:
    return Agreement(sum(a == b for a, b in zip(replies, reference, strict=False)), len(reference))


def _request(
    target: Target, settings: ServingSettings | OllamaSettings, engine: object, prompt: str
) -> tuple[str, dict[str, Any]]:
    greedy = {"temperature": 0, "seed": 1}
    body: dict[str, Any] = {"model": settings.model, "stream": False}
    if isinstance(settings, OllamaSettings):
        options = settings.request_options() | greedy | {"num_predict": REPLY_TOKENS}
        return f"{target.root_url}/api/generate", body | {"prompt": prompt, "options": options}
    extra = settings.extra_body.fields if settings.extra_body else {}
    body = {k: v for k, v in extra.items() if v is not None and k != "stream_options"} | body
    body |= greedy | {"max_tokens": REPLY_TOKENS}
    if engine == "llama-server":  # its cached template was computed in a batch of another size
        body["cache_prompt"] = False
    if settings.endpoint == "completions":
        return target.api_url("/completions"), body | {"prompt": prompt}
    messages = [{"role": "user", "content": prompt}]
    return target.api_url("/chat/completions"), body | {"messages": messages}


def _digest(reply: Any) -> str:
    """Empty for a reply with no text."""
    choice = reply["choices"][0] if "choices" in reply else reply
    message = choice.get("message") or choice
    texts = [text for field in _TEXT_FIELDS if (text := message.get(field))]
    texts += [call["function"] for call in message.get("tool_calls") or ()]  # its id is random
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12] if texts else ""
