"""/v1/chat/completions."""

from typing import Any

import msgspec

from rigscope.workloads.serving.endpoints.base import Endpoint, Prompt
from rigscope.workloads.serving.endpoints.generation import MEDIA_TYPE, TokenReply, stream_fields


def _request_fields(prompt: Prompt) -> dict[str, Any]:
    return {"messages": msgspec.Raw(_messages(prompt.content))} | stream_fields(prompt)


def _messages(content: bytes) -> bytes:
    return b'[{"role":"user","content":%b}]' % content if content.startswith(b'"') else content


def messages_with_images(content: bytes, image_urls: list[str]) -> bytes:
    """The images go before the text of the user's last message, as most models expect."""
    messages = msgspec.json.decode(_messages(content))
    last = next((m for m in reversed(messages) if m.get("role") == "user"), None)
    if last is None:  # such as a turn that only returns a tool's result
        return content
    parts = last.get("content") or []
    if isinstance(parts, str):
        parts = [{"type": "text", "text": parts}]
    images = [{"type": "image_url", "image_url": {"url": url}} for url in image_urls]
    last["content"] = images + parts
    return msgspec.json.encode(messages)


ENDPOINT = Endpoint(
    path="/chat/completions",
    media_type=MEDIA_TYPE,
    takes_conversations=True,
    request_fields=_request_fields,
    new_reply=TokenReply,
)
