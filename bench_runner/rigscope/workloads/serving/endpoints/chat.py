"""/v1/chat/completions."""

from typing import Any

import msgspec

from rigscope.workloads.serving.endpoints.base import Endpoint, Prompt
from rigscope.workloads.serving.endpoints.generation import MEDIA_TYPE, TokenReply, stream_fields


def _request_fields(prompt: Prompt) -> dict[str, Any]:
    messages = prompt.content
    if messages.startswith(b'"'):
        messages = b'[{"role":"user","content":%b}]' % messages
    if prompt.images:
        messages = _with_images(messages, prompt.images)
    return {"messages": msgspec.Raw(messages)} | stream_fields(prompt)


def _with_images(messages_json: bytes, images: tuple[str, ...]) -> bytes:
    """The images go before the text of the user's last message, as most models expect."""
    messages = msgspec.json.decode(messages_json)
    last = next((m for m in reversed(messages) if m.get("role") == "user"), messages[-1])
    parts = last.get("content") or []
    if isinstance(parts, str):
        parts = [{"type": "text", "text": parts}]
    last["content"] = [{"type": "image_url", "image_url": {"url": url}} for url in images] + parts
    return msgspec.json.encode(messages)


ENDPOINT = Endpoint(
    path="/chat/completions",
    media_type=MEDIA_TYPE,
    takes_conversations=True,
    request_fields=_request_fields,
    new_reply=TokenReply,
)
