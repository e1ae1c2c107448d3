"""`rigscope run`."""

import argparse
import shlex
from collections.abc import Iterable, Iterator

from rigscope.results.folders import RunFolders
from rigscope.run import flags
from rigscope.run.options import NEVER, NODE_FIELDS, parse_path
from rigscope.run.verdict import exit_status
from rigscope.system import interrupts
from rigscope.system.exits import EXIT_FAILED, EXIT_OK, EXIT_USAGE
from rigscope.system.harmless_text import harmless_command
from rigscope.terminal.console import Terminal, plain
from rigscope.tools.suite.objectives import is_judged_by_suite, missed_sweeps
from rigscope.tools.suite.reading import read_suite
from rigscope.tools.suite.running import Progress, run_step
from rigscope.tools.suite.step import Step, Texts
from rigscope.workloads.results_table import results_table
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact
from rigscope_exporter.records.record import Document


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", type=parse_path, metavar="SUITE.yaml")
    parser.add_argument("--dry-run", action="store_true", help="Check it, and list its steps.")
    parser.add_argument(
        "--resume", action="store_true", help="Skip the steps that went well last time."
    )
    parser.add_argument(
        "--fail-on",
        choices=[NEVER],
        help="Only report missed gates and objectives.",
    )
    flags.add_run_flags(parser)
    flags.add_machine(parser)


def run(options: argparse.Namespace) -> int:
    terminal, suite = Terminal(), read_suite(options.suite)
    flags.push_url(options)  # a bad one would fail every step
    progress = Progress(options.data_dir, _identity(options), resume=options.resume)
    folders = RunFolders(options.data_dir)
    earlier = {step: _still_there(folders, progress.runs_of(step)) for step in suite.steps}
    if options.dry_run:
        lines = {step: _shown(step, in_full=True) for step in earlier}
        plan = [f"{line}  # done" if earlier[step] else line for step, line in lines.items()]
        (terminal.show_json if options.json else terminal.show_lines)(plan)
        return EXIT_OK
    shared = (*passed_on(options), ("group", options.group or progress.group_id))
    runs: dict[Step, list[Document]] = {}
    failures: dict[str, int] = {}
    try:
        for number, (step, done) in enumerate(earlier.items(), 1):
            state = ", done already" if done else ""
            terminal.note(f"Step {number} of {len(earlier)}{state}: {_shown(step)}", "bold")
            runs[step] = done
            if done:
                continue
            with interrupts.held():
                status, runs[step] = _run_step(step, shared)
                progress.note(step, [] if status else [d.record.run_id for d in runs[step]])
            if status:
                failures[f"Step {number} ended with status {status}: {_shown(step)}"] = status
        if not options.fail_on:
            failures |= _judge_sweeps(runs, progress)
    except KeyboardInterrupt:
        terminal.note("To continue from here, run the same command with --resume.")
        raise
    finally:
        _show(terminal, [d for own in runs.values() for d in own], failures, as_json=options.json)
    # No step could even start, as when there is no server.
    if not any(runs.values()) and set(failures.values()) == {EXIT_USAGE}:
        return EXIT_USAGE
    return EXIT_FAILED if failures else EXIT_OK


def _identity(options: argparse.Namespace) -> list[object]:
    labels = [options.tag, options.variant, options.name, options.hostname]
    if options.fail_on:  # or --resume without it would skip steps that missed a gate
        labels.append(options.fail_on)
    return [str(options.suite.resolve()), *labels]


def _run_step(step: Step, shared: Texts) -> tuple[int, list[Document]]:
    """Its status leaves out a missed --slo, which another step's load may yet meet."""
    status, made = run_step(step, shared)
    if status == EXIT_FAILED and made and is_judged_by_suite(step):
        status = exit_status([document.record for document in made])
    return status, made


def _judge_sweeps(runs: dict[Step, list[Document]], progress: Progress) -> dict[str, int]:
    """The failures. Their steps are no longer done."""
    failures: dict[str, int] = {}
    records = {step: [document.record for document in own] for step, own in runs.items()}
    for steps, messages in missed_sweeps(records):
        failures |= dict.fromkeys(messages, EXIT_FAILED)
        for step in steps:
            progress.note(step, [])
    return failures


def _show(
    terminal: Terminal, documents: list[Document], failures: Iterable[str], *, as_json: bool
) -> None:
    if as_json:
        terminal.show_records(documents)
    elif records := [document.record for document in documents]:
        terminal.show(results_table(records, terminal.width))
    for failure in failures:
        terminal.note(failure, "red")


def passed_on(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    """The command's own options, which every step gets too."""
    names = ("push", "no_push", "name", "variant", "hostname", "fail_on", "data_dir", "debug")
    given = {name.replace("_", "-"): vars(options)[name] for name in names}
    given |= {field.flag: vars(options)[field.name] for field in NODE_FIELDS}
    for flag, value in given.items():
        if value:
            yield flag, "true" if value is True else str(value)
    yield from (("tag", f"{key}={value}") for key, value in options.tag or ())


def _still_there(folders: RunFolders, run_ids: list[str]) -> list[Document]:
    try:
        return list(map(folders.read, run_ids))
    except UsageError:
        return []


def _shown(step: Step, *, in_full: bool = False) -> str:
    """Progress notes end up in logs, so they have only the harmless parts of a command."""
    words = [
        "--header=***" if word.startswith("--header=") else word for word in step.command_line()
    ]
    if "--" in words[:-1] and not in_full:
        start = words.index("--") + 1
        words[start:] = harmless_command(words[start:])
    repeat = f"  # repeat {step.repeat}" if step.repeat > 1 else ""
    return plain(shlex.join(["rigscope", *redact(words)]) + repeat).plain
