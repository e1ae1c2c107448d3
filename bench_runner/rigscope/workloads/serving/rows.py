"""What is stored about each request, as one line of samples.jsonl."""

from typing import NamedTuple

import msgspec

TOKEN_SOURCES = ("usage", "tokenizer", "chunks")  # the most exact comes first


class Failure(NamedTuple):
    cause: str  # such as `timeout` or `http_500`
    message: str


class Row(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """Each `_at` field is in seconds from the start of the phase."""

    phase: str = ""
    request: int
    session: int | None = None  # the number of its session's first request
    turn: int | None = None  # from 1, in a load that has sessions
    model: str | None = None  # if the data set names one
    outcome: str  # `ok`, or the cause of its failure
    due_at: float
    ended_at: float
    asked_output_tokens: int
    sent_at: float | None = None
    asked_prompt_tokens: int | None = None
    client_queue_seconds: float | None = None
    ttft_seconds: float | None = None
    tpot_seconds: float | None = None
    e2e_latency_seconds: float | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    counted_by: str | None = None
    doubt: str | None = None  # why the chunks do not show when the tokens were generated
    chunks: int = 0
    inputs: int | None = None  # texts that were embedded or ranked
    is_input_cut: bool = False  # the server used only a part of an input
    output_check: str | None = None  # with tools or JSON: `valid`, `no_call`, or what was wrong
    finish_reason: str | None = None
    error: str | None = None
