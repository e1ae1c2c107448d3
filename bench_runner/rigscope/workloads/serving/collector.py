"""Takes the rows of a load from its processes: it tallies them, saves them and shows progress."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rigscope.run.context import RunContext
from rigscope.system import interrupts
from rigscope.workloads.serving.load.link import Progress
from rigscope.workloads.serving.rows import Row
from rigscope.workloads.serving.tally import Tally
from rigscope_exporter.records.units import format_quantity

Show = Callable[[Progress, Sequence[Row]], None]  # also gets the latest rows

_SAVE_SECONDS = 0.05
_SHOW_SECONDS = 0.5
_RECENT_ROWS = 100


class Collector:
    """It is also the `Link` of a load that runs in this process."""

    is_stopped = False

    def __init__(self, tally: Tally, show: Show) -> None:
        """`show` is called about twice a second."""
        self.tally, self._show = tally, show
        self.recent: deque[Row] = deque(maxlen=_RECENT_ROWS)
        self._unsaved: deque[Row] = deque()
        self._shown_seconds = 0.0

    @property
    def is_interrupted(self) -> bool:
        return interrupts.is_pending()

    def wait_for_others(self) -> float:
        return time.perf_counter()

    def report(self, progress: Progress) -> None:
        for row in progress.rows:
            self.tally.add(row)
        self.tally.concurrency.settle(progress.settled_seconds)
        self._unsaved += progress.rows
        self.recent += progress.rows
        if progress.seconds - self._shown_seconds >= _SHOW_SECONDS:
            self._shown_seconds = progress.seconds
            self._show(progress, self.recent)

    @contextmanager
    def saving(self, keep: Callable[[Sequence[Any]], None]) -> Iterator[None]:
        """Appends the rows that are reported in this block to the run folder.

        A thread writes them, so that a slow disk does not delay the replies. The rows are passed
        as structs, whose text is already masked. Searching each field for secrets again would
        block the interpreter for milliseconds.
        """
        stopping = threading.Event()

        def flush() -> None:
            if rows := [self._unsaved.popleft() for _ in range(len(self._unsaved))]:
                keep(rows)

        def follow() -> None:
            while not stopping.wait(_SAVE_SECONDS):
                flush()

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            flush()


def progress_shower(
    context: RunContext, tally: Tally, most_requests: float, most_seconds: float
) -> Show:
    def show(progress: Progress, recent: Sequence[Row]) -> None:
        parts = [f"{tally.count} done", f"{progress.in_flight} in flight"]
        if tally.failures:
            parts.append(f"{tally.failures.total()} failed")
        if tally.output_tokens:
            parts.append(format_quantity(tally.output_tokens / progress.seconds, "tokens/s"))
        if ttfts := sorted(filter(None, (row.ttft_seconds for row in recent))):
            parts.append(f"TTFT {format_quantity(ttfts[len(ttfts) // 2], 'seconds')}")
        share = max(tally.count / most_requests, progress.seconds / most_seconds)
        context.progress(min(999, int(1000 * share)), 1000, ", ".join(parts))

    return show
