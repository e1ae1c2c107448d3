"""Builds a turn's prompt from the parts of a row."""

from pathlib import Path
from typing import Any

from rigscope.workloads.serving.inputs import conversations
from rigscope.workloads.serving.inputs.field_values import structure_of, text_of, texts_of
from rigscope.workloads.serving.inputs.file_rows import Row
from rigscope.workloads.serving.inputs.row_images import image_urls, with_images
from rigscope.workloads.serving.inputs.turns import Message, Turn


def conversation_turns(parts: Row, folder: Path, *, is_request: bool) -> list[Turn]:
    """A row that records one request is sent as it is. Any other conversation is a session."""
    messages = conversations.read_messages(parts.get("request", parts.get("messages")))
    if not messages:
        return []
    is_logged = messages[-1]["role"] != "assistant" and ("timestamp" in parts or "session" in parts)
    messages = _completed(messages, parts, folder)
    if is_request or "request" in parts or is_logged:
        return conversations.as_one_turn(messages)
    return conversations.as_turns(messages)


def prompt_turn(parts: Row, folder: Path) -> Turn:
    turn = _listed_texts(parts["prompt"]) if isinstance(parts["prompt"], list) else Turn()
    text = turn.text or text_of(parts["prompt"], "prompt")
    if not (text.strip() or parts.get("image")):
        raise ValueError("the prompt must be text, and not empty")
    if parts.get("input"):
        text = f"{text}\n\n{text_of(parts['input'], 'input')}"
    if parts.get("context"):
        text = f"{text_of(parts['context'], 'context')}\n\n{text}"
    if "documents" in parts:
        turn.documents = texts_of(parts["documents"], "documents")
    role = conversations.role_of(parts.get("role"))
    if role == "system" or any(parts.get(part) for part in ("system", "image", "history")):
        message = {"role": "system" if role == "system" else "user", "content": text}
        turn.text = None
        turn.messages = tuple(_completed([*_history(parts), message], parts, folder))
    else:
        turn.text = text
    return turn


def _listed_texts(items: list[Any]) -> Turn:
    """Plain texts, or aiperf's named lists of texts. For a rerank, one list is `passages`."""
    texts: list[str] = []
    documents: list[str] = []
    for item in items:
        if isinstance(item, dict):
            group = documents if item.get("name") == "passages" else texts
            group += texts_of(item.get("contents"), "prompt")
        else:
            texts.append(text_of(item, "prompt"))
    inputs = tuple(texts) if len(texts) > 1 else ()
    return Turn(text="\n\n".join(texts), inputs=inputs, documents=tuple(documents))


def _history(parts: Row) -> list[Message]:
    """Earlier messages, or Alpaca's pairs of a question and its answer."""
    items = structure_of(parts.get("history") or [], "history")
    if not (isinstance(items, list) and all(isinstance(i, list) and len(i) == 2 for i in items)):
        return conversations.read_messages(items)
    return [
        {"role": role, "content": text_of(text, "history")}
        for pair in items
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]


def _completed(messages: list[Message], parts: Row, folder: Path) -> list[Message]:
    """With the row's system prompt and images."""
    if parts.get("system") and messages[0]["role"] != "system":
        messages = [{"role": "system", "content": text_of(parts["system"], "system")}, *messages]
    return with_images(messages, image_urls(parts.get("image", []), folder), folder)
