"""Runs any workload, from typed settings. Commands and suites both come here."""

import argparse
from collections.abc import Sequence
from typing import Any

from rigscope.run import flags
from rigscope.run.context import PlanContext, RunContext
from rigscope.run.lifecycle import Runner
from rigscope.run.notes import failure_notes
from rigscope.run.options import RunOptions
from rigscope.run.preflight import check_jobs, check_options
from rigscope.run.settings import S
from rigscope.run.verdict import exit_status
from rigscope.run.workload import Job, Outcome, Workload
from rigscope.system.exits import EXIT_FAILED, EXIT_OK
from rigscope.terminal.console import Terminal, plain
from rigscope.workloads.results_table import results_table


def configure(parser: argparse.ArgumentParser, workload: Workload[Any]) -> None:
    """Makes `parser` the workload's command."""

    def run(options: argparse.Namespace) -> int:
        asked = flags.settings_in(options, workload.settings)
        return run_benchmark(workload, asked, flags.settings_in(options, RunOptions)[0])

    parser.usage = workload.usage
    flags.add_settings(parser, workload.settings)
    flags.add_settings(parser, RunOptions)
    parser.set_defaults(run=run)


def run_benchmark(workload: Workload[S], asked: Sequence[S], options: RunOptions) -> int:
    """Plans the runs, makes them, and shows them even after an error. Returns the exit status."""
    check_options(workload, options)
    terminal = Terminal(results_to_stderr=workload.shares_terminal)
    if not workload.is_recorded():
        return _take_part(workload, asked, options)
    runner, context = Runner(workload, options, terminal), PlanContext(options, terminal.note)
    jobs = check_jobs(_plan(workload, asked, context), options)
    outcome = Outcome([])
    try:
        if workload.conduct:
            outcome = workload.conduct(jobs, runner, context)
        else:
            outcome = Outcome(runner.run_all(jobs))
    finally:
        _show(workload, runner, outcome, terminal, as_json=options.json)
    status = exit_status(outcome.judged, only_reports=options.only_reports)
    has_missed = outcome.has_missed_objective and not options.only_reports
    return status or (EXIT_FAILED if has_missed else EXIT_OK)


def _plan(workload: Workload[S], asked: Sequence[S], context: PlanContext) -> list[Job[S]]:
    if workload.plan:
        return workload.plan(asked, context)
    for settings in asked:
        workload.check(settings)
    return [Job(workload.kind, settings) for settings in asked]


def _take_part(workload: Workload[S], asked: Sequence[S], options: RunOptions) -> int:
    """Every rank but the first measures along with it, and neither records nor prints."""
    for job in _plan(workload, asked, PlanContext(options, lambda _: None)):
        if workload.measure(job.settings, RunContext.unrecorded(options)).status == "interrupted":
            raise KeyboardInterrupt
    return EXIT_OK  # or torchrun would kill the first rank before it has saved the record


def _show(
    workload: Workload[S], runner: Runner[S], outcome: Outcome, terminal: Terminal, *, as_json: bool
) -> None:
    if as_json:
        for failure in failure_notes(runner.records):
            terminal.note(failure, "red")
        terminal.show_records(list(runner.writer.kept.values()))
        for verdict in outcome.verdicts:
            terminal.note(verdict)
    else:
        terminal.show((workload.view or results_table)(runner.records, terminal.width))
        terminal.show([*(plain(text, "bold") for text in outcome.verdicts), *outcome.conclusion])
