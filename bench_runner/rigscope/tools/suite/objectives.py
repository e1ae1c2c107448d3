"""Judges --slo over a whole suite, in which each load of a sweep may be a step of its own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rigscope.tools.suite.step import Step
from rigscope.workloads.serving.objective import missed_objectives
from rigscope_exporter.records.record import Record

_LOAD_FLAGS = {"concurrency", "rate", "trace-speed"}


def is_judged_by_suite(step: Step) -> bool:
    """Whether the step is a load, or several, that must meet an objective."""
    if step.kind != "serving":
        return False
    first = step.settings()[0]
    return bool(first.slo) and not (first.find_max or step.options().only_reports)


def missed_sweeps(runs: Mapping[Step, Sequence[Record]]) -> Iterator[tuple[list[Step], list[str]]]:
    """The steps that differ only in their load and of which none met --slo, with the messages."""
    sweeps: dict[Step, list[Step]] = defaultdict(list)
    for step in filter(is_judged_by_suite, runs):
        rest = tuple(given for given in step.texts if given[0] not in _LOAD_FLAGS)
        sweeps[step._replace(texts=rest)].append(step)
    for steps in sweeps.values():
        if messages := missed_objectives([record for step in steps for record in runs[step]]):
            yield steps, messages
