"""/v1/rerank."""

from typing import Any

import msgspec

from rigscope.workloads.serving.endpoints.base import Endpoint, Prompt
from rigscope.workloads.serving.endpoints.batches import MEDIA_TYPE, BatchReply, BatchUsage


class _Item(msgspec.Struct, gc=False):
    index: int | None = None
    relevance_score: float | None = None
    score: float | None = None  # SGLang's name


class _Body(msgspec.Struct, gc=False):
    results: list[_Item]
    usage: BatchUsage | None = None


_decode = msgspec.json.Decoder(_Body | list[_Item]).decode  # SGLang sends only the list


class _RerankReply(BatchReply):
    items_name = "scores"

    def _parse(self) -> tuple[list[int | None], BatchUsage | None]:
        body = _decode(self._kept)
        if isinstance(body, list):
            body = _Body(body)
        scored = [
            item for item in body.results if (item.relevance_score, item.score) != (None, None)
        ]
        return [item.index for item in scored], body.usage


def _request_fields(prompt: Prompt) -> dict[str, Any]:
    documents = [msgspec.Raw(text) for text in prompt.inputs]
    return {"query": msgspec.Raw(prompt.content), "documents": documents}


ENDPOINT = Endpoint(
    path="/rerank",
    media_type=MEDIA_TYPE,
    takes_conversations=False,
    request_fields=_request_fields,
    new_reply=_RerankReply,
    default_batch_size=10,
    takes_query=True,
)
