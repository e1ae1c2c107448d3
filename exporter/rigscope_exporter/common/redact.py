"""The one place that decides what is secret, and what identifies a machine or its owner."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

MASK = "***"

# Whole words only: `prompt_tokens`, `tokenizer` and `keyboard` are no secrets.
_SECRET_WORD = re.compile(
    r"(?:^|[^a-z])(?:(?:api|access|secret|private)_?keys?|(?:auth|access|api|hf)_?tokens?|secrets?"
    r"|[a-z]*password|passwd|passphrase|pwd|credentials?|authorization|cookies?|dsn|webhooks?)"
    r"(?:$|[^a-z])|(?:^|[^a-z])(?:pin|t?otp|passcode)$"
)
# These name counts as often as secrets (`num_key_value_heads`, `time_to_first_token`), so under
# them numbers stay. A bare `key` is one only in a URL's query.
_DOUBTFUL_WORD = re.compile(
    r"(?:(?:^|[^a-z])(?:token|auth|pass|sig|signature)|[^a-z]keys?|_[as]k)(?:$|[^a-z])"
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PLAIN_VALUE = re.compile(r"-?\d{0,7}(?:\.\d+)?|true|false|none|null", re.IGNORECASE)

_CREDENTIALS = re.compile(
    r"(?<=://)(?:[^/\s]+|[^/\s:@]*:[^\s@]{1,256})@"  # the password may hold a slash
    r"|(?<![\w.:/-])[\w.-]{1,64}:[^\s/]{1,256}@(?!sha256)"  # with no scheme
)
# In both, the value is only looked at, so that a secret inside a harmless one is found too.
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

_IDENTIFYING_FIELDS = {"hostname", "user", "uuid", "serial", "guid", "pci_address"}
_IDENTIFYING_NAME = re.compile(
    r"(?:^|_)(?:HOSTS?|HOSTNAME|HOSTID|ADDRS?|ADDRESS|IPS?|URLS?|ENDPOINTS?|ORIGINS|SERVERS?|USER"
    r"|USERNAME|NODES?|NODELIST|REMOTES|ID|NAME|PATH|DIR|FILE|HOME|ROOT)(?:$|_)"
)
# Under any other name, a word may be a host's or a project's, so only numbers and switches stay.
_TUNING_NAME = re.compile(
    r"_(?:HCA|IFNAME|DEBUG|SUBSYS|ALGO|PROTO|LEVEL|BACKEND|METHOD|MODE|TYPE|ORDER|LOADING|NET"
    r"|LIBRARY|DEVICE|ALIVE|TIMEOUT|VERSION)$"
)
# A path, URL or e-mail; a dotted name or address; a host and port; an IPv6 or MAC address; a UUID.
_IDENTIFYING_TEXT = re.compile(
    r"[/\\@~]|\w\.[A-Za-z]|\d\.\d+\.\d+\.\d|\w:\d{3}|:\w*:|[0-9a-fA-F]{8}-|\b(?:GPU|MIG)-"
)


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


def anonymise(value: Any, own_names: Iterable[str]) -> Any:
    """A copy of an inventory without host and user names, serials, UUIDs, addresses and paths."""
    own_name = own_name_pattern(own_names)

    def identifies(text: str) -> bool:
        return bool(_IDENTIFYING_TEXT.search(text) or own_name.search(text))

    def is_tuning(name: str, text: str) -> bool:
        if _IDENTIFYING_NAME.search(name) or identifies(text):
            return False
        return text == MASK or bool(_TUNING_NAME.search(name)) or _is_plain(text.split(","))

    def clean(item: Any, field: str) -> Any:
        if field == "environment":
            return {name: text for name, text in item.items() if is_tuning(name, text)}
        if field == "probe_problems":
            return {name: clean(detail, "error") for name, detail in item.items()}
        if field == "error" and item:
            return " ".join(MASK if identifies(word) else word for word in item.split())
        if field == "kernel":  # a kernel built at home often carries its builder's name
            return own_name.sub(MASK, item)
        if isinstance(item, dict):
            return {k: clean(v, k) for k, v in item.items() if k not in _IDENTIFYING_FIELDS}
        return [clean(member, "") for member in item] if isinstance(item, list) else item

    return clean(value, "")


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
    """These are masked wherever they turn up, under whatever name."""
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
