"""Decides which field of a row holds which part of a request."""

import functools
import re
from collections.abc import Iterable

from rigscope_exporter.common.errors import UsageError, did_you_mean

Columns = tuple[tuple[str, str], ...]  # a part of a request, and its field. "" means no field.

REQUEST_FIELDS = ("tools", "tool_choice", "response_format", "temperature", "top_p", "stop")
# fmt: off
# The names that each part is known by. The first one that a row has is used.
_NAMES = {
    "request": (),  # messages to send as one request. Only --column names it.
    "messages": ("messages", "conversations", "conversation"),
    "turns": ("turns",),
    "prompt": ("prompt", "text_input", "question", "instruction", "query", "text", "input",
               "texts"),
    "context": ("context",),
    "system": ("system", "system_prompt", "system_message"),
    "history": ("history",),
    "documents": ("documents", "passages"),
    "image": ("image", "images", "image_url", "image_path"),
    "role": ("role",),
    "prompt_tokens": ("prompt_tokens", "input_tokens", "input_length", "input_len",
                      "context_tokens", "request_tokens"),
    "hash_ids": ("hash_ids",),
    "output_tokens": ("output_tokens", "max_tokens", "max_completion_tokens", "output_length",
                      "output_len", "generated_tokens", "response_tokens", "completion_tokens"),
    "model": ("model",),
    "timestamp": ("timestamp", "timestamp_ms", "timestamp_s", "timestamp_seconds"),
    "delay": ("delay", "delay_ms", "delay_s", "delay_seconds"),
    "session": ("session_id",),
    "chat_id": ("chat_id",),
    "parent_chat_id": ("parent_chat_id",),
    "assistant_responses": ("assistant_responses",),
    "extra": ("extra", "extra_body"),
    **{name: (name,) for name in REQUEST_FIELDS},
}
# A row has one main part. Of the other parts named here, only those beside it apply.
_COMPANIONS = {
    "request": {"system", "image"},
    "messages": {"system", "image", "assistant_responses"},
    "turns": {"system"},
    "prompt": {"context", "system", "history", "documents", "image", "role"},
    "prompt_tokens": {"hash_ids", "chat_id", "parent_chat_id"},
}
# fmt: on
_OPTIONAL = set(_COMPANIONS).union(*_COMPANIONS.values())
_MOST_NAMES_SHOWN = 12


@functools.lru_cache(maxsize=4096)
def plain_name(title: str) -> str:
    """`ContextTokens`, `Context tokens` and `context_tokens` are one name."""
    return re.sub(r"[\W_]+", "", title.lower()) or title


def listed(names: Iterable[str]) -> str:
    """Names from a file, safe to print."""
    shown = [name[:40] if name.isprintable() else ascii(name[:40]) for name in names]
    more = ", ..." if len(shown) > _MOST_NAMES_SHOWN else ""
    return ", ".join(shown[:_MOST_NAMES_SHOWN]) + more


def parse_column(text: str) -> str:
    part, has_sign, name = (word.strip() for word in text.partition("="))
    if not has_sign:
        raise ValueError("a part of a request and the name of its field, such as prompt=question")
    part = part.lower().replace("-", "_")
    part = {"time": "timestamp", "session_id": "session", "images": "image"}.get(part, part)
    if part not in _NAMES:
        hint = did_you_mean(part, _NAMES) or f" Use one of: {', '.join(_NAMES)}."
        raise UsageError(f"--column knows no part {part[:80]!r}.{hint}")
    return f"{part}={name}"


def is_header(titles: list[str], columns: Columns) -> bool:
    names = {name for part in _COMPANIONS for name in _NAMES[part]}
    names |= {name for _, name in columns if name}
    return not set(map(plain_name, names)).isdisjoint(map(plain_name, titles))


def choose_fields(titles: Iterable[str], columns: Columns) -> dict[str, str]:
    """For each part that a row with these fields has, the field that holds it."""
    titles_by_name = {plain_name(title): title for title in titles}
    given = dict(columns)
    chosen = {
        part: titles_by_name.pop(plain_name(name))
        for part, name in given.items()
        if name and plain_name(name) in titles_by_name
    }
    asked_for = [part for part in _COMPANIONS if part in chosen]
    for part, names in _NAMES.items():
        found = [name for name in map(plain_name, names) if name in titles_by_name]
        if found and part not in given:
            chosen[part] = titles_by_name[found[0]]
    main = next((part for part in asked_for or _COMPANIONS if part in chosen), "")
    applicable = {main, *_COMPANIONS.get(main, ())}
    chosen = {p: title for p, title in chosen.items() if p in applicable or p not in _OPTIONAL}
    if main == "prompt":
        chosen |= _prompt_fields(titles_by_name, chosen["prompt"], is_given=bool(asked_for))
    return chosen


def _prompt_fields(titles: dict[str, str], prompt: str, *, is_given: bool) -> dict[str, str]:
    """`text` is the field in doubt: it may be a prompt, a passage, or a prompt with its answer."""
    if is_given:
        is_instruction = plain_name(prompt) == "instruction"
    else:
        is_instruction = "instruction" in titles and ("input" in titles or "output" in titles)
        prompt = titles["instruction"] if is_instruction else prompt
    if is_instruction:  # Alpaca
        return {"prompt": prompt} | ({"input": titles["input"]} if "input" in titles else {})
    rivals = [titles[name] for name in ("question", "query", "input", "text") if name in titles]
    if not is_given and "text" in titles and len(rivals) > 1 and prompt in rivals:
        raise ValueError(
            f"the prompt may be in `{rivals[0]}` or in `{rivals[-1]}`. Choose with "
            f"--column prompt={rivals[0]}, and add --column context={rivals[-1]} to send both"
        )
    return {}
