"""Results go to standard output; progress and notes go to standard error."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
from rich.console import Console, Group, RenderableType
from rich.text import Text

from rigscope.servers.exporters import Delivery
from rigscope_exporter.common.redact import redact_text
from rigscope_exporter.records.record import Document
from rigscope_exporter.records.units import counted

_PIPE_WIDTH = 200
_WAITING = "The runs are saved, and will go with the next push or `rigscope push`."


def plain(text: object, style: str = "") -> Text:
    """Outside text, safe to print: no markup is read, and no control code reaches the terminal."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
    return Text(shown, style)


class Terminal:
    def __init__(self, *, results_to_stderr: bool = False) -> None:
        stream = sys.stderr if results_to_stderr else sys.stdout
        self._has_edge = stream.isatty() or bool(os.environ.get("COLUMNS"))
        width = None if self._has_edge else _PIPE_WIDTH
        self._out = Console(highlight=False, width=width, stderr=results_to_stderr)
        self._err = Console(highlight=False, stderr=True)
        self._told: set[tuple[str, str, str]] = set()

    @property
    def width(self) -> int:
        return self._out.width

    def show(self, parts: Iterable[RenderableType]) -> None:
        """In a pipe no sentence is broken and no line is padded, which suits grep and diff."""
        for part in parts:
            with self._out.capture() as printed:
                self._out.print(part, soft_wrap=isinstance(part, Text) and not self._has_edge)
            self._out.file.write(re.sub(r"(?m) +$", "", printed.get()))

    def show_lines(self, lines: Iterable[str]) -> None:
        """Unbroken, so that they can be copied."""
        for line in lines:
            self._out.print(plain(line), soft_wrap=True)

    def show_records(self, documents: Sequence[Document]) -> None:
        self.show_json([msgspec.Raw(document.json) for document in documents])

    def show_json(self, data: object) -> None:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(data)) + b"\n")
        sys.stdout.flush()

    def note(self, message: str, style: str = "dim") -> None:
        self._err.print(plain(redact_text(message), style), soft_wrap=True)

    def warn(self, message: str) -> None:
        self.note(message, "yellow")

    def pushed(self, deliveries: Sequence[Delivery], then: str = "") -> None:
        """One line for each destination and outcome. `then` says what becomes of the rest."""
        then = then or _WAITING
        for delivery in deliveries:
            if delivery.outcome == "rejected":
                self.warn(f"Run {delivery.run_id} cannot go to {delivery.url}: {delivery.reason}")
        groups = Counter((d.outcome, d.url, d.reason) for d in deliveries)
        for (outcome, url, reason), count in groups.items():
            runs = counted(count, "run")
            if outcome == "pushed":
                self.note(f"Pushed {runs} to {url}.")
            elif outcome == "undelivered" and (url, reason, then) not in self._told:
                self._told.add((url, reason, then))
                self.warn(f"Could not push {runs} to {url} ({reason.rstrip('.')}). {then}")

    @contextmanager
    def progress(
        self, title: str | None, verb: str = "Measuring"
    ) -> Iterator[Callable[[int, int, str], None]]:
        """Shows a bar on a terminal, and one line in a log. Without a title it shows nothing."""
        if not (title and self._err.is_terminal):
            if title:
                self.note(f"{verb} {title}")
            yield lambda *_: None
            return
        from rich.live import Live  # noqa: PLC0415
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn  # noqa: PLC0415

        step_column = TextColumn("{task.fields[step]}", markup=False)
        bar = Progress(BarColumn(bar_width=12), TimeElapsedColumn(), step_column)
        task, lines = bar.add_task("", total=None, step=""), Group(plain(title, "dim"), bar)
        # Few redraws, because each takes CPU from what is being measured.
        with Live(lines, console=self._err, transient=True, refresh_per_second=2):
            yield lambda done, total, step: bar.update(
                task, completed=done, total=total, step=plain(step).plain
            )
