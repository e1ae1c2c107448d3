"""Counts tokens for a server that does not report their number."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.text import valid_text


@functools.cache
def token_counter(name: str) -> Callable[[str], int]:
    from tokenizers import Tokenizer  # noqa: PLC0415 - few runs need it

    path = Path(name).expanduser()
    is_local = path.exists() or name.startswith((".", "/", "~")) or name.endswith(".json")
    try:
        tokenizer: Any = (
            Tokenizer.from_file(str(path / "tokenizer.json" if path.is_dir() else path))
            if is_local
            else Tokenizer.from_pretrained(name)
        )
        tokenizer.truncation, tokenizer.padding = None, None
        encode = tokenizer.compile().encode
    except Exception as error:  # noqa: BLE001 - the library raises many types of error
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        raise UsageError(
            f"Cannot load the tokenizer {name}: {cause}. Give a tokenizer.json, or its folder."
        ) from None
    return lambda text: len(encode(valid_text(text), add_special_tokens=False))
