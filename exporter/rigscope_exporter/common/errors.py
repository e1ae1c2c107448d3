"""The error that both commands show without a traceback."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """Bad usage, bad input or an unreachable server. The message gives the cause and the fix."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing when no choice is close."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close[0]}?" if close else ""
