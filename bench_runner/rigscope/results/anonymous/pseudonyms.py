"""Replacements for names. They are keyed hashes, so nobody else can test a guess against them."""

import hmac
import re
import secrets
from contextlib import suppress
from pathlib import Path

from rigscope.system.keys import read_or_create_key

KEY_FILE = "anonymous.key"

_KEY_BYTES = 32
_PSEUDONYM = re.compile(r"anon-[0-9a-f]{16}")


class Pseudonyms:
    """With one data folder, a name has the same pseudonym in every export, so exports merge."""

    def __init__(self, data_dir: Path) -> None:
        self._key = _key(data_dir / KEY_FILE)

    def of(self, text: str) -> str:
        if is_pseudonym(text):
            return text
        return f"anon-{hmac.new(self._key, text.encode(), 'sha256').hexdigest()[:16]}"


def is_pseudonym(text: str) -> bool:
    return bool(_PSEUDONYM.fullmatch(text))


def _key(path: Path) -> bytes:
    """If the key cannot be saved, each call returns a new one."""
    fresh = secrets.token_bytes(_KEY_BYTES)
    with suppress(OSError):
        if len(kept := read_or_create_key(path, fresh)) == _KEY_BYTES:
            return kept
    return fresh
