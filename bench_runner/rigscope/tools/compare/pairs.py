"""Pairs up the runs of two sides, and measures each change."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from rigscope.results.facts import figure_of
from rigscope.results.views import params_of
from rigscope.tools.compare.caveats import disturbances_of, notes_on_sides
from rigscope.tools.compare.change import Change, Figure, measure_change
from rigscope.tools.compare.differences import Difference, differences
from rigscope.tools.compare.figures import Wanted, figures_of
from rigscope.tools.compare.searches import as_compared, has_outcome
from rigscope_exporter.records.record import Record, Stat

Key = tuple[str, str, str]  # kind, subject and case


class Pair(msgspec.Struct, kw_only=True):
    kind: str
    subject: str
    base_subject: str | None = None  # if two subjects are compared
    case: str
    within: str = ""  # the host or variant, where both sides have several
    status: Literal["compared", "failed", "vanished", "new", "interrupted", "accepted"]
    base_runs: list[str]
    new_runs: list[str]
    metrics: list[Change] = []
    differences: list[Difference] = []
    disturbances: list[str] = []
    notes: list[str] = []


def pair_up(base: Iterable[Record], new: Iterable[Record], wanted: Wanted = ()) -> list[Pair]:
    before, after = by_case(base), by_case(new)
    pairs = []
    for key in dict.fromkeys([*after, *before]):
        for within, (old, now) in _split(before.get(key, []), after.get(key, [])):
            if now or any(record.status == "ok" for record in old):
                pair = measure_pair(key, old, now, wanted)
                pair.within = within
                explain_pair(pair, old, now)
                pairs.append(pair)
    return pairs


def by_case(records: Iterable[Record]) -> dict[Key, list[Record]]:
    """Only the runs that have a result to compare."""
    cases = defaultdict(list)
    for record in map(as_compared, records):
        if has_outcome(record):
            cases[record.kind, record.subject, record.case].append(record)
    return cases


def _split(
    base: list[Record], new: list[Record], fields: Sequence[str] = ("variant", "hostname")
) -> Iterator[tuple[str, tuple[list[Record], list[Record]]]]:
    """If both sides have runs of the same variants or hosts, each is compared with itself."""
    if not fields:
        yield "", (base, new)
        return
    old, now = ({getattr(record, fields[0]) or "" for record in side} for side in (base, new))
    if len(old | now) == 1 or not old & now:
        yield from _split(base, new, fields[1:])
        return
    for name in sorted(old | now):
        own = ([r for r in side if (getattr(r, fields[0]) or "") == name] for side in (base, new))
        for within, sides in _split(next(own), next(own), fields[1:]):
            yield f"{name} {within}".strip(), sides


def measure_pair(
    key: Key,
    base_runs: Sequence[Record],
    new_runs: Sequence[Record],
    wanted: Wanted,
    earlier: Sequence[Record] = (),
) -> Pair:
    """`earlier` are runs from before the base. They only show how much runs vary."""
    base, new = _successful(base_runs), _successful(new_runs)
    pair = Pair(
        kind=key[0],
        subject=key[1],
        case=key[2],
        status="compared",
        base_runs=[record.run_id for record in base],
        new_runs=[record.run_id for record in new],
    )
    if base and new:
        _add_changes(pair, (base, new, earlier), wanted)
    else:
        pair.status = "new" if new else "vanished"
    if failed := [record for record in new_runs if record.status == "failed"]:
        pair.status = "failed"
        reason = failed[-1].error or "no reason given"
        pair.notes.insert(0, f"{len(failed)} of {len(new_runs)} new runs failed: {reason}")
    return pair


def _add_changes(pair: Pair, sides: tuple[Sequence[Record], ...], wanted: Wanted) -> None:
    base, new, _ = sides
    figures = figures_of([*base, *new], wanted)
    if _mixes_log_formats([*base, *new]):
        figures = [figure for figure in figures if figure.metric != "prefill_compute_seconds"]
        pair.notes.append("Prefill compute is left out, because older logs include the transfer.")
    for figure in figures:
        before, after, earlier = (_stats(side, figure) for side in sides)
        if before and after:
            pair.metrics.append(measure_change(figure, before, after, earlier))
    # If only some new runs have a figure, judging it by those alone could hide a regression.
    needed = (figure for figure in figures_of(base, wanted) if figure.is_headline)
    if lost := [figure.metric for figure in needed if _has_vanished(figure, base, new)]:
        pair.status = "vanished"
        pair.notes.append(f"New runs lack {', '.join(lost)}.")
    elif not pair.metrics:
        pair.notes.append("The two sides have none of these figures in common.")


def _mixes_log_formats(records: Sequence[Record]) -> bool:
    """Whether the prefill compute time includes the KV transfer in only some of the runs."""
    return len({params_of(record).attribution.kv_separable for record in records}) > 1


def _has_vanished(figure: Figure, base: Sequence[Record], new: Sequence[Record]) -> bool:
    before, after = len(_stats(base, figure)), len(_stats(new, figure))
    return bool(before) and (not after or (before == len(base) and after < len(new)))


def _successful(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.status == "ok"]


def _stats(records: Sequence[Record], figure: Figure) -> list[Stat]:
    metric, stat = figure.metric, figure.stat
    return [r.metrics[metric] for r in records if figure_of(r, metric, stat) is not None]


def explain_pair(pair: Pair, base_runs: Sequence[Record], new_runs: Sequence[Record]) -> None:
    """Adds what differed between the sides, and what makes the result less certain."""
    base, new = _successful(base_runs), _successful(new_runs)
    if not (base and new):
        return
    pair.differences = differences(base, new)
    pair.notes += notes_on_sides(base, new)
    stalls = {
        "base": max((c.stalled_base_runs for c in pair.metrics if c.is_headline), default=0),
        "new": max((c.stalled_new_runs for c in pair.metrics if c.is_headline), default=0),
    }
    for name, side in (("base", base), ("new", new)):
        pair.disturbances += disturbances_of(name, side, stalls[name])
