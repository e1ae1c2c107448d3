"""Appends each finished request to the run folder while the load goes on."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rigscope.workloads.serving.rows import Row

_INTERVAL_SECONDS = 0.1


@contextmanager
def appending(rows: list[Row], keep: Callable[[Sequence[Any]], None]) -> Iterator[None]:
    """Writes what the block adds to `rows`.

    A thread writes them, so that a slow disk does not delay the replies. The rows are passed as
    structs, whose text is already masked. Searching each field for secrets again would block the
    interpreter for milliseconds.
    """
    stopping, written = threading.Event(), 0

    def flush() -> None:
        nonlocal written
        if batch := rows[written:]:
            keep(batch)
            written += len(batch)

    def follow() -> None:
        while not stopping.wait(_INTERVAL_SECONDS):
            flush()

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()
        flush()
