"""Says why a server ended, from its exit status and the end of its log."""

import os
import re
import signal
from contextlib import suppress
from pathlib import Path

from rigscope.tools.tune.messages import Ended
from rigscope_exporter.common.redact import redact_text

_TAIL_BYTES, _MOST_CHARACTERS = 64 << 10, 240
_MEMORY = re.compile(
    r"out ?of ?memory|\bOOM\b|\bMemoryError|bad_alloc|(?:failed|unable) to allocate|cannot allocate"
    r"|requires more system memory|insufficient memory|not enough memory|no available memory"
    r"|KV cache memory \(|less than desired GPU memory",
    re.IGNORECASE,
)
_ERROR = re.compile(r"error|fatal|failed|exception|panic|invalid|unknown|assert", re.IGNORECASE)
# These only say that something went wrong earlier.
_VAGUE = re.compile(r"exiting due to|see root cause|failed to load model|^Traceback", re.IGNORECASE)
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


def why_it_ended(ended: Ended, log: Path) -> str:
    if ended.status is None:
        return f"The server could not be started ({ended.error})."
    if memory := memory_cause(log):
        return memory
    if ended.status in {-signal.SIGKILL, 128 + signal.SIGKILL}:
        return "The server was killed (SIGKILL), as happens when the machine runs out of memory."
    how = f"exited with status {ended.status}"
    if ended.status < 0:
        how = f"crashed ({signal.strsignal(-ended.status)})"
    return f"The server {how}.{last_words(log)}"


def memory_cause(log: Path) -> str | None:
    line = next(filter(_MEMORY.search, _newest_first(log)), None)
    return line and f"The server ran out of memory.{_quoted(line)}"


def last_words(log: Path) -> str:
    """A sentence to append, or nothing if the log is empty."""
    lines = _newest_first(log)
    errors = [line for line in lines[:40] if _ERROR.search(line) and not _VAGUE.search(line)]
    return _quoted((errors or lines)[0]) if lines else ""


def _quoted(line: str) -> str:
    return f" Its log says: {redact_text(line)[:_MOST_CHARACTERS]}"


def _newest_first(log: Path) -> list[str]:
    with suppress(OSError), log.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        text = _COLOURS.sub("", file.read().decode(errors="replace"))
        return [line.strip() for line in reversed(text.splitlines()) if line.strip()]
    return []
