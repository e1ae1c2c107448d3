"""What a record says of a watched command, and the digest by which its runs are compared."""

import hashlib
import hmac
import os
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rigscope.servers.configs.objects import CUT
from rigscope.system.harmless_text import harmless_command
from rigscope.system.keys import read_or_create_key
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact
from rigscope_exporter.common.text import valid_text

KEY_VARIABLE, KEY_FILE = "RIGSCOPE_CASE_KEY", "case-key"

_LEAST_KEY_CHARACTERS = 16
_MOST_WORDS, _MOST_CHARACTERS = 200, 500
_DIGEST_CHARACTERS = 8


class Identity(NamedTuple):
    words: list[str]
    digest: str


def identify(command: Sequence[str], data_dir: Path, *, keep_values: bool) -> Identity:
    # Recognised secrets are removed before hashing, so that a new token does not make a new case.
    words = redact([valid_text(word) for word in command])
    shown = _cut(words if keep_values else harmless_command(_with_title_split(words)))
    text = "\0".join(words).encode()
    if shown == words:  # anyone could compute this from the record
        digest = hashlib.sha256(text).hexdigest()
    else:  # without a key, anyone could test guesses of the hidden words against the digest
        digest = hmac.new(_key(data_dir), text, "sha256").hexdigest()
    return Identity(shown, digest[:_DIGEST_CHARACTERS])


def program_of(command: Sequence[str]) -> str:
    """The program's name, without any arguments that are part of the same word."""
    first = redact(valid_text(command[0]))
    return harmless_command([first.partition(" ")[0]])[0]


def _with_title_split(words: list[str]) -> list[str]:
    """A process can replace its first argument with a title that holds a whole command line."""
    return words if shutil.which(words[0]) else [*words[0].split(" "), *words[1:]]


def _cut(words: list[str]) -> list[str]:
    kept = [w if len(w) <= _MOST_CHARACTERS else w[:_MOST_CHARACTERS] + CUT for w in words]
    return kept if len(kept) <= _MOST_WORDS else [*kept[:_MOST_WORDS], CUT]


def _key(data_dir: Path) -> bytes:
    source, key = KEY_VARIABLE, os.fsencode(os.environ.get(KEY_VARIABLE, ""))
    if not key:
        source = str(path := data_dir / KEY_FILE)
        try:
            key = read_or_create_key(path, f"{secrets.token_hex(16)}\n".encode())
        except OSError as error:
            raise UsageError(
                f"Cannot use {path}: {error.strerror}. "
                f"Choose another --data-dir, or set {KEY_VARIABLE}."
            ) from None
    if len(key.strip()) < _LEAST_KEY_CHARACTERS:
        raise UsageError(
            f"{source} must hold at least {_LEAST_KEY_CHARACTERS} random characters. "
            "`openssl rand -hex 16` prints a suitable key."
        )
    return key.strip()
