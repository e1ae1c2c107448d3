"""What a report says first, beside a change: the highest load, the speed, the cost, the limit."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from rigscope.results.views import params_of
from rigscope.run.cost import COST, cost_basis
from rigscope.terminal.tables import is_estimated
from rigscope.tools.report import limits
from rigscope.tools.report.answer import Answer
from rigscope.tools.report.naming import (
    field_of,
    names_of,
    phrase_of,
    repeats,
    setup_of,
    short_names,
    without_load,
)
from rigscope.tools.report.objectives import has_missed, objective_text, too_few_requests
from rigscope.workloads.headlines import better, headlines
from rigscope_exporter.common.redact import redact_text
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted, format_metric

_MOST_LINES = 4
_SEARCH_ANSWERS = {
    "max_concurrency_meeting_slo": " concurrent requests",
    "max_requests_per_second_meeting_slo": "",
}


def highest_loads(records: Sequence[Record]) -> Iterator[Answer]:
    """The answer of the latest search of each set-up, with the latest set-up first."""
    searches = defaultdict(list)
    for record in records:
        if params_of(record).find_max:
            searches[*setup_of(record), *without_load(record)].append(record)
    names = short_names(list(searches))
    found = [
        (name, [step for step in steps if step.group_id == steps[-1].group_id])
        for name, steps in zip(names, searches.values(), strict=True)
    ]
    found.sort(key=lambda pair: pair[1][-1].ended_at, reverse=True)
    for name, steps in found[:_MOST_LINES]:
        yield _highest_load(name, steps)


def _highest_load(name: str, steps: Sequence[Record]) -> Answer:
    note = (
        f"The objective: {objective_text(steps[-1])}. The search made {counted(len(steps), 'run')}."
    )
    answers = [(r, metric) for r in steps for metric in _SEARCH_ANSWERS if metric in r.metrics]
    if not answers:
        has_missed_all = all(map(has_missed, steps)) and steps[-1].status == "ok"
        why = "No load met the objective" if has_missed_all else "The search gave no result"
        return Answer("Highest load", f"{name}: {why}", (), note, "error")
    best, metric = answers[-1]
    load = _mean([best], metric) + _SEARCH_ANSWERS[metric]
    lines = [f"At that load: {_figures([best])}."]
    missed, caveat = msgspec.structs.astuple(params_of(best).search)
    if missed is None and not any(map(has_missed, steps)):
        load += " or more"
        lines.append("The search ended before a load missed the objective.")
    elif any(
        f.code == "client_saturated" for r in steps if has_missed(r) for f in r.findings or ()
    ):
        load += " or more"
        lines.append("At a higher load, the load generator itself was saturated.")
    elif missed is not None:
        lines.append(f"A load of {missed:g} missed the objective.")
    return Answer(
        "Highest load", f"{name} carries {load} within the objective", lines, f"{note} {caveat}"
    )


def leaders(records: Sequence[Record]) -> list[list[Record]]:
    """For each case apart from its load, the runs of the best set-up and load. Latest first."""
    rivals = defaultdict(list)
    for group in repeats(records):
        if own := headlines(group[-1]):
            rivals[*field_of(group[0]), own[0], *without_load(group[0])].append(group)
    latest_first = sorted(
        rivals.values(), key=lambda own: max(group[-1].ended_at for group in own), reverse=True
    )
    return [max(groups, key=_merit) for groups in latest_first]


def featured_runs(records: Sequence[Record], subjects: Sequence[Record]) -> list[Record]:
    """The latest search's answer among `subjects`, or else their leader, with its repeats."""
    answers = [record for record in subjects if _SEARCH_ANSWERS.keys() & record.metrics]
    chosen = answers[-1:] or [group[-1] for group in leaders(subjects)[:1]]
    return next((group for group in repeats(records) if chosen and chosen[0] in group), [])


def _merit(group: Sequence[Record]) -> tuple[bool, float]:
    metric = headlines(group[-1])[0]
    sign = -1 if better(metric, group[-1].kind) == "lower" else 1
    return not any(map(has_missed, group)), sign * _value(group, metric)


