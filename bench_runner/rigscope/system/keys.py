"""Secret key files in the data folder."""

import os
import secrets
from contextlib import suppress
from pathlib import Path


def read_or_create_key(path: Path, new_key: bytes) -> bytes:
    """The file's content. A missing file is first created with `new_key`, for its owner only.

    Processes that start together, even on nodes that share the folder, all get the same key.
    Raises OSError if the file can be neither read nor created.
    """
    if not path.exists():
        _create(path, new_key)
    return path.read_bytes()


def _create(path: Path, key: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        draft.touch(mode=0o600)
        draft.write_bytes(key)
        try:
            # Unlike a rename, a link never replaces a key that another process has just written.
            with suppress(FileExistsError):
                os.link(draft, path)
        except OSError:  # some filesystems have no hard links
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
