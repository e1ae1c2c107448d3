"""Which of a run's metrics say how fast it was, and which way is better."""

from collections.abc import Sequence
from typing import Literal

from rigscope.run.workload import Figures
from rigscope.workloads.registry import WORKLOADS, load_workload
from rigscope_exporter.records.catalogue import CATALOGUE
from rigscope_exporter.records.record import Record

_ANALYSIS = Figures(headlines=("time_to_decode_seconds",), untested=("other_stages_seconds",))
# Two repeat `peak_vram_bytes`. The cost repeats the speed, and a new price is no regression.
_NEVER_TESTED = ("mean_vram_bytes", "peak_gpu_memory_bytes", "cost_per_million_output_tokens")
_MOST_HEADLINES = 3


def _figures(kind: str) -> Figures:
    """A kind that a user pushed declares nothing."""
    if kind in WORKLOADS:
        return load_workload(kind).figures
    return _ANALYSIS if kind == "pd" else Figures(())


def better(metric: str, kind: str) -> Literal["higher", "lower"] | None:
    """A user's own metric is known by its unit."""
    if metric == "duration_seconds" and metric in (_figures(kind).headlines or [metric]):
        return "lower"  # other kinds choose their own length
    if metric in CATALOGUE:
        return CATALOGUE[metric].better
    if metric.endswith("_per_second"):
        return "higher"
    return "lower" if metric.endswith(("_seconds", "_bytes", "_joules")) else None


def judged(record: Record) -> list[str]:
    """The metrics that `compare` tests, with the headline figures first."""
    figures = _figures(record.kind)
    untested = {*figures.untested, *_NEVER_TESTED}
    names = [
        name
        for name in record.metrics
        if name not in CATALOGUE or (better(name, record.kind) and name not in untested)
    ]
    first = [name for name in figures.headlines if name in names]
    return list(dict.fromkeys(first + names))


def columns(records: Sequence[Record], *more: str) -> list[str]:
    """The metrics in a table of these runs, which are of one kind."""
    figures = _figures(records[0].kind)
    names = [*figures.headlines, *(name for r in records for name in headlines(r))]
    names += [*figures.columns, *more]
    return [name for name in dict.fromkeys(names) if any(name in r.metrics for r in records)]


def headlines(record: Record) -> list[str]:
    own = [name for name in _figures(record.kind).headlines if name in record.metrics]
    return own or judged(record)[:_MOST_HEADLINES]
