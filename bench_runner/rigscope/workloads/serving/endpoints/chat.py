"""/v1/chat/completions."""

from typing import Any

import msgspec

from rigscope.workloads.serving.endpoints.base import Endpoint, Prompt
from rigscope.workloads.serving.endpoints.generation import MEDIA_TYPE, TokenReply, stream_fields


def _request_fields(prompt: Prompt) -> dict[str, Any]:
    messages = prompt.content
    if messages.startswith(b'"'):
        messages = b'[{"role":"user","content":%b}]' % messages
    return {"messages": msgspec.Raw(messages)} | stream_fields(prompt)


ENDPOINT = Endpoint(
    path="/chat/completions",
    media_type=MEDIA_TYPE,
    takes_conversations=True,
    request_fields=_request_fields,
    new_reply=TokenReply,
)
