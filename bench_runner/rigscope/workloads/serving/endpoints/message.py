"""Puts the chunks of a streamed reply together into the assistant's message."""

import secrets
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from rigscope.workloads.serving.endpoints.stream import Stream


@dataclass
class ToolCall:
    id: str = ""
    name: str = ""
    arguments: str = ""  # JSON, if the model wrote it correctly


class Message(NamedTuple):
    """It has no reasoning, because clients do not send that back."""

    text: str
    tool_calls: list[ToolCall]

    def as_json(self) -> bytes:
        message: dict[str, Any] = {"role": "assistant", "content": _encodable(self.text)}
        if self.tool_calls:
            message["tool_calls"] = [_call_in_history(call) for call in self.tool_calls]
        return msgspec.json.encode(message)


def assistant_message(stream: Stream) -> Message:
    texts = list(stream.texts or ())
    calls: list[ToolCall] = []
    by_index: dict[str, ToolCall] = {}
    for number, delta in stream.mixed_chunks.items():
        texts[number] = _text_in(delta.content)
        if isinstance(delta.tool_calls, list):
            for part in delta.tool_calls:
                _add_part(part, calls, by_index)
    return Message("".join(texts), calls)


def _text_in(content: Any) -> str:
    """Some servers send a list of typed parts instead of a string."""
    if isinstance(content, list):
        return "".join(_string(part.get("text")) for part in content if isinstance(part, dict))
    return _string(content)


def _add_part(part: Any, calls: list[ToolCall], by_index: dict[str, ToolCall]) -> None:
    if not (isinstance(part, dict) and isinstance(function := part.get("function"), dict)):
        return
    index, call_id = str(part.get("index")), _string(part.get("id"))
    call = by_index.get(index)
    # Some servers give every call the same index, or none. A new id then starts a new call.
    if call is None or (call_id and call.id not in {"", call_id} and function.get("name")):
        call = by_index[index] = ToolCall()
        calls.append(call)
    call.id = call.id or call_id
    if (name := _string(function.get("name"))) != call.name:  # some repeat it in each chunk
        call.name += name
    arguments = function.get("arguments")
    if isinstance(arguments, dict):
        arguments = msgspec.json.encode(arguments).decode()
    call.arguments += _string(arguments)


def _call_in_history(call: ToolCall) -> dict[str, Any]:
    """Servers refuse a history with a call that has no id, or whose arguments do not parse."""
    arguments = _encodable(call.arguments)
    try:
        msgspec.json.decode(arguments, type=dict)
    except (ValueError, RecursionError):
        arguments = "{}"
    return {
        "id": _encodable(call.id) or secrets.token_hex(5)[:9],  # Mistral needs nine characters
        "type": "function",
        "function": {"name": _encodable(call.name), "arguments": arguments},
    }


def _string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def _encodable(text: str) -> str:
    """Joins the halves of a character that arrived in two chunks, and replaces a lone half."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
