"""The outcome of `rigscope tune`, and its wording for the terminal and the report.

It is stored in `params.tuning` of one run of the tuning's group, the winner's latest, so it goes
wherever the runs go.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Literal

import msgspec

from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted, format_metric, format_quantity

PARAM = "tuning"
ESTIMATES = "These gains are estimates. If the ranking has measured one, trust the ranking."

# `close` may still be as good as the best. `behind` is clearly worse.
Standing = Literal["best", "tie", "close", "behind", "failed"]

_MOST_NAMED = 3


class Gain(msgspec.Struct, frozen=True):
    """A change of the metric: 0.3 is 30% higher. The interval is at 95%."""

    change: float
    ci_low: float | None = None
    ci_high: float | None = None


class Agreement(msgspec.Struct, frozen=True):
    """How many greedy replies were exactly those of the reference setting."""

    same: int
    prompts: int


class Ranked(msgspec.Struct, frozen=True, kw_only=True):
    settings: dict[str, str | int | float | bool]
    variant: str  # of its runs
    standing: Standing
    value: float | None = None  # the mean of its trials, without the stalled ones
    values: list[float] = []  # of every trial
    stalled: int = 0
    against_best: float | None = None  # -0.1 is 10% lower, after allowing for drift
    agreement: Agreement | None = None  # for the reference, with its own second trial
    cause: str | None = None  # why it failed
    run_ids: list[str] = []


class Tuning(msgspec.Struct, frozen=True, kw_only=True):
    group_id: str
    concluded_at: Annotated[datetime, msgspec.Meta(tz=True)]
    metric: str
    stat: str = "value"
    better: Literal["higher", "lower"]
    threshold: float  # settings that differ by less are tied
    ended_by: Literal["settled", "budget", "interrupt"]
    seconds: float
    trials: int
    candidates: int  # tried or not
    tried: int
    ranking: list[Ranked]  # the best first, and the failed last
    reference: str | None = None  # the variant of the first setting that worked
    is_reference_first: bool = True
    gain: Gain | None = None  # of the winner over the reference
    verdict: str | None = None  # of `compare`, on the second of exactly two settings
    objections: list[str] = []  # why --fail-if-worse fails
    command: str | None = None  # the winner's
    notes: list[str] = []

    @property
    def winner(self) -> Ranked | None:
        return next((entry for entry in self.ranking if entry.standing == "best"), None)

    @property
    def is_settled(self) -> bool:
        return self.ended_by == "settled" and self.winner is not None

    @property
    def title(self) -> str:
        """Of the metric."""
        title = describe(self.metric).title
        return title if self.stat == "value" else f"{title} {self.stat}"


def tunings_of(records: Iterable[Record]) -> list[Tuning]:
    """The latest outcome of each tuning among the runs, oldest first. A resumed one has several."""
    found = []
    for record in records:
        if stored := (record.params or {}).get(PARAM):
            with suppress(msgspec.ValidationError):  # another program's field, or anonymised
                found.append(msgspec.convert(stored, Tuning))
    found.sort(key=lambda tuning: tuning.concluded_at)
    return list({tuning.group_id: tuning for tuning in found}.values())


def headline(tuning: Tuning) -> str:
    if not (winner := tuning.winner) or winner.value is None:
        return "No winner: no setting gave a usable result."
    figure = f"{tuning.title} {format_metric(tuning.metric, winner.value)}"
    if tied := _named(tuning, "tie"):
        return f"A tie: {winner.variant} ({figure}) is within {_share(tuning.threshold)} of {tied}."
    return f"{'Best' if tuning.is_settled else 'Best so far'}: {winner.variant}, with {figure}."


def details(tuning: Tuning) -> list[str]:
    """The sentences that follow the headline."""
    return [*_gain(tuning), *_answers(tuning), *tuning.notes, *_verdict(tuning), *_ending(tuning)]


def describe_standing(entry: Ranked) -> str:
    words = {"close": "too close to tell", "failed": f"failed: {entry.cause}"}
    stalled = f" ({counted(entry.stalled, 'stalled trial')} left out)" if entry.stalled else ""
    return words.get(entry.standing, entry.standing) + stalled


def _gain(tuning: Tuning) -> Iterator[str]:
    if not (winner := tuning.winner):
        return
    first = "the first setting" if tuning.is_reference_first else "the first setting that worked"
    if winner.variant == tuning.reference:
        is_final = tuning.is_settled and tuning.tried > 1
        advice = ", so there is nothing to gain by changing it" if is_final else ""
        yield f"That is {first}{advice}."
    elif gain := tuning.gain:
        interval = "too few trials for an interval"
        if gain.ci_low is not None and gain.ci_high is not None:
            interval = f"95% interval {gain.ci_low:+.1%} to {gain.ci_high:+.1%}"
        yield f"That is {gain.change:+.1%} against {first}, {tuning.reference} ({interval})."
    else:
        yield f"The gain has no percentage, because {first}, {tuning.reference}, scored zero."


def _verdict(tuning: Tuning) -> Iterator[str]:
    if tuning.verdict == "worse":
        yield f"Against the first setting, the second is worse: {some_of(tuning.objections)}."
    elif tuning.verdict == "inconclusive":
        yield "The trials cannot tell yet whether the second setting is better or worse."
    elif tuning.verdict:
        words = "no different from" if tuning.verdict == "same" else "better than"
        yield f"The second setting is {words} the first."


def _ending(tuning: Tuning) -> Iterator[str]:
    effort = f"{counted(tuning.trials, 'trial')} in {format_quantity(tuning.seconds, 'seconds')}"
    if tuning.ended_by == "settled":
        yield f"{'Settled' if tuning.winner else 'Ended'} after {effort}."
        return
    why = "the budget was spent" if tuning.ended_by == "budget" else "it was interrupted"
    yield f"Not settled: {why} after {effort}."
    if close := _named(tuning, "close"):
        yield f"Too close to tell from the best: {close}."
    if tuning.tried < tuning.candidates:
        yield (
            f"Only a sample of {tuning.tried:,} of the {tuning.candidates:,} settings was tried, "
            "so a better one may exist."
        )


def _answers(tuning: Tuning) -> Iterator[str]:
    winner = tuning.winner
    if not winner or winner.variant == tuning.reference:
        return
    if not (found := winner.agreement):
        yield "Its answers could not be compared with the first setting's."
    elif found.same == found.prompts:
        yield f"It gives the same answers: all {found.prompts} greedy replies are identical."
    else:
        yield (
            f"It changes the answers: {found.same} of {found.prompts} greedy replies are the same "
            f"as with {tuning.reference}. Check their quality before you use it."
        )
        own = next((e.agreement for e in tuning.ranking if e.variant == tuning.reference), None)
        if own and own.same < own.prompts:
            yield f"That setting varies too: it repeated {own.same} of its own replies."


def _named(tuning: Tuning, standing: Standing) -> str:
    return some_of([entry.variant for entry in tuning.ranking if entry.standing == standing])


def some_of(names: list[str]) -> str:
    more = f"; and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return "; ".join(names[:_MOST_NAMED]) + more


def _share(share: float) -> str:
    return f"{100 * share:g}%"
