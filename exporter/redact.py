"""The one place that decides what looks secret, and masks it."""

import re
from typing import Any

MASK = "***"

# Whole words only: `prompt_tokens`, `tokenizer` and `keyboard` are no secrets. Nor is a bare `key`,
# except in a URL's query.
_SECRET_WORD = re.compile(
    r"(?:^|[^a-z])(?:(?:api|access|secret|private)key|(?<=[^a-z])key|(?:auth|access|api)token|secrets?"
    r"|password|passwd|passphrase|pwd|credentials?|auth|authorization|cookie|signature)(?:$|[^a-z])"
    r"|(?:^|[^a-z])(?<!per.)token$"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
_ASSIGNMENT = re.compile(r"((?:[?&]|(?<![\w.-]))[\w.-]{1,64})=([^\s&;,'\"?=]*=*(?![^\s&;,'\"]))")
_KNOWN_SHAPES = re.compile(
    r"(?<=\b[Bb]earer )[\w.~+/=-]{8,}|\b(?:sk-[\w-]{16,}|(?:hf|gh[pousr])_[A-Za-z0-9]{20,})"
)


def is_secret_name(name: str) -> bool:
    return _SECRET_WORD.search(_CAMEL_HUMP.sub("_", name).lower()) is not None


def redact_text(text: str) -> str:
    """Mask credentials in URLs, secret-looking `name=value` pairs and well-known token shapes."""
    text = _URL_CREDENTIALS.sub(f"{MASK}@", text)
    text = _ASSIGNMENT.sub(lambda m: f"{m[1]}={MASK}" if is_secret_name(m[1]) else m[0], text)
    return _KNOWN_SHAPES.sub(MASK, text)


def redact(value: Any) -> Any:
    """A copy of JSON-like data with its secrets masked."""
    if isinstance(value, dict):
        return {
            name: MASK if is_secret_name(str(name)) else redact(item)
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [redact(item) for item in value]
    return redact_text(value) if isinstance(value, str) else value
