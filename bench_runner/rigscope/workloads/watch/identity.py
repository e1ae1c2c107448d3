"""What a record says of a watched command, and the digest by which its runs are compared."""

import hashlib
import hmac
import os
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rigscope.servers.configs.objects import CUT
from rigscope.system.harmless_text import harmless_command
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact

KEY_VARIABLE, KEY_FILE = "RIGSCOPE_CASE_KEY", "case-key"

_LEAST_KEY_CHARACTERS = 16
_MOST_WORDS, _MOST_CHARACTERS = 200, 500
_DIGEST_CHARACTERS = 8


class Identity(NamedTuple):
    words: list[str]
    digest: str


def identify(command: Sequence[str], data_dir: Path, *, keep_values: bool) -> Identity:
    # Known secrets go first, so that a new token does not make a new case.
    words = redact([word.encode(errors="replace").decode() for word in command])
    shown = _cut(words if keep_values else harmless_command(_with_title_split(words)))
    text = "\0".join(words).encode()
    if shown == words:  # anyone could compute this from the record
        digest = hashlib.sha256(text).hexdigest()
    else:  # without a key, it would confirm a guess at what was left out
        digest = hmac.new(_key(data_dir), text, "sha256").hexdigest()
    return Identity(shown, digest[:_DIGEST_CHARACTERS])


def program_of(command: Sequence[str]) -> str:
    """The first word, without anything that was glued to it."""
    first = redact(command[0].encode(errors="replace").decode())
    return harmless_command([first.partition(" ")[0]])[0]


def _with_title_split(words: list[str]) -> list[str]:
    """A process can rewrite its first word into a whole line."""
    return words if shutil.which(words[0]) else [*words[0].split(" "), *words[1:]]


def _cut(words: list[str]) -> list[str]:
    kept = [w if len(w) <= _MOST_CHARACTERS else w[:_MOST_CHARACTERS] + CUT for w in words]
    return kept if len(kept) <= _MOST_WORDS else [*kept[:_MOST_WORDS], CUT]


def _key(data_dir: Path) -> bytes:
    source, key = KEY_VARIABLE, os.fsencode(os.environ.get(KEY_VARIABLE, ""))
    if not key:
        source = str(path := data_dir / KEY_FILE)
        try:
            if not path.exists():
                _create_key(path)
            key = path.read_bytes()
        except OSError as error:
            raise UsageError(
                f"Cannot use {path}: {error.strerror}. "
                f"Choose another --data-dir, or set {KEY_VARIABLE}."
            ) from None
    if len(key.strip()) < _LEAST_KEY_CHARACTERS:
        raise UsageError(
            f"{source} must hold at least {_LEAST_KEY_CHARACTERS} random characters. "
            "`openssl rand -hex 16` makes some."
        )
    return key.strip()


def _create_key(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        draft.touch(mode=0o600)
        draft.write_text(secrets.token_hex(16) + "\n")
        try:
            with suppress(FileExistsError):  # unlike a rename, it loses to a node that came first
                os.link(draft, path)
        except OSError:  # some filesystems have no hard links
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
