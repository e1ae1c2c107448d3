"""The usual view of runs: a table of their headline figures."""

import itertools
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from rigscope.run.notes import notes
from rigscope.terminal.console import plain
from rigscope.terminal.tables import SERVER_ESTIMATE, figure, margin, subject_of
from rigscope.workloads.headlines import columns, headlines
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record, Stat


def results_table(records: Sequence[Record], width: int) -> Iterator[RenderableType]:
    """A table for each kind of run, and under them whatever a reader must know."""
    measured = [r for r in records if r.status != "failed" and headlines(r)]
    for place, kind in enumerate(dict.fromkeys(record.kind for record in measured)):
        own = [record for record in measured if record.kind == kind]
        if place:
            yield Text()
        yield from _figure_table(own, columns(own), width)
    if measured:
        stats = [r.metrics[m] for r in measured for m in columns([r])]
        if any(map(margin, stats)):
            yield plain("± is the 95% interval of the mean over the repeats.", "dim")
        if any(SERVER_ESTIMATE in (record.sources or {}).values() for record in measured):
            yield plain(
                "~ is the server's own estimate, where its processes could not be measured.", "dim"
            )
    yield from notes(records)


def _figure_table(records: Sequence[Record], metrics: Sequence[str], width: int) -> Iterator[Text]:
    """Laid out by hand: each case is a heading, and a long name gets a line of its own."""
    titles = [describe(metric).title for metric in metrics]
    rows = [
        ([figure(r, m) for m in metrics], [margin(r.metrics.get(m, Stat(0))) for m in metrics])
        for r in records
    ]
    cells = [titles, *itertools.chain(*rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    name_width = max(len("Run"), *(plain(subject_of(record)).cell_len for record in records))
    if not (beside := name_width + sum(widths) + len(widths) <= width):
        name_width = 0
    gap = "  " if name_width + sum(widths) + 2 * len(widths) <= width else " "

    def line(name: str, cells: Sequence[str], style: str = "") -> Text:
        figures, start = Text(gap.join(map(str.rjust, cells, widths)), style), plain(name, "bold")
        start.truncate(name_width + len(gap), pad=True)
        return start + figures if beside else figures

    yield (heading := line("Run", titles, "bold"))
    yield Text("─" * heading.cell_len)
    for case in dict.fromkeys(record.case for record in records):
        yield plain(case, "dim")
        for record, (values, margins) in zip(records, rows, strict=True):
            if record.case == case:
                if not beside:
                    yield plain(subject_of(record), "bold")
                yield line(subject_of(record), values)
                if any(margins):
                    yield line("", margins, "dim")
