"""Appends each finished request to the run folder while the load goes on."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rigscope.workloads.serving.replies import Row

_INTERVAL_SECONDS = 0.1


@contextmanager
def appending(rows: list[Row], keep: Callable[[Sequence[Any]], None]) -> Iterator[None]:
    """Writes what the block adds to `rows`.

    A thread does it, so that a slow disk delays no read. Rows are passed as structs, whose text is
    masked already: searching every field for secrets would hold the interpreter for milliseconds.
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
