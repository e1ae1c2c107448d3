"""What the load code knows about an endpoint: how to build a request and how to read a reply."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rigscope.workloads.serving.rows import Failure, Row

Piece = float | bytes  # a time, or bytes that arrived at the last time before them
TokenCounter = Callable[[str], int]


class Prompt(NamedTuple):
    """What one request asks for, independent of the endpoint."""

    content: bytes  # JSON: a string, or a list of messages
    output_tokens: int
    forces_length: bool  # the model must not end the reply before `output_tokens`
    images: tuple[str, ...] = ()  # data: or https: URLs, for the user's last message
    # JSON strings: the texts to embed, or the documents to rank for the query in `content`.
    inputs: tuple[bytes, ...] = ()
    prompt_tokens: int | None = None  # the wanted length, if the prompt is generated
    extra_fields: Mapping[str, Any] = {}  # a data set row's own fields, such as `tools` or `model`


class OutputRules(NamedTuple):
    """What a request asks of its tool calls or its JSON."""

    tools: Mapping[str, Any]  # the schema of each tool's arguments, by its name
    requires_call: bool
    schema: Any  # of the reply's text, or None if the text need not be JSON


class Expected(NamedTuple):
    """What the reader of a reply must know about its request."""

    keeps_message: bool = False  # `Reply.message` will be called
    inputs: int = 0  # how many texts were sent to be embedded or ranked
    results: int = 0  # how many items the reply must have
    # The server has cut an input if it counts fewer tokens than the first, or reaches the second.
    least_prompt_tokens: int = 0
    cut_at_tokens: float = math.inf
    output_rules: OutputRules | None = None


PLAIN_TEXT = Expected()


class Request(NamedTuple):
    body: bytes
    prompt_tokens: int | None  # the wanted length, if the prompt is generated
    output_tokens: int
    expected: Expected = PLAIN_TEXT


class Timing(NamedTuple):
    """What a reply shows about the time between its tokens."""

    doubt: str | None = None
    tpot_seconds: float | None = None
    chunk_gaps: NDArray[np.float64] | None = None
    # Each gap divided by the number of tokens that arrived after it, and that number.
    token_gaps: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None


class Reply(Protocol):
    """Reads one reply. The methods are called in this order."""

    def read(self, pieces: Iterable[Piece]) -> None:
        """Takes the next part of the body."""

    def finish(self, row: Row, *, is_whole: bool) -> None:
        """Ends the reading, and fills in the fields that a failed request also has."""

    def error_text(self) -> str:
        """The server's explanation, for a reply whose HTTP status is not 200."""

    def failure(self, connection_failure: Failure | None) -> Failure | None:
        """Why the request failed, although no HTTP status said so. None if it succeeded."""

    def measure(self, row: Row, sent_at: float) -> Timing:
        """Fills in the latencies and token counts of a request that succeeded."""

    def message(self) -> bytes:
        """The assistant's message as a JSON object, for the history of the next turn."""


class NewReply(Protocol):
    def __call__(
        self, count_tokens: TokenCounter | None, expected: Expected = PLAIN_TEXT
    ) -> Reply: ...


class Endpoint(NamedTuple):
    path: str  # after /v1
    media_type: str  # of its replies
    takes_conversations: bool
    request_fields: Callable[[Prompt], dict[str, Any]]  # a field that is None is not sent
    new_reply: NewReply
    default_batch_size: int | None = None  # None if it generates text, and so takes no batches
    takes_query: bool = False
