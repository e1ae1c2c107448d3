"""Makes a command of any workload."""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import RenderableType

from rigscope.findings import missed_gates
from rigscope.run import flags, settings, telemetry_flags
from rigscope.run.lifecycle import Runner, RunOptions
from rigscope.run.settings import S
from rigscope.run.workload import Job, Workload
from rigscope.system.exits import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_OK
from rigscope.terminal import tables
from rigscope.terminal.console import Terminal
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Record

Report = Callable[[Sequence[Record], int], Iterable[RenderableType]]  # given the width


def configure(parser: argparse.ArgumentParser, workload: Workload[S]) -> None:
    settings.add_flags(parser, workload.settings)
    flags.add_run_flags(parser)
    flags.add_machine(parser)
    telemetry_flags.configure(parser)
    parser.set_defaults(
        check=lambda options: list(
            map(workload.check, settings.from_flags(options, workload.settings))
        )
    )


def run(options: argparse.Namespace, workload: Workload[S]) -> int:
    with benchmarking(options, workload) as (runner, jobs):
        runner.run(workload, jobs)
    return exit_status(runner.records, only_reports=telemetry_flags.only_reports(options))


@contextmanager
def benchmarking(
    options: argparse.Namespace, workload: Workload[S], report: Report = tables.results
) -> Iterator[tuple[Runner, list[Job[S]]]]:
    """Plans the runs. However the block ends, what was run in it is shown."""
    terminal = Terminal(results_to_stderr=workload.shares_terminal)
    run_options = _run_options(options)
    jobs = workload.plan(settings.from_flags(options, workload.settings), terminal.note)
    if options.name and len({job.subject for job in jobs}) > 1:
        raise UsageError("--name would make several subjects look like one. Measure one at a time.")
    jobs = telemetry_flags.check(options, run_options.watching, jobs)
    runner = Runner(run_options, terminal)
    try:
        yield runner, jobs
    finally:
        if options.json:
            for fault in tables.faults(runner.records):
                terminal.note(fault, "red")
            terminal.show_records(list(runner.keeper.kept.values()))
        else:
            terminal.show(report(runner.records, terminal.width))


def exit_status(records: Sequence[Record], *, only_reports: bool = False) -> int:
    """A run that failed is no verdict of a gate, so it counts even with `only_reports`."""
    for record in records:
        if status := (record.params or {}).get("exit_status"):  # a watched command's own
            return int(status)
    if any(record.status == "interrupted" for record in records):
        return EXIT_INTERRUPTED
    missed = not only_reports and any(map(missed_gates, records))
    return EXIT_FAILED if missed or any(r.status == "failed" for r in records) else EXIT_OK


def _run_options(options: argparse.Namespace) -> RunOptions:
    return RunOptions(
        data_dir=options.data_dir,
        push_url=flags.push_url(options),
        name=options.name,
        variant=options.variant,
        group_id=options.group,
        hostname=options.hostname,
        tags=dict(options.tag or ()),
        machine=flags.probe_settings(options),
        watching=telemetry_flags.from_flags(options),
        owns_stdout=not options.json,
        debug=options.debug,
    )
