"""Pairs up the runs of two sides, and measures each change."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from rigscope.results.facts import dig, figure_of, hardware_of
from rigscope.results.metrics import headlines
from rigscope.tools.compare.change import Change, Figure, measure_change
from rigscope.tools.compare.differences import Difference, differences
from rigscope.tools.compare.figures import Wanted, figures_of
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record, Stat
from rigscope_exporter.records.units import counted, format_metric

_MOST_SPREAD = 1.25  # of the highest run of a side over its lowest
# Findings that say that something other than the subject set a run's speed.
_DISTURBANCES = {
    *("cpu_contention", "foreign_process", "swapping", "gpu_thermal_throttle", "gpu_error"),
    *("client_saturated", "noisy"),
}

Key = tuple[str, str, str]  # kind, subject and case


class Pair(msgspec.Struct, kw_only=True):
    kind: str
    subject: str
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


def as_compared(record: Record) -> Record:
    """Each search takes its own steps, so it counts as one run, with only its answer."""
    if not _is_search(record):
        return record
    answer = {name: stat for name, stat in record.metrics.items() if name.endswith("_meeting_slo")}
    searched = "rate=" if dig(record.params, "rate") else "concurrency="
    parts = (f"{searched}max" if p.startswith(searched) else p for p in record.case.split(","))
    return msgspec.structs.replace(record, case=",".join(parts), metrics=answer)


def has_outcome(compared: Record) -> bool:
    """False for an interrupted run, and for a step of a search that is not its answer."""
    return compared.status != "interrupted" and bool(compared.metrics or not _is_search(compared))


def _is_search(record: Record) -> bool:
    return dig(record.params, "find_max") is True


def _split(
    base: list[Record], new: list[Record], fields: Sequence[str] = ("variant", "hostname")
) -> Iterator[tuple[str, tuple[list[Record], list[Record]]]]:
    """Where the sides share some of several variants or hosts, each goes against its own."""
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
    base, new = _good(base_runs), _good(new_runs)
    pair = Pair(
        kind=key[0],
        subject=key[1],
        case=key[2],
        status="compared" if base and new else "new" if new else "vanished",
        base_runs=[record.run_id for record in base],
        new_runs=[record.run_id for record in new],
    )
    if base and new:
        _add_changes(pair, (base, new, earlier), wanted)
    if failed := [record for record in new_runs if record.status == "failed"]:
        pair.status = "failed"
        reason = failed[-1].error or "no reason given"
        pair.notes.insert(0, f"{len(failed)} of {len(new_runs)} new runs failed: {reason}")
    return pair


def _add_changes(pair: Pair, sides: tuple[Sequence[Record], ...], wanted: Wanted) -> None:
    base, new, _ = sides
    figures = figures_of([*base, *new], wanted)
    if len({bool(dig(r.params, "attribution", "kv_separable")) for r in (*base, *new)}) > 1:
        figures = [figure for figure in figures if figure.metric != "prefill_compute_seconds"]
        pair.notes.append("Prefill compute is left out, because older logs include the transfer.")
    for figure in figures:
        before, after, earlier = (_stats(side, figure) for side in sides)
        if before and after:
            pair.metrics.append(measure_change(figure, before, after, earlier))
    # A figure that only some new runs have would be judged by the best of them.
    needed = (figure for figure in figures_of(base, wanted) if figure.is_headline)
    if lost := [figure.metric for figure in needed if _is_lost(figure, base, new)]:
        pair.status = "vanished"
        pair.notes.append(f"New runs lack {', '.join(lost)}.")
    elif not pair.metrics:
        pair.notes.append("The two sides have none of these figures in common.")


def _is_lost(figure: Figure, base: Sequence[Record], new: Sequence[Record]) -> bool:
    before, after = len(_stats(base, figure)), len(_stats(new, figure))
    return bool(before) and (not after or (before == len(base) and after < len(new)))


def _good(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.status == "ok"]


def _stats(records: Sequence[Record], figure: Figure) -> list[Stat]:
    metric, stat = figure.metric, figure.stat
    return [r.metrics[metric] for r in records if figure_of(r, metric, stat) is not None]


def explain_pair(pair: Pair, base_runs: Sequence[Record], new_runs: Sequence[Record]) -> None:
    """Adds what differed between the sides, and what makes the result less certain."""
    base, new = _good(base_runs), _good(new_runs)
    if not (base and new):
        return
    pair.differences = differences(base, new)
    pair.notes += _notes(base, new)
    stalls = {
        "base": max((c.stalled_base_runs for c in pair.metrics if c.is_headline), default=0),
        "new": max((c.stalled_new_runs for c in pair.metrics if c.is_headline), default=0),
    }
    for name, side in (("base", base), ("new", new)):
        pair.disturbances += _disturbances(name, side, stalls[name])


def _notes(base: list[Record], new: list[Record]) -> Iterator[str]:
    if len(base) == len(new) == 1:
        yield "Only one run a side, so the noise between runs is not known. Repeat the runs."
    elif min(len(base), len(new)) == 1:
        yield "Only one run on one side. It is judged by the spread of the other side's runs."
    if shared := len({r.run_id for r in base} & {r.run_id for r in new}):
        yield f"The two sides share {counted(shared, 'run')}."
    for name, side in (("base", base), ("new", new)):
        if len({record.variant for record in side}) > 1 or len(set(map(hardware_of, side))) > 1:
            yield f"The {name} side mixes variants or kinds of hardware, which may hide a change."


def _disturbances(name: str, side: list[Record], stalls: int) -> Iterator[str]:
    for metric in headlines(side[-1]):
        values = [value for record in side if (value := figure_of(record, metric))]
        if values and max(values) > _MOST_SPREAD * min(values) > 0:
            ends = " to ".join(format_metric(metric, end(values)) for end in (min, max))
            yield f"The {name} runs disagree: {describe(metric).title} ranges from {ends}."
            break
    if stalls:
        yield f"{stalls} of {len(side)} {name} runs stalled, so their slow figures are left out."
    codes = Counter(code for r in side for code in {f.code for f in r.findings or ()})
    for code in sorted(_DISTURBANCES & codes.keys()):
        yield f"{codes[code]} of {len(side)} {name} runs had the finding {code}."
