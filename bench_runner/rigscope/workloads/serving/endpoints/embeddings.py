"""/v1/embeddings."""

import re
from typing import Any

import msgspec

from rigscope.workloads.serving.endpoints.base import Endpoint, Prompt
from rigscope.workloads.serving.endpoints.batches import MEDIA_TYPE, BatchReply, BatchUsage

# The start of a list of numbers, or of a base64 string.
_VECTOR_START = re.compile(rb'"embedding"\s{0,8}:\s{0,8}(?:(\[)\s{0,32}[-\d]|(")[\w+/\\])')
_LONGEST_VECTOR_START = 64
_WINDOW_BYTES = 256


class _Item(msgspec.Struct, gc=False):
    index: int | None = None
    embedding: list[Any] | str | None = None


class _Body(msgspec.Struct, gc=False):
    data: list[_Item]
    usage: BatchUsage | None = None


class _EmbeddingsReply(BatchReply):
    """Keeps each vector as `[0]` or `"0"`.

    Parsing megabytes of numbers would delay the time stamps of other replies by milliseconds.
    Searching for the byte that ends a vector is about 30 times as fast.
    """

    items_name = "embeddings"
    _vector_end = b""  # inside a vector, the byte that ends it
    _searched_bytes = 0

    def _take(self, data: bytes) -> None:
        kept, position = self._kept, 0
        while position < len(data):
            if self._vector_end:
                if (position := data.find(self._vector_end, position)) < 0:
                    return
                self._vector_end = b""
            window = data[position : position + _WINDOW_BYTES]
            kept += window
            position += len(window)
            if start := _VECTOR_START.search(kept, self._searched_bytes):
                self._vector_end = b"]" if start[1] else b'"'
                position -= len(kept) - start.end()
                kept[start.end() - 1 :] = b"0"
                self._searched_bytes = len(kept)
            else:
                self._searched_bytes = max(self._searched_bytes, len(kept) - _LONGEST_VECTOR_START)

    def _parse(self) -> tuple[list[int | None], BatchUsage | None]:
        body = msgspec.json.decode(self._kept, type=_Body)
        # llama-server writes null for a number that is NaN.
        vectors = [item for item in body.data if item.embedding and item.embedding[0] is not None]
        return [item.index for item in vectors], body.usage


def _request_fields(prompt: Prompt) -> dict[str, Any]:
    return {"input": [msgspec.Raw(text) for text in prompt.inputs]}


ENDPOINT = Endpoint(
    path="/embeddings",
    media_type=MEDIA_TYPE,
    takes_conversations=False,
    request_fields=_request_fields,
    new_reply=_EmbeddingsReply,
    default_batch_size=1,
)
