"""Pairs up the runs of two sides, and measures each change."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import msgspec

from bench_runner.analysis.compare.change import Change, measure_change
from bench_runner.analysis.compare.differences import Difference, differences
from bench_runner.analysis.facts import dig, figure_of, hardware_of
from bench_runner.analysis.metrics import better, headlines, judged
from exporter.results.catalogue import describe
from exporter.results.record import Record
from exporter.results.units import counted, format_metric

HISTORY_RUNS = 20
_MOST_SPREAD = 1.25  # of the highest run of a side over its lowest

Key = tuple[str, str, str]
Wanted = Sequence[tuple[str, str]]  # metrics, each with its stat


class Pair(msgspec.Struct, kw_only=True):
    kind: str
    subject: str
    case: str
    within: str = ""  # the host or variant, where both sides have several
    status: Literal["compared", "failed", "vanished", "new"]
    base_runs: list[str]
    new_runs: list[str]
    metrics: list[Change] = []
    differences: list[Difference] = []
    notes: list[str] = []


def pair_up(base: Iterable[Record], new: Iterable[Record], wanted: Wanted = ()) -> list[Pair]:
    before, after = by_case(base), by_case(new)
    return [
        _pair(key, within, sides, wanted)
        for key in dict.fromkeys([*after, *before])
        for within, sides in _split(before.get(key, []), after.get(key, []))
        if sides[1] or any(record.status == "ok" for record in sides[0])
    ]


def against_history(
    runs: Iterable[Record], pool: Iterable[Record], wanted: Wanted, *, each_case: bool
) -> list[Pair]:
    """`runs` are oldest first. A run's repeats in its suite are new with it, and no history."""
    earlier, compared = by_case(pool), list(filter(None, map(_as_compared, runs)))

    def occasion(record: Record) -> str:
        return record.group_id or record.run_id

    cases = defaultdict(list)
    for record in compared:
        if each_case or occasion(record) == occasion(compared[-1]):
            cases[record.case_key].append(record)
    pairs = []
    for key, own in cases.items():
        new = [record for record in own if occasion(record) == occasion(own[-1])]
        history = history_of(new[0], earlier[key.kind, key.subject, key.case])
        pairs.append(_pair(key[1:4], key.hostname, (history, new), wanted))
    return pairs


def history_of(latest: Record, runs: Iterable[Record]) -> list[Record]:
    """The good runs before it, of its case and variant, on its kind of hardware."""
    same = (latest.kind, latest.subject, latest.case, latest.variant, "ok")
    earlier = [
        run
        for run in runs
        if (run.kind, run.subject, run.case, run.variant, run.status) == same
        and (run.ended_at, run.run_id) < (latest.ended_at, latest.run_id)
        and hardware_of(run) == hardware_of(latest)
    ]
    return sorted(earlier, key=lambda run: run.ended_at)[-HISTORY_RUNS:]


def by_case(records: Iterable[Record]) -> dict[Key, list[Record]]:
    cases = defaultdict(list)
    for record in filter(None, map(_as_compared, records)):
        cases[record.kind, record.subject, record.case].append(record)
    return cases


def _as_compared(record: Record) -> Record | None:
    """Each search takes its own steps, so it counts as one run, with only its answer."""
    if record.status == "interrupted":
        return None
    if dig(record.params, "find_max") is not True:
        return record
    answer = {name: stat for name, stat in record.metrics.items() if name.endswith("_meeting_slo")}
    searched = "rate=" if dig(record.params, "rate") else "concurrency="
    parts = (f"{searched}max" if p.startswith(searched) else p for p in record.case.split(","))
    return msgspec.structs.replace(record, case=",".join(parts), metrics=answer) if answer else None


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


def _pair(key: Key, within: str, sides: tuple[list[Record], list[Record]], wanted: Wanted) -> Pair:
    base, new = ([record for record in side if record.status == "ok"] for side in sides)
    pair = Pair(
        kind=key[0],
        subject=key[1],
        case=key[2],
        within=within,
        status="compared" if base and new else "new" if new else "vanished",
        base_runs=[record.run_id for record in base],
        new_runs=[record.run_id for record in new],
    )
    if failed := [record for record in sides[1] if record.status == "failed"]:
        pair.status = "failed"
        pair.notes.append(
            f"{len(failed)} of {len(sides[1])} new runs failed: "
            f"{failed[-1].error or 'no reason given'}"
        )
    if base and new:
        tested = wanted or [(name, "value") for name in judged(new[-1])]
        if len({bool(dig(r.params, "attribution", "kv_separable")) for r in base + new}) > 1:
            tested = [figure for figure in tested if figure[0] != "prefill_compute_seconds"]
            pair.notes.append("Prefill's compute is left out: older logs count the transfer in it.")
        pair.metrics = list(_changes(base, new, tested))
        pair.differences = differences(base, new)
        pair.notes += _notes(base, new)
        needed = wanted or [(name, "value") for name in headlines(base[-1])]
        if lost := [
            name for name, stat in needed if _has(base, name, stat) and not _has(new, name, stat)
        ]:
            pair.status = "vanished" if pair.status == "compared" else pair.status
            pair.notes.append(f"The new runs lack {', '.join(lost)}.")
        elif not pair.metrics:
            pair.notes.append("The two sides have none of these figures in common.")
    return pair


def _has(records: list[Record], metric: str, stat: str) -> bool:
    return any(figure_of(record, metric, stat) is not None for record in records)


def _changes(base: list[Record], new: list[Record], wanted: Wanted) -> Iterator[Change]:
    for metric, stat in wanted:
        before, after = (
            [
                record.metrics[metric]
                for record in side
                if figure_of(record, metric, stat) is not None
            ]
            for side in (base, new)
        )
        if before and after:
            old, now = (statistics.mean(getattr(s, stat) for s in side) for side in (before, after))
            blank = Change(
                metric=metric, stat=stat, better=better(metric, new[0].kind), base=old, new=now
            )
            yield measure_change(blank, before, after)


def _notes(base: list[Record], new: list[Record]) -> Iterator[str]:
    if len(base) == len(new) == 1:
        yield (
            "Only one run a side, so a figure with no interval of its own cannot be tested. "
            "Repeat them."
        )
    elif min(len(base), len(new)) == 1:
        yield "Only one run on one side, which is judged by the spread of the other's."
    if shared := len({r.run_id for r in base} & {r.run_id for r in new}):
        yield f"The two sides share {counted(shared, 'run')}."
    for name, side in (("base", base), ("new", new)):
        if len({record.variant for record in side}) > 1 or len(set(map(hardware_of, side))) > 1:
            yield f"The {name} side mixes variants or kinds of hardware, which may hide a change."
        for metric in headlines(side[-1]):
            values = [value for record in side if (value := figure_of(record, metric))]
            if values and max(values) > _MOST_SPREAD * min(values) > 0:
                ends = " to ".join(format_metric(metric, end(values)) for end in (min, max))
                title = describe(metric).title
                yield f"The {name} runs disagree, which may hide a change: {title} is {ends}."
                break
