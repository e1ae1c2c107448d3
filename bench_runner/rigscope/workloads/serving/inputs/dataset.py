"""Reads a user's prompts: JSONL, ShareGPT, or a trace."""

import functools
import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rigscope.system.dates import parse_moment
from rigscope.system.input_files import json_items
from rigscope.workloads.serving.values import MOST_TOKENS
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.text import valid_text

MOST_ENTRIES, MOST_BYTES = 200_000, 32 << 20

_ROLES = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "bard": "assistant"}
_ROLES |= {"bing": "assistant", "model": "assistant"}
_TEXTS = ("prompt", "text", "text_input", "question", "instruction", "input")
_INPUT_LENGTHS = ("prompt_tokens", "input_tokens", "input_length", "input_len")
_OUTPUT_LENGTHS = (
    "output_tokens",
    "max_tokens",
    "max_completion_tokens",
    "output_length",
    "output_len",
)
_KNOWN_ROLES = {"user", "tool", "system", "assistant"}
_PASSED_ON = ("tools", "tool_choice", "response_format", "temperature", "top_p", "stop")
_CHARACTERS_PER_TOKEN = 4
_LATEST_EPOCH_SECONDS = 1e11  # after the year 5000, so a larger timestamp is in ms, µs or ns


class Entry(NamedTuple):
    prompt: bytes  # JSON: a string or a list of messages. Empty where only a length is given.
    prompt_tokens: int | None = None
    output_tokens: int | None = None
    at_seconds: float | None = None
    block_ids: tuple[int, ...] = ()  # equal ids stand for equal parts of prompts
    extra_fields: dict[str, Any] = {}  # noqa: RUF012 - never changed


class Dataset(NamedTuple):
    entries: list[Entry]
    digest: str
    is_trace: bool
    is_cut: bool  # at MOST_ENTRIES or MOST_BYTES
    skipped: int  # conversations in which the user says nothing


@functools.cache
def read_dataset(name: str) -> Dataset:
    path, size, skipped, is_cut = Path(name).expanduser(), 0, 0, False
    entries: list[Entry] = []
    for place, entry in _entries(path):
        if is_cut := len(entries) == MOST_ENTRIES or size > MOST_BYTES:
            break
        if entry is None:
            skipped += 1
            continue
        if entries and (entry.at_seconds is None) != (entries[0].at_seconds is None):
            raise UsageError(f"{path}, {place}: give every request a timestamp, or none.")
        entries.append(entry)
        size += len(entry.prompt) + len(str(entry.extra_fields)) + 32 * len(entry.block_ids)
    if not entries:
        raise UsageError(f'{path} holds no prompt. Write one on each line: {{"prompt": "..."}}.')
    if is_trace := entries[0].at_seconds is not None:
        entries = _as_trace(entries)
    digest = hashlib.sha256()
    for entry in entries:
        digest.update(msgspec.json.encode(entry))
    return Dataset(entries, digest.hexdigest()[:8], is_trace, is_cut, skipped)


def _as_trace(entries: list[Entry]) -> list[Entry]:
    """In order of time, with times in seconds from the first request."""
    entries = sorted(entries, key=lambda entry: entry.at_seconds or 0)
    start = entries[0].at_seconds or 0
    is_mooncake = any(entry.block_ids for entry in entries) and start < 1e9
    unit = 1e-3 if is_mooncake else 1
    return [e._replace(at_seconds=round(unit * ((e.at_seconds or 0) - start), 6)) for e in entries]


def _entries(path: Path) -> Iterator[tuple[str, Entry | None]]:
    for line, item in json_items(path):
        try:
            yield f"line {line}", _entry(item)
        except (ValueError, OverflowError, RecursionError) as error:
            raise UsageError(f"{path}, line {line}: {error}.") from None


def _entry(item: Any) -> Entry | None:
    """None for a conversation in which the user says nothing."""
    fields = _fields(item)
    entry = Entry(b"", output_tokens=_length(fields, _OUTPUT_LENGTHS), at_seconds=_time(fields))
    turns = _first(fields, ("messages", "conversations", "conversation"))
    if turns is None:
        if (text := _prompt_text(fields)) is None:
            return _with_prompt_length(entry, fields)
        if not fields.get("system"):
            prompt = msgspec.json.encode(valid_text(text))
            return entry._replace(prompt=prompt, extra_fields=_extra_fields(fields))
        turns = [{"role": "user", "content": text}]
    messages, reply_tokens = _conversation(turns)
    if not messages:
        return None
    if fields.get("system") and messages[0]["role"] != "system":
        messages.insert(0, _message({"role": "system", "content": fields["system"]}))
    return entry._replace(
        prompt=msgspec.json.encode(messages),
        output_tokens=entry.output_tokens or reply_tokens,
        extra_fields=_extra_fields(fields),
    )


