"""Decides whether a program could use a reply to a request for tool calls or JSON."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from rigscope.workloads.serving.endpoints.base import OutputRules
from rigscope.workloads.serving.endpoints.message import Message, ToolCall
from rigscope.workloads.serving.endpoints.schema import fits

VALID = "valid"
NO_CALL = "no_call"  # the model answered in words, and was allowed to
CUT_SHORT = "cut_short"
# Each fault, with the words that follow a number of replies.
FAULTS = {
    CUT_SHORT: "reached the token limit",
    "not_json": "did not parse as JSON",
    "wrong_schema": "did not match the schema",
    "unknown_tool": "called a tool that was not offered",
    "missing_call": "had no call, although tool_choice requires one",
    "unparsed_call": "had a call that the server returned as text",
}

# How common models begin a call. The server returns it as text if it cannot parse the call.
_CALL_AS_TEXT = re.compile(
    r'<tool_call>|<\|python_tag\|>|\[TOOL_CALLS\]|<function=|\A\s*\[?\s*\{\s*"name"\s*:'
)
_ANY_OBJECT = {"type": "object"}


def output_rules(fields: Mapping[str, Any]) -> OutputRules | None:
    """From the fields of a request. None if they ask for neither tool calls nor JSON."""
    tools, choice, schema = _tools(fields), fields.get("tool_choice"), _schema(fields)
    match choice:
        case "none":
            tools = {}
        case {"function": {"name": str() as name}} if name in tools:
            tools = {name: tools[name]}
    if not tools and schema is None:
        return None
    is_named = isinstance(choice, dict) and "function" in choice
    return OutputRules(tools, bool(tools) and (is_named or choice in ("required", "any")), schema)


def _tools(fields: Mapping[str, Any]) -> dict[str, Any]:
    schemas = {}
    if isinstance(tools := fields.get("tools"), list):
        for tool in tools:
            match tool:
                case {"function": {"name": str() as name} as function}:
                    schemas[name] = function.get("parameters") or _ANY_OBJECT
    return schemas


def _schema(fields: Mapping[str, Any]) -> Any:
    """In OpenAI's field, or in the fields of vLLM and llama-server."""
    match fields:
        case (
            {"response_format": {"json_schema": {"schema": dict() as schema}}}
            | {"response_format": {"schema": dict() as schema}}
            | {"structured_outputs": {"json": dict() as schema}}
            | {"guided_json": dict() as schema}
            | {"json_schema": dict() as schema}
        ):
            return schema
        case {"response_format": {"type": "json_object"}}:
            return _ANY_OBJECT
        case (
            {"response_format": {"type": "json_schema"}}
            | {"structured_outputs": {"json": str()}}
            | {"guided_json": str()}
            | {"json_schema": str()}
        ):
            return {}
    return None


def check_output(message: Message, rules: OutputRules, *, reached_limit: bool) -> str:
    """VALID, NO_CALL, or a key of FAULTS."""
    if message.tool_calls:
        # After the limit, even complete calls may be only the first of those that were meant.
        results = (_check_call(call, rules) for call in message.tool_calls)
        result = CUT_SHORT if reached_limit else next((r for r in results if r != VALID), VALID)
    else:
        result = _check_text(message.text, rules, reached_limit=reached_limit)
    return CUT_SHORT if reached_limit and result in FAULTS else result


def _check_text(text: str, rules: OutputRules, *, reached_limit: bool) -> str:
    if rules.requires_call:
        return "missing_call"
    if rules.schema is not None:
        return _check_json(text, rules.schema)
    if _CALL_AS_TEXT.search(text):
        return "unparsed_call"
    # Ollama holds a call back until it is complete, so nothing arrives of one that was cut short.
    return CUT_SHORT if reached_limit and not text.strip() else NO_CALL


def _check_call(call: ToolCall, rules: OutputRules) -> str:
    if call.name not in rules.tools:
        return "unknown_tool"
    return _check_json(call.arguments or "{}", rules.tools[call.name])


def _check_json(text: str, schema: Any) -> str:
    try:
        value = msgspec.json.decode(text.encode(errors="replace"))
    except (ValueError, RecursionError):
        return "not_json"
    try:
        return VALID if fits(value, schema) else "wrong_schema"
    except RecursionError:
        return VALID  # it parsed, and the schema cannot be checked
