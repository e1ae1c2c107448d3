"""Judges --slo over a whole suite, in which each load of a sweep may be a step of its own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rigscope.cli.main import parse_arguments
from rigscope.run import telemetry_flags
from rigscope.tools.suite.reading import Step
from rigscope.workloads.serving.objective import missed_objectives
from rigscope_exporter.records.record import Record

_LOAD_FLAGS = ("--concurrency=", "--rate=", "--trace-speed=")


def is_judged_by_suite(step: Step) -> bool:
    """Whether the step is a load, or several, that must meet an objective."""
    if step.arguments[0] != "serving":
        return False
    options = parse_arguments(list(step.arguments))
    return bool(options.slo) and not (options.find_max or telemetry_flags.only_reports(options))


def missed_sweeps(runs: Mapping[Step, Sequence[Record]]) -> Iterator[tuple[list[Step], list[str]]]:
    """The steps that differ only in their load and of which none met --slo, with the messages."""
    sweeps: dict[Step, list[Step]] = defaultdict(list)
    for step in filter(is_judged_by_suite, runs):
        rest = tuple(word for word in step.arguments if not word.startswith(_LOAD_FLAGS))
        sweeps[step._replace(arguments=rest)].append(step)
    for steps in sweeps.values():
        if messages := missed_objectives([record for step in steps for record in runs[step]]):
            yield steps, messages
