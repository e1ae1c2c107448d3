"""/v1/completions."""

from typing import Any

import msgspec

from rigscope.workloads.serving.endpoints.base import Endpoint, Prompt
from rigscope.workloads.serving.endpoints.generation import MEDIA_TYPE, TokenReply, stream_fields


def _request_fields(prompt: Prompt) -> dict[str, Any]:
    return {"prompt": msgspec.Raw(prompt.content)} | stream_fields(prompt)


ENDPOINT = Endpoint(
    path="/completions",
    media_type=MEDIA_TYPE,
    takes_conversations=False,
    request_fields=_request_fields,
    new_reply=TokenReply,
)
