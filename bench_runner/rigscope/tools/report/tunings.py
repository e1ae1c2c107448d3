"""The winner and the ranking of each tuning in a report."""

from typing import NamedTuple

from rigscope.results.tuning import Ranked, Tuning, describe_standing, details, headline
from rigscope.tools.report.answer import Answer
from rigscope_exporter.common.redact import redact_text
from rigscope_exporter.records.units import format_metric

_UNKNOWN = "\N{EN DASH}"


class Row(NamedTuple):
    name: str
    figure: str
    bar_percent: float
    against_best: str
    trials: int
    same_replies: str
    standing: str
    standing_text: str


def tuning_answer(tuning: Tuning) -> Answer:
    tone = "good" if tuning.is_settled else "warning" if tuning.winner else "error"
    command = redact_text(tuning.command or "")
    title = headline(tuning).removesuffix(".")
    return Answer("Tuning", title, details(tuning), tone=tone, command=command)


def ranking_rows(tuning: Tuning) -> list[Row]:
    longest = max((abs(entry.value or 0) for entry in tuning.ranking), default=0) or 1
    return [_row(tuning, entry, longest) for entry in tuning.ranking]


def _row(tuning: Tuning, entry: Ranked, longest: float) -> Row:
    is_behind = entry.against_best is not None and entry.standing != "best"
    return Row(
        entry.variant,
        _UNKNOWN if entry.value is None else format_metric(tuning.metric, entry.value),
        round(100 * abs(entry.value or 0) / longest, 1),
        f"{entry.against_best:+.1%}" if is_behind else "",
        len(entry.values),
        f"{entry.agreement.same} of {entry.agreement.prompts}" if entry.agreement else _UNKNOWN,
        entry.standing,
        redact_text(describe_standing(entry)),
    )
