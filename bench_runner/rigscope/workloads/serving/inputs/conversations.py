"""Turns a recorded conversation into OpenAI's messages, and cuts it into turns."""

import itertools
import math
from typing import Any

import msgspec

from rigscope.workloads.serving.inputs.field_values import structure_of, text_of
from rigscope.workloads.serving.inputs.turns import Message, Turn

_ROLES = dict.fromkeys(("gpt", "chatgpt", "bard", "bing", "model", "bot"), "assistant")
_ROLES |= {"human": "user", "prompter": "user", "observation": "tool", "function_response": "tool"}
_RESULT_ROLES = {"tool", "function"}
_KNOWN_ROLES = {"user", "system", "developer", "assistant", *_RESULT_ROLES}
# Chat logs keep more in a message, such as the user's address. That is not for the server.
_MESSAGE_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id", "function_call"}
_MESSAGE_FIELDS |= {"reasoning", "reasoning_content", "cache_control"}
_CHARACTERS_PER_TOKEN = 4


def role_of(name: Any) -> str:
    role = str(name).strip().lower()
    return _ROLES.get(role, role)


def read_messages(value: Any) -> list[Message]:
    items = structure_of(value, "messages")
    if not (isinstance(items, list) and all(isinstance(item, dict) for item in items)):
        raise ValueError("a conversation must be a list of objects")
    items = [{k.strip().lower(): v for k, v in item.items() if v is not None} for item in items]
    messages = _from_sharegpt(items) if items and "from" in items[0] else list(map(_message, items))
    if not any(map(_asks, messages)):  # beside the user's, a role may be a chat template's own
        _check_roles(messages)
    return messages


def _check_roles(messages: list[Message]) -> None:
    if unknown := {message["role"] for message in messages} - _KNOWN_ROLES:
        role = min(unknown)
        raise ValueError(f"the role {role[:40]!r} is unknown; the user's is `user` or `human`")


def _message(item: dict[str, Any]) -> Message:
    if "from" in item:
        item = {"role": item["from"], "content": item.get("value", item.get("text", ""))}
    message = {name: value for name, value in item.items() if name in _MESSAGE_FIELDS}
    has_text_elsewhere = len(message) == 1 and len(item) > 1
    if has_text_elsewhere or not isinstance(item.get("role"), str):
        raise ValueError("each message needs a `role` and a `content`")
    message["role"] = role_of(item["role"])
    if isinstance(message.get("content"), str):
        message["content"] = text_of(message["content"], "messages")
    return message


def _from_sharegpt(items: list[dict[str, Any]]) -> list[Message]:
    """ShareGPT writes a tool call as text, and links no result to it."""
    messages: list[Message] = []
    unanswered: list[str] = []
    numbers = itertools.count(1)
    for message in map(_message, items):
        if message["role"] == "function_call":
            calls = [_tool_call(call, next(numbers)) for call in _calls_in(message["content"])]
            unanswered += [call["id"] for call in calls]
            if not (messages and messages[-1]["role"] == "assistant"):
                messages.append({"role": "assistant", "content": ""})
            messages[-1].setdefault("tool_calls", []).extend(calls)
        elif message["role"] == "tool" and unanswered:
            messages.append(message | {"tool_call_id": unanswered.pop(0)})
        else:  # servers refuse a tool's result that answers no call
            unanswered.clear()
            messages.append(message | {"role": "user"} if message["role"] == "tool" else message)
    # Such a file may start in the middle of a conversation, with a reply to nothing.
    start = next((place for place, message in enumerate(messages) if _asks(message)), 0)
    _check_roles(messages[:start])
    kept = [message for message in messages[:start] if message["role"] != "assistant"]
    return [message for message in kept if message.get("content")] + messages[start:]


def _calls_in(text: Any) -> list[dict[str, Any]]:
    try:
        found = structure_of(text, "messages")
    except ValueError:
        found = None
    calls = found if isinstance(found, list) else [found]
    if not all(isinstance(call, dict) and "name" in call for call in calls):
        raise ValueError("a function_call must be JSON with a `name` and `arguments`")
    return calls


def _tool_call(call: dict[str, Any], number: int) -> dict[str, Any]:
    arguments = call.get("arguments", {})
    if not isinstance(arguments, str):
        arguments = msgspec.json.encode(arguments).decode()
    function = {"name": call["name"], "arguments": arguments}
    # Mistral's chat templates accept only ids of nine letters and digits.
    return {"id": f"call{number:05}", "type": "function", "function": function}


def read_tools(value: Any) -> Any:
    """ShareGPT has them as text, and without OpenAI's wrapper. None if there are none."""
    if not isinstance(value, str):
        return value
    tools = structure_of(value.strip() or "[]", "tools")
    return [
        {"type": "function", "function": tool}
        if isinstance(tool, dict) and "name" in tool
        else tool
        for tool in (tools if isinstance(tools, list) else [tools])
    ] or None


def _asks(message: Message) -> bool:
    role = message["role"]
    return role in _RESULT_ROLES or (role == "user" and bool(message.get("content")))


def as_one_turn(messages: list[Message]) -> list[Turn]:
    """Everything up to the user's last message. Empty if the user says nothing."""
    ends = [place + 1 for place, message in enumerate(messages) if _asks(message)]
    return [_turn(messages, 0, ends[-1])] if ends else []


def as_turns(messages: list[Message]) -> list[Turn]:
    """The recorded replies are left out, except for tool calls that a result answers."""
    turns: list[Turn] = []
    place = reply_start = 0
    for is_reply, group in itertools.groupby(messages, lambda m: m["role"] == "assistant"):
        run = list(group)
        asking = [offset for offset, message in enumerate(run) if _asks(message)]
        if is_reply:
            reply_start = place
        elif asking:
            start = reply_start if run[asking[0]]["role"] in _RESULT_ROLES else place
            turns.append(_turn(messages, start if turns else 0, place + asking[-1] + 1))
        place += len(run)
    return turns


def _turn(messages: list[Message], start: int, end: int) -> Turn:
    """The length of the recorded reply is the limit for the server's reply."""
    reply = messages[end] if end < len(messages) else {}
    text = reply.get("content") if reply.get("role") == "assistant" else None
    if reply.get("tool_calls") or not isinstance(text, str):
        text = ""
    length = math.ceil(len(text) / _CHARACTERS_PER_TOKEN)
    return Turn(messages=tuple(messages[start:end]), output_tokens=length or None)
