"""A tuning's outcome in the terminal: the answer first, and then the ranking."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
from rich.console import RenderableType
from rich.text import Text

from rigscope.results.tuning import (
    ESTIMATES,
    Ranked,
    Tuning,
    describe_standing,
    details,
    headline,
    some_of,
)
from rigscope.run.notes import cost_notes, finding_note, limit_notes
from rigscope.terminal.console import Terminal, plain
from rigscope.terminal.tables import new_table
from rigscope.tools.tune.space import Goal, Trial
from rigscope_exporter.records.limit import limit_of
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import format_metric

_MOST_ROWS = 30
_NOTABLE_DRIFT = 0.01
_STYLES = {"best": "bold green", "tie": "green", "failed": "red"}


def trial_result(trial: Trial, goal: Goal) -> str:
    if trial.value is None:
        return f"  Failed. {trial.cause}"
    return f"  {format_metric(goal.metric, trial.value)} in {trial.seconds:.0f} s"


def show(terminal: Terminal, tuning: Tuning, command: str | None, record: Record | None) -> None:
    """`record` is the winner's latest run."""
    terminal.show([Text(), plain(headline(tuning), "bold")])
    if command:
        terminal.show_lines(["", f"  {command}", ""])
    terminal.show([*map(plain, details(tuning)), *_ranking(tuning)])
    if record:
        findings = map(finding_note, record.findings or ())
        terminal.show([Text(), *cost_notes([record]), *limit_notes(record)])
        if (limit := limit_of(record)) and limit.advice:
            terminal.show([plain(f"  {ESTIMATES}", "dim")])
        terminal.show(findings)
    if tuning.trials:
        report = f"rigscope report {tuning.group_id} --output tuning.html"
        terminal.show([plain(f"For a page to share: {report}", "dim")])


def as_json(tuning: Tuning, command: str | None, record: Record | None) -> dict[str, Any]:
    winner = tuning.winner
    return {
        "best": winner and winner.settings,
        "settled": tuning.is_settled,
        "tied": [entry.settings for entry in tuning.ranking if entry.standing == "tie"],
        "summary": " ".join([headline(tuning), *details(tuning)]),
        **msgspec.structs.asdict(tuning),
        "command": command,
        "limit": record and limit_of(record),
    }


def _ranking(tuning: Tuning) -> Iterator[RenderableType]:
    if not tuning.ranking:
        return
    table = new_table("Setting", tuning.title, "Against best", "Trials", "Same replies", "")
    for column in table.columns[1:-1]:
        column.justify = "right"
    for entry in tuning.ranking[:_MOST_ROWS]:
        style = _STYLES.get(entry.standing, "")
        table.add_row(*(plain(cell, style) for cell in _cells(tuning, entry)))
    yield from (Text(), table)
    if _shows_drift(tuning):
        yield plain(
            "Against best compares trials that ran close in time, and not the means.", "dim"
        )
    if (more := len(tuning.ranking) - _MOST_ROWS) > 0:
        yield plain(f"--json lists the other {more:,} settings.", "dim")
    failed = defaultdict(list)
    for entry in tuning.ranking:
        if entry.cause:
            failed[entry.cause].append(entry.variant)
    for cause, names in list(failed.items())[:_MOST_ROWS]:
        yield plain(f"{some_of(names)}: {cause}", "red")
    if failed:
        yield plain("Each server's log is server.log in the folder of its run.", "dim")


def _shows_drift(tuning: Tuning) -> bool:
    best = tuning.winner and tuning.winner.value
    return any(
        abs(entry.value / best - 1 - entry.against_best) > _NOTABLE_DRIFT
        for entry in tuning.ranking
        if best and entry.value and entry.against_best is not None
    )


def _cells(tuning: Tuning, entry: Ranked) -> list[str]:
    is_behind = entry.against_best is not None and entry.standing != "best"
    is_reference = entry.variant == tuning.reference
    same = f"{entry.agreement.same} of {entry.agreement.prompts}" if entry.agreement else "-"
    return [
        entry.variant,
        "-" if entry.value is None else format_metric(tuning.metric, entry.value),
        f"{entry.against_best:+.1%}" if is_behind else "",
        str(len(entry.run_ids)),
        "(first)" if is_reference else same,
        "failed" if entry.standing == "failed" else describe_standing(entry),
    ]
