"""Recognises secrets in names and text, and masks them."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

MASK = "***"

# Whole words only: `prompt_tokens`, `tokenizer` and `keyboard` are not secrets.
_SECRET_WORD = re.compile(
    r"(?:^|[^a-z])(?:(?:api|access|secret|private)_?keys?|(?:auth|access|api|hf)_?tokens?|secrets?"
    r"|[a-z]*password|passwd|passphrase|pwd|credentials?|authorization|cookies?|dsn|webhooks?)"
    r"(?:$|[^a-z])|(?:^|[^a-z])(?:pin|t?otp|passcode)$"
)
# These words also occur in the names of counts (`num_key_value_heads`, `time_to_first_token`), so
# numbers under them are kept. A bare `key` is a secret only in a URL's query.
_DOUBTFUL_WORD = re.compile(
    r"(?:(?:^|[^a-z])(?:token|auth|pass|sig|signature)|[^a-z]keys?|_[as]k)(?:$|[^a-z])"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PLAIN_VALUE = re.compile(r"-?\d{0,7}(?:\.\d+)?|true|false|none|null", re.IGNORECASE)

_CREDENTIALS = re.compile(
    r"(?<=://)(?:[^/\s]+|[^/\s:@]*:[^\s@]{1,256})@"  # the password may hold a slash
    r"|(?<![\w.:/-])[\w.-]{1,64}:[^\s/]{1,256}@(?!sha256)"  # with no scheme
)
# Both match the value with a lookahead, so that a secret inside a harmless value is found too.
_FLAG = re.compile(r"(?<![\w-])--([\w-]{1,64}) +(?=([^\s-]\S*(?: +[^\s-]\S*){0,20}))")
_ASSIGNMENT = re.compile(
    r"""((?:[?&]|(?<![\w.-]))[\w.-]{1,64})(?: ?= ?|\\?["']: *|: +)"""
    r"""(?=(\\?"[^"]*"|'[^']*'|(?:(?:Basic|Bearer|Token) )?[^\s&'"}]+))"""
)
_KNOWN_SHAPES = re.compile(
    r"(?<=\b[Bb]earer )[\w.~+/=-]{8,}|-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*"
    r"|\b(?:sk-[\w-]{16,}|(?:hf|gh[pousr])_[A-Za-z0-9]{20,}|AKIA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w.-]+)"
)
# A webhook's or a shared link's secret is a long random part of its path.
_URL_AFTER_HOST = re.compile(r"(://[^/\s]{0,256}/)(\S+)")
_RANDOM_PART = re.compile(r"[\w:-]{20,}")
_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{20}")
_LEAST_SECRET_CHARACTERS = 8


def name_words(name: str) -> list[str]:
    """`--apiKey`, `API_KEY` and `api.key` all have the words `api` and `key`."""
    return re.findall(r"[a-z]+", _CAMEL_HUMP.sub("_", name[-256:]).lower())


def is_secret(name: str, value: object) -> bool:
    if value is None or isinstance(value, bool):
        return False
    surely, perhaps = _judge_name(name)
    return surely or (perhaps and not _is_plain(value))


def redact(value: Any) -> Any:
    """A copy of JSON-like data with its secrets masked."""
    return _redact(value, _secrets_in_environment())


def redact_text(text: str) -> str:
    return _redact_text(text, _secrets_in_environment())


def own_name_pattern(own_names: Iterable[str]) -> re.Pattern[str]:
    """Any of the names as a word, with or without its domain."""
    parts = {part for name in own_names for part in (name, name.partition(".")[0]) if part}
    names = "|".join(map(re.escape, sorted(parts, reverse=True)))
    return re.compile(rf"(?<![^\W_])(?:{names or '(?!)'})(?![^\W_])", re.IGNORECASE)


@functools.lru_cache(maxsize=4096)
def _judge_name(name: str) -> tuple[bool, bool]:
    words = _CAMEL_HUMP.sub("_", name[:256]).lower()
    return bool(_SECRET_WORD.search(words)), bool(_DOUBTFUL_WORD.search(words))


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return (
        bool(_PLAIN_VALUE.fullmatch(value))
        if isinstance(value, str)
        else not isinstance(value, dict)
    )


def _secrets_in_environment() -> list[str]:
    """The values of secret variables. They are masked wherever they appear."""
    found = (
        value
        for name, value in os.environ.copy().items()
        if len(value) >= _LEAST_SECRET_CHARACTERS and value[0] != "/" and is_secret(name, value)
    )
    return sorted(found, key=len, reverse=True)


def _redact(value: Any, secrets: list[str]) -> Any:
    if isinstance(value, dict):
        # Kubernetes and others write {"name": "HF_TOKEN", "value": ...}.
        names = {"value": str(value.get("name", value.get("key", "")))}
        return {
            _redact(name, secrets): (
                MASK if is_secret(names.get(name, str(name)), item) else _redact(item, secrets)
            )
            for name, item in value.items()
        }
    if isinstance(value, list | tuple):
        return list(_redact_items(value, secrets))
    return _redact_text(value, secrets) if isinstance(value, str) else value


def _redact_items(items: Sequence[Any], secrets: list[str]) -> Iterator[Any]:
    """A list may be a command line, whose flags take several values, or a name and its value."""
    name = ""
    for place, item in enumerate(items):
        word = item if isinstance(item, str) else ""
        if word.startswith("-"):
            name = word[2:] if re.fullmatch(r"--[\w-]+", word) else ""
            yield _redact_text(word, secrets)
            continue
        yield MASK if name and is_secret(name, item) else _redact(item, secrets)
        if place == 0 and len(items) == 2 and re.fullmatch(r"[\w-]+", word):
            name = word


def _mask_random(part: re.Match[str]) -> str:
    return MASK if _RANDOM_RUN.search(part[0]) else part[0]


def _redact_text(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    text = _CREDENTIALS.sub(f"{MASK}@", _KNOWN_SHAPES.sub(MASK, text))
    text = _URL_AFTER_HOST.sub(lambda url: url[1] + _RANDOM_PART.sub(_mask_random, url[2]), text)
    for pattern in (_FLAG, _ASSIGNMENT):
        pieces, done = [], 0
        for match in pattern.finditer(text):
            if match.start() >= done and is_secret(match[1], match[2].strip("\"',")):
                pieces += [text[done : match.start(2)], MASK]
                done = match.end(2)
        text = "".join([*pieces, text[done:]])
    return text