def speed(records: Sequence[Record]) -> Iterator[Answer]:
    if not (best := leaders(records)):
        return
    first, names = best[0], _names(records)
    metric, is_missed = headlines(first[-1])[0], any(map(has_missed, first))
    name, subject = names[first[-1].run_id], first[-1].subject
    title = f"{name if subject in name else f'{subject} with {name}'}: {_figure(first, metric)}"
    lines = [f"With {_figures(first, skip=1)}."] if headlines(first[-1])[1:] else []
    lines += [f"{names[own[-1].run_id]}: {_figures(own)}." for own in best[1:_MOST_LINES]]
    notes = []
    if objective := objective_text(first[-1]):
        state = "No run met" if is_missed else "It met"
        notes.append(f"{state} the objective: {objective}.")
        if not is_missed and (doubt := too_few_requests(first)):
            notes.append(doubt)
    if len(best) < len(names):
        notes.append("Of several set-ups or loads of a case, this shows the best.")
    yield Answer("Speed", title, lines, " ".join(notes), "warning" if is_missed else "info")


def cost(records: Sequence[Record], featured: Sequence[Record]) -> Iterator[Answer]:
    """That of the featured runs first, and then the lowest of each other set-up."""
    priced = [
        [record for record in group if cost_basis(record) == cost_basis(group[-1])]
        for group in repeats(records)
        if COST in group[-1].metrics or COST in params_of(group[-1]).withheld
    ]
    featured_ids = {record.run_id for record in featured}
    priced.sort(
        key=lambda own: (
            own[-1].run_id not in featured_ids,
            any(map(has_missed, own)),
            math.inf if _why_no_cost(own) else _value(own, COST),
        )
    )
    lowest: dict[tuple[str, ...], list[Record]] = {}
    for group in priced:
        lowest.setdefault((*setup_of(group[0]), *without_load(group[0])), group)
    if not lowest:
        return
    names, (first, *others) = _names(records), list(lowest.values())[:_MOST_LINES]
    why, note = _why_no_cost(first), cost_basis(first[-1])
    lines = [f"That is for {names[first[-1].run_id]}. {why}"]
    for own in others:
        reason = _why_no_cost(own)
        figure = f"there is no figure. {reason}" if reason else f"it is {_mean(own, COST)}."
        lines.append(f"For {names[own[-1].run_id]}, {figure}")
    if any(cost_basis(own[-1]) != note for own in others):
        note += " The other figures have other prices, or cover other things."
    title = "No figure" if why else f"{_mean(first, COST)} per million output tokens"
    yield Answer("Cost", title, lines, note, "warning" if why else "info")


def _why_no_cost(group: Sequence[Record]) -> str:
    """A mean that left out the repeats in which nothing met the objective would be too low."""
    lacking = [record for record in group if COST not in record.metrics]
    return params_of(lacking[-1]).withheld.get(COST, "Not known.") if lacking else ""


def limit(records: Sequence[Record], featured: Sequence[Record]) -> Iterator[Answer]:
    if not (found := limits.latest_limits(featured)[:1]) or found[0][1].resource == "unknown":
        return
    (entry,) = limits.entries(found)
    advice = [f"{change}: {gain} as fast." for change, gain in entry.advice]
    note = f"For {_names(records)[featured[-1].run_id]}."
    yield Answer("Limit", entry.title, [entry.message, *advice], note)


def failures(records: Sequence[Record]) -> Iterator[Answer]:
    """A search overloads the server on purpose, so its steps do not count."""
    if failed := [r for r in records if r.status == "failed" and not params_of(r).find_max]:
        error = redact_text(failed[-1].error or "It gave no reason.")
        title = f"{len(failed)} of {counted(len(records), 'run')} failed"
        yield Answer("Failures", title, [f"{failed[-1].subject}: {error}"], tone="error")


def _names(records: Sequence[Record]) -> dict[str, str]:
    """By the id of the latest of some repeats."""
    latest = [group[-1] for group in repeats(records)]
    return {r.run_id: name for r, name in zip(latest, names_of(latest), strict=True)}


def _figures(group: Sequence[Record], skip: int = 0) -> str:
    return ", ".join(_figure(group, metric) for metric in headlines(group[-1])[skip:])


def _figure(group: Sequence[Record], metric: str) -> str:
    return f"{phrase_of(metric)} {_mean(group, metric)}"


def _mean(group: Sequence[Record], metric: str) -> str:
    mark = "~" if any(is_estimated(record, metric) for record in group) else ""
    return mark + format_metric(metric, _value(group, metric))


def _value(group: Sequence[Record], metric: str) -> float:
    return statistics.fmean(r.metrics[metric].value for r in group if metric in r.metrics)