def _fields(item: Any) -> dict[str, Any]:
    if isinstance(item, str):
        return {"prompt": item}
    if isinstance(item, list):
        return {"messages": item}
    if not isinstance(item, dict):
        raise ValueError('write an object, such as {"prompt": "..."}')  # noqa: TRY004 - bad input
    fields = _lowered(item)
    body = fields.get("body")  # OpenAI's batch files put the request there
    return fields | _lowered(body) if isinstance(body, dict) else fields


def _extra_fields(fields: dict[str, Any]) -> dict[str, Any]:
    extra = {name: fields[name] for name in _PASSED_ON if name in fields}
    if isinstance(extra.get("tools"), str):  # ShareGPT's `tools` is text, not a request's field
        del extra["tools"]
    return extra


def _prompt_text(fields: dict[str, Any]) -> str | None:
    if (text := _first(fields, _TEXTS)) is None:
        return None
    if not (isinstance(text, str) and text.strip()):
        raise ValueError("the prompt must be text, and not empty")
    if "instruction" in fields and fields.get("input"):  # Alpaca
        return f"{fields['instruction']}\n\n{fields['input']}"
    return text


def _with_prompt_length(entry: Entry, fields: dict[str, Any]) -> Entry:
    if not (length := _length(fields, _INPUT_LENGTHS)):
        raise ValueError("it has no `prompt`, `messages`, `conversations` or `prompt_tokens`")
    ids = fields.get("hash_ids", [])
    if not (isinstance(ids, list) and all(type(i) is int and 0 <= i < 2**63 for i in ids)):
        raise ValueError("hash_ids must be a list of whole numbers")
    return entry._replace(prompt_tokens=length, block_ids=tuple(ids))


def _lowered(item: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in item.items() if value is not None}


def _first(fields: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((fields[name] for name in names if name in fields), None)


def _conversation(turns: Any) -> tuple[list[dict[str, Any]], int | None]:
    """The messages up to the user's last, and an estimate of the tokens in the reply to it.

    Of a ShareGPT conversation only the first exchange is used, as other clients do.
    """
    if not (isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns)):
        raise ValueError("a conversation must be a list of objects")
    messages = [_message(_lowered(turn)) for turn in turns]
    user_turns = [
        place
        for place, m in enumerate(messages)
        if m["role"] in {"user", "tool"} and m.get("content")
    ]
    if not user_turns:
        if unknown := {message["role"] for message in messages} - _KNOWN_ROLES:
            role = min(unknown)
            raise ValueError(f"the role {role[:40]!r} is unknown; the user's is `user` or `human`")
        return [], None
    start, end = (
        (user_turns[0], user_turns[0] + 1)
        if "from" in _lowered(turns[0])
        else (0, user_turns[-1] + 1)
    )
    opening = [message for message in messages[:start] if message["role"] == "system"]
    reply = (
        messages[end].get("content")
        if end < len(messages) and messages[end]["role"] == "assistant"
        else None
    )
    length = math.ceil(len(reply) / _CHARACTERS_PER_TOKEN) if isinstance(reply, str) else None
    return opening + messages[start:end], length or None


def _message(turn: dict[str, Any]) -> dict[str, Any]:
    message = {"role": turn["from"], "content": turn.get("value", "")} if "from" in turn else turn
    if not isinstance(message.get("role"), str):
        raise ValueError("each message needs a `role` and a `content`")  # noqa: TRY004 - bad input
    role, content = message["role"].strip().lower(), message.get("content")
    text = {"content": valid_text(content)} if isinstance(content, str) else {}
    return message | {"role": _ROLES.get(role, role)} | text


def _length(fields: dict[str, Any], names: tuple[str, ...]) -> int | None:
    if (value := _first(fields, names)) is None:
        return None
    try:
        length: int = msgspec.convert(value, int, strict=False)
    except msgspec.ValidationError:
        length = 0
    if not 1 <= length <= MOST_TOKENS:
        raise ValueError(f"a length must be from 1 to {MOST_TOKENS:,}, not {str(value)[:40]}")
    return length


def _time(fields: dict[str, Any]) -> float | None:
    if (value := _first(fields, ("timestamp", "timestamp_ms"))) is None:
        return None
    try:
        number = float(value)
    except (ValueError, TypeError):
        try:
            return parse_moment(str(value)).timestamp()
        except ValueError as error:
            raise ValueError(f"the timestamp {error}") from None
    if not math.isfinite(number):
        raise ValueError(f"a timestamp must be seconds or a date, not {str(value)[:40]!r}")
    if number <= _LATEST_EPOCH_SECONDS:
        return number if "timestamp" in fields or fields.get("hash_ids") else number / 1000
    return number / math.pow(1000, math.ceil(math.log(number / _LATEST_EPOCH_SECONDS, 1000)))
