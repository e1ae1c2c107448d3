"""Tests the latest runs against the earlier ones that passed.

No verdict is stored. Each case's history is replayed in order, so the base is the same whether
or not `compare` ran after every run, and wherever the runs come from.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rigscope.results.facts import hardware_of
from rigscope.tools.compare.figures import Wanted
from rigscope.tools.compare.gate import objections
from rigscope.tools.compare.pairs import Pair, explain_pair, measure_pair
from rigscope.tools.compare.searches import as_compared, has_outcome
from rigscope.tools.compare.verdicts import judge
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted

HISTORY_RUNS = 20

_Series = tuple[object, ...]  # a case and variant, on one kind of hardware
_Batch = tuple[str, str]  # a suite, a sweep or a single run, on one host


class _Base(NamedTuple):
    runs: Sequence[Record] = ()
    earlier: Sequence[Record] = ()  # the base before the last accepted run
    rejected: int = 0  # runs that have failed since the last one that passed


def against_history(
    runs: Sequence[Record],
    pool: Iterable[Record],
    wanted: Wanted,
    threshold: float,
    *,
    each_case: bool,
) -> list[Pair]:
    """`runs` and `pool` are oldest first, and `pool` includes `runs`."""
    cases = defaultdict(list)
    for record in map(as_compared, runs):
        if each_case or _batch(record)[0] == _batch(runs[-1])[0]:
            cases[record.case_key].append(record)
    latest = [[r for r in own if _batch(r) == _batch(own[-1])] for own in cases.values()]
    batches: dict[_Series, dict[_Batch, list[Record]]] = {_series(new[0]): {} for new in latest}
    for record in map(as_compared, pool):
        if (own := batches.get(_series(record))) is not None:
            own.setdefault(_batch(record), []).append(record)
    bases = {series: _replay(own, wanted, threshold) for series, own in batches.items()}
    return [_latest_pair(bases[_series(new[0])][_batch(new[0])], new, wanted) for new in latest]


def _batch(record: Record) -> _Batch:
    return record.group_id or record.run_id, record.hostname


def _series(record: Record) -> _Series:
    return record.kind, record.subject, record.case, record.variant or "", hardware_of(record)


def _replay(
    batches: dict[_Batch, list[Record]], wanted: Wanted, threshold: float
) -> dict[_Batch, _Base]:
    """The base that each batch of runs had."""
    base, bases = _Base(), {}
    for batch, records in batches.items():
        bases[batch] = base
        good = [record for record in records if has_outcome(record) and record.status == "ok"]
        if any(record.accepted_as_base for record in good):
            base = _Base(good[-HISTORY_RUNS:], base.runs if len(base.runs) > 1 else base.earlier)
        elif good and _passes(_measure(base, records, wanted), threshold):
            base = _Base([*base.runs, *good][-HISTORY_RUNS:], base.earlier)
        elif good:
            base = base._replace(rejected=base.rejected + len(good))
    return bases


def _measure(base: _Base, records: Sequence[Record], wanted: Wanted) -> Pair:
    key = records[0].kind, records[0].subject, records[0].case
    earlier = base.earlier[len(base.runs) - 1 :]  # each run of the new base replaces an earlier run
    return measure_pair(key, base.runs, list(filter(has_outcome, records)), wanted, earlier)


def _passes(pair: Pair, threshold: float) -> bool:
    judge(pair.metrics, threshold)
    return not pair.base_runs or not objections([pair])


def _latest_pair(base: _Base, new: Sequence[Record], wanted: Wanted) -> Pair:
    pair = _measure(base, new, wanted)
    pair.within = new[0].hostname
    explain_pair(pair, base.runs, list(filter(has_outcome, new)))
    if interrupted := [record.run_id for record in new if record.status == "interrupted"]:
        pair.status = "interrupted"
        pair.notes.append(f"Run {interrupted[-1]} was interrupted. Run the benchmark again.")
    elif pair.status != "failed" and any(record.accepted_as_base for record in new):
        pair.status = "accepted"
    elif base.rejected:
        runs = counted(base.rejected, "more recent run")
        pair.notes.append(f"The base leaves out {runs} that did not pass.")
    return pair
