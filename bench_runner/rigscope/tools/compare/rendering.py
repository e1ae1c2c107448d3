"""Renders the sections of a comparison for the terminal, or as Markdown."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.console import RenderableType
from rich.text import Text

from rigscope.terminal.console import plain
from rigscope.terminal.tables import new_table

VERDICT_COLOURS = {
    "worse": "red",
    "suspect": "red",
    "better": "green",
    "same": "",
    "inconclusive": "yellow",
}


class Section(NamedTuple):
    title: str
    rows: Sequence[Sequence[str]] = ()  # the first is the heading; a row's last cell is its verdict
    lines: Sequence[str] = ()


def for_terminal(sections: Sequence[Section]) -> Iterator[RenderableType]:
    for place, section in enumerate(sections):
        if place:
            yield Text()
        yield plain(section.title, "bold")
        if section.rows:
            table = new_table(*map(plain, section.rows[0]), numbers=True)
            table.columns[-1].justify = "left"
            for column in table.columns[1:]:
                column.no_wrap = True
            for row in section.rows[1:]:
                table.add_row(*map(plain, row), style=VERDICT_COLOURS.get(row[-1]))
            yield table
        yield from (
            plain(line, "red" if line.startswith(("Worse", "Suspect")) else "dim")
            for line in section.lines
        )


def as_markdown(sections: Sequence[Section]) -> str:
    """The conclusion comes first, because a reviewer reads that first."""
    blocks = []
    for place, section in enumerate([sections[-1], *sections[:-1]]):
        blocks.append(f"{'###' if place else '##'} {_escaped(section.title)}")
        if section.rows:
            heading, *rows = ([_escaped(cell) for cell in row] for row in section.rows)
            rows = [[*row[:-1], re.sub("^(worse|suspect)$", r"**\1**", row[-1])] for row in rows]
            rule = ["---", *["--:"] * (len(heading) - 2), "---"]
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (heading, rule, *rows)))
        if section.lines:
            blocks.append("\n".join(f"- {_escaped(line)}" for line in section.lines))
    return "\n\n".join(blocks) + "\n"


def _escaped(text: str) -> str:
    """An underscore inside a word is not markup, so it is not escaped."""
    marked = re.sub(r"[\\`*\[\]|#~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain(text).plain)
    return (
        marked.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "&#64;")
    )
