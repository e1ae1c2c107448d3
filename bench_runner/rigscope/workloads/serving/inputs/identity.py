"""A data set's name in the case of a run. Equal loads get equal names."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from rigscope.workloads.serving.inputs.turns import DEFAULT_BLOCK_TOKENS, Session, Turn

MOST_HASHED_BYTES = 1 << 30  # this takes about a second

_LENGTH = 8


def identity_of_load(sessions: Iterable[Session]) -> str:
    """Stored runs have this in their case, so the bytes that are hashed must never change."""
    digest = hashlib.sha256()
    for session in sessions:
        for place, turn in enumerate(session.turns):
            digest.update(_encoded(turn, follows=place > 0))
    return digest.hexdigest()[:_LENGTH]


def _encoded(turn: Turn, *, follows: bool) -> bytes:
    prompt = turn.messages or turn.text
    fields: list[object] = [
        msgspec.json.encode(prompt) if prompt else b"",
        turn.prompt_tokens,
        turn.output_tokens,
        turn.at_seconds,
        turn.block_ids,
        turn.extra_fields,
    ]
    block_tokens = (
        turn.block_ids and turn.block_tokens != DEFAULT_BLOCK_TOKENS and turn.block_tokens
    )
    more = (turn.model, turn.documents, turn.inputs, block_tokens or None, follows)
    if any(more):
        fields += [*more, turn.delay_seconds, follows and turn.carries_history]
    return msgspec.json.encode(fields)


def identity_of_file(path: Path, first_sessions: Iterable[Session]) -> str:
    """For a file that is too large to parse before the run.

    The first sessions stand for the way it is read, and its bytes show any edit.
    """
    status = path.stat()
    if status.st_size > MOST_HASHED_BYTES:
        content = f"{status.st_size} {status.st_mtime_ns}"
    else:
        content = _hash_of_bytes(path)
    text = f"{identity_of_load(first_sessions)} {content}"
    return hashlib.sha256(text.encode()).hexdigest()[:_LENGTH]


def _hash_of_bytes(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
