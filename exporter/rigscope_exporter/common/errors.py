"""The error that both commands show without a traceback."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """Bad usage, bad input or a server that is not there. The message names cause and cure."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no choice is close."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""
