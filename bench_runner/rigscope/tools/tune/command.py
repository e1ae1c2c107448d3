"""`rigscope tune`."""

import argparse
import statistics
from contextlib import suppress

import msgspec

from rigscope.results.folders import RunFolders
from rigscope.results.tuning import PARAM, Ranked, Tuning, details, headline
from rigscope.results.writer import RunWriter
from rigscope.run import flags
from rigscope.run.cost import COST
from rigscope.run.options import parse_path
from rigscope.system import interrupts
from rigscope.system.exits import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_OK
from rigscope.terminal.console import Terminal
from rigscope.tools.compare.command import parse_threshold
from rigscope.tools.compare.sides import DEFAULT_THRESHOLD
from rigscope.tools.suite.command import passed_on
from rigscope.tools.tune import view
from rigscope.tools.tune.budget import Budget
from rigscope.tools.tune.gate import standings_of
from rigscope.tools.tune.outcome import Ending, conclude
from rigscope.tools.tune.reading import read_spec
from rigscope.tools.tune.search import Search
from rigscope.tools.tune.spec import Spec
from rigscope.tools.tune.state import State, open_state
from rigscope.tools.tune.trials import Trials
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact
from rigscope_exporter.records.record import Record, Stat
from rigscope_exporter.records.units import counted, format_quantity

_MOST_STORED = 500  # of the ranking, since a record holds at most 1 MiB


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=parse_path, metavar="FILE.yaml")
    parser.add_argument(
        "--budget",
        type=flags.flag_type(values.seconds(1, 604_800)),
        default=1200,
        metavar="TIME",
        help="How long to search, such as 90s or 2h. Default: 20min",
    )
    parser.add_argument(
        "--threshold",
        type=flags.flag_type(parse_threshold),
        default=DEFAULT_THRESHOLD,
        metavar="PERCENT",
        help="Settings that differ by less than this are tied. Default: 5%%",
    )
    for flag, help_text in (
        ("--resume", "Continue the last tuning of this file, for another --budget."),
        ("--fail-if-worse", "With exactly two settings: exit 1 if the second is worse."),
        ("--dry-run", "Check the file, and list the server's command for each setting."),
        ("--json", "Print the winner and the ranking as JSON."),
    ):
        parser.add_argument(flag, action="store_true", help=help_text)
    parser.set_defaults(fail_on=None)
    flags.add_run_flags(parser, with_json=False)
    flags.add_machine(parser)


def run(options: argparse.Namespace) -> int:
    budget, terminal = Budget(options.budget), Terminal()
    spec = read_spec(options.file, options.threshold)._replace(variant_prefix=options.variant)
    if options.fail_if_worse and spec.space.size != 2:
        raise UsageError(
            f"--fail-if-worse needs exactly two settings to compare, and {spec.path} has "
            f"{spec.space.size:,}. List the old one first and the new one second."
        )
    push_url = flags.push_url(options)
    if options.dry_run:
        lines = [spec.server.shown(spec.values(each)) for each in spec.space.candidates()]
        (terminal.show_json if options.json else terminal.show_lines)(lines)
        return EXIT_OK
    labels = [options.tag, options.variant, options.name, options.hostname, options.group]
    with open_state(spec, options.data_dir, labels, options.group, resume=options.resume) as state:
        if options.resume:
            terminal.note(f"Continuing after {counted(len(state.trials), 'earlier trial')}.")
        trials = Trials(spec, state, tuple(passed_on(options)), budget.start_seconds, terminal)
        ended_by = _search(spec, state, trials, budget, terminal)
    standings = standings_of(spec.space, state.trials, spec.goal)
    with interrupts.held():
        records = _deciding_runs(state, RunFolders(options.data_dir))
        tuning = conclude(spec, state, standings, ended_by, records)
        record = _store(tuning, records, RunWriter(options.data_dir, push_url, terminal))
    command = spec.server.shown(spec.values(standings.order[0])) if tuning.winner else None
    if options.json:
        terminal.note(" ".join([headline(tuning), *details(tuning)]))
        terminal.show_json(view.as_json(tuning, command, record))
    else:
        view.show(terminal, tuning, command, record)
    if ended_by != "settled":
        terminal.note("To continue from here, run the same command with --resume.")
    if ended_by == "interrupt":
        return EXIT_INTERRUPTED
    if options.fail_if_worse and tuning.objections:
        terminal.note(f"The gate fails: {'; '.join(tuning.objections)}.", "red")
        return EXIT_FAILED
    return EXIT_OK if tuning.winner else EXIT_FAILED


def _search(spec: Spec, state: State, trials: Trials, budget: Budget, terminal: Terminal) -> Ending:
    search = Search(spec.space, spec.goal, state.trials, budget.seconds_left, state.seed)
    try:
        with budget.enforced():
            for pick in search.picks():
                left = format_quantity(budget.seconds_left(), "seconds")
                name = spec.variant(pick.candidate)
                terminal.note(f"Trial {len(state.trials) + 1}: {name} ({left} left)", "bold")
                trial = trials.run(pick)
                with interrupts.held():
                    state.add(trial)
                terminal.note(view.trial_result(trial, spec.goal), "red" if trial.cause else "")
    except KeyboardInterrupt:
        return "budget" if budget.has_cut_in else "interrupt"
    return "settled" if search.is_settled else "budget"


def _deciding_runs(state: State, folders: RunFolders) -> dict[str, Record]:
    records = {}
    for trial in state.trials:
        with suppress(UsageError):  # it has been deleted since
            records[trial.run_ids[-1]] = folders.read(trial.run_ids[-1]).record
    return records


def _store(tuning: Tuning, records: dict[str, Record], writer: RunWriter) -> Record | None:
    """Returns the winner's latest run, to be shown. Without a winner, another run is used."""
    known = (records[i] for entry in tuning.ranking for i in entry.run_ids[::-1] if i in records)
    if (record := next(known, None)) is None:
        return None
    stored = msgspec.structs.replace(tuning, ranking=tuning.ranking[:_MOST_STORED])
    params = (record.params or {}) | {PARAM: redact(msgspec.to_builtins(stored))}
    writer.keep(msgspec.structs.replace(record, params=params))
    writer.push()
    return _with_mean_cost(record, tuning.winner, records) if tuning.winner else None


def _with_mean_cost(record: Record, winner: Ranked, records: dict[str, Record]) -> Record:
    """As in the report, the cost is the mean over the winner's trials."""
    runs = [records[run_id] for run_id in winner.run_ids if run_id in records]
    if costs := [run.metrics[COST].value for run in runs if COST in run.metrics]:
        metrics = record.metrics | {COST: Stat(statistics.fmean(costs))}
        return msgspec.structs.replace(record, metrics=metrics)
    return record
