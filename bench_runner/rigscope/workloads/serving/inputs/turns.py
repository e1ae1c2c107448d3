"""What a data set holds, whatever its format: sessions of turns."""

from collections.abc import Mapping
from typing import Any

import msgspec

Message = dict[str, Any]  # in OpenAI's form. Images are `image_url` parts of its content.

DEFAULT_BLOCK_TOKENS = 512


class Turn(msgspec.Struct, kw_only=True, gc=False):
    """One request. It has exactly one of `text`, `messages` and `prompt_tokens`."""

    text: str | None = None  # the user's message, an input to embed, or the query of a rerank
    messages: tuple[Message, ...] = ()  # only those that are new in this turn
    prompt_tokens: int | None = None  # the length of a prompt to generate
    block_ids: tuple[int, ...] = ()  # equal ids stand for equal parts of generated prompts
    block_tokens: int = DEFAULT_BLOCK_TOKENS
    documents: tuple[str, ...] = ()  # to rerank
    inputs: tuple[str, ...] = ()  # several texts to embed in one request. `text` joins them.
    output_tokens: int | None = None
    model: str | None = None
    extra_fields: Mapping[str, Any] = {}  # for the request's body, such as `tools`
    at_seconds: float | None = None  # from the start of the trace
    delay_seconds: float | None = None  # the wait after the reply to the turn before
    # False if the turn is a whole prompt, so that the earlier turns are not put before it.
    carries_history: bool = True

    @property
    def replaces_reply(self) -> bool:
        """Whether its first message takes the place of the server's last reply in the history.

        A tool's result is valid only after the recorded call that it answers.
        """
        return bool(self.messages) and self.messages[0]["role"] == "assistant"


class Session(msgspec.Struct, gc=False):
    """Each turn waits for the reply to the turn before. A plain prompt is a session of one turn."""

    turns: list[Turn]
    # True for the rest of a session whose rows lie too far apart in a trace to be kept together.
    # Its first turn is then a later turn. Such turns never carry history.
    is_continued: bool = False

    @property
    def at_seconds(self) -> float | None:
        return self.turns[0].at_seconds


class Totals(msgspec.Struct, frozen=True):
    sessions: int
    requests: int
    seconds: float | None  # the time of a trace's last request


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """For a large file, this describes its start, except that `identity` covers all of it."""

    format: str
    identity: str  # for the case of a run
    unused_fields: tuple[str, ...] = ()
    is_trace: bool = False  # each session has a time, and they come in that order
    has_sessions: bool = False  # of more than one turn
    has_texts: bool = False  # and not only lengths
    has_messages: bool = False  # so it needs the chat endpoint
    has_images: bool = False
    has_documents: bool = False
    models: tuple[str, ...] = ()  # those that rows name
    has_rows_without_model: bool = False
    checked: Totals = Totals(1, 1, None)  # of the part that was read before the run
    mean_output_tokens: float | None = None  # of the rows that have a length
    totals: Totals | None = None  # None if the file is too large to count before the run
    notes: tuple[str, ...] = ()  # sentences to show before the run
