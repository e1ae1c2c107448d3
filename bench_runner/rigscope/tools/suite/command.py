"""`rigscope run`."""

import argparse
import shlex
from collections.abc import Iterable, Iterator

from rigscope.results.folders import RunFolders
from rigscope.run import command as benchmark
from rigscope.run import flags as common
from rigscope.run import telemetry_flags
from rigscope.system import interrupts
from rigscope.system.exits import EXIT_FAILED, EXIT_OK, EXIT_USAGE
from rigscope.system.harmless_text import harmless_command
from rigscope.terminal import tables
from rigscope.terminal.console import Terminal, plain
from rigscope.tools.suite.objectives import is_judged_by_suite, missed_sweeps
from rigscope.tools.suite.reading import Step, read_suite
from rigscope.tools.suite.running import Progress, run_step
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact
from rigscope_exporter.records.record import Document, Record


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suite", type=common.path, metavar="SUITE.yaml")
    parser.add_argument("--dry-run", action="store_true", help="Check it, and list its steps.")
    parser.add_argument(
        "--resume", action="store_true", help="Skip the steps that went well last time."
    )
    parser.add_argument(
        "--fail-on",
        choices=[telemetry_flags.NEVER],
        help="Only report missed gates and objectives.",
    )
    common.add_run_flags(parser)
    common.add_machine(parser)


def run(options: argparse.Namespace) -> int:
    terminal, suite = Terminal(), read_suite(options.suite)
    common.push_url(options)  # a bad one would fail every step
    progress = Progress(options.data_dir, _identity(options), resume=options.resume)
    flags = [*_passed_on(options), f"--group={options.group or progress.group_id}"]
    earlier = [
        _still_there(RunFolders(options.data_dir), progress.runs_of(step)) for step in suite.steps
    ]
    if options.dry_run:
        plan = [
            _shown(step) + "  # done" * bool(done)
            for step, done in zip(suite.steps, earlier, strict=True)
        ]
        (terminal.show_json if options.json else terminal.show_lines)(plan)
        return EXIT_OK
    documents: list[Document] = []
    failures: dict[str, int] = {}
    runs: dict[Step, list[Record]] = {}
    try:
        for number, (step, done) in enumerate(zip(suite.steps, earlier, strict=True), 1):
            terminal.note(
                f"Step {number} of {len(suite.steps)}{', done already' * bool(done)}: "
                f"{_shown(step)}",
                "bold",
            )
            documents += done
            runs[step] = [document.record for document in done]
            if not done:
                with interrupts.held():
                    status, made = _run_step(step, flags)
                    documents += made
                    runs[step] = [document.record for document in made]
                    progress.note(step, [] if status else [d.record.run_id for d in made])
                if status:
                    failures[f"Step {number} ended with status {status}: {_shown(step)}"] = status
        failures |= {} if options.fail_on else _judge_sweeps(runs, progress)
    except KeyboardInterrupt:
        terminal.note("The same command with --resume goes on from here.")
        raise
    finally:
        _show(terminal, documents, failures, as_json=options.json)
    if not documents and set(failures.values()) == {EXIT_USAGE}:  # such as for want of a server
        return EXIT_USAGE
    return EXIT_FAILED if failures else EXIT_OK


def _identity(options: argparse.Namespace) -> list[object]:
    labels = [options.tag, options.variant, options.name, options.hostname]
    if options.fail_on:  # or --resume without it would skip steps that missed a gate
        labels.append(options.fail_on)
    return [str(options.suite.resolve()), *labels]


def _run_step(step: Step, flags: list[str]) -> tuple[int, list[Document]]:
    """Its status leaves out a missed --slo, which another step's load may yet meet."""
    status, made = run_step(step, flags)
    if status == EXIT_FAILED and made and is_judged_by_suite(step):
        status = benchmark.exit_status([document.record for document in made])
    return status, made


def _judge_sweeps(runs: dict[Step, list[Record]], progress: Progress) -> dict[str, int]:
    """The failures. Their steps are no longer done."""
    failures: dict[str, int] = {}
    for steps, messages in missed_sweeps(runs):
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
        terminal.show(tables.results(records, terminal.width))
    for failure in failures:
        terminal.note(failure, "red")


def _passed_on(options: argparse.Namespace) -> Iterator[str]:
    values = {name: vars(options)[name] for name in ("push", "name", "variant", "hostname")}
    values |= {f"path.{name}": vars(options)[name] for name in ("sysfs", "procfs", "rootfs")}
    values["fail-on"] = options.fail_on
    yield from (f"--{name}={value}" for name, value in values.items() if value)
    yield from (f"--tag={key}={value}" for key, value in options.tag or ())
    yield from [
        f"--data-dir={options.data_dir}",
        *["--no-push"] * options.no_push,
        *["--debug"] * options.debug,
    ]


def _still_there(folders: RunFolders, run_ids: list[str]) -> list[Document]:
    try:
        return list(map(folders.read, run_ids))
    except UsageError:
        return []


def _shown(step: Step) -> str:
    words = ["--header=***" if word.startswith("--header=") else word for word in step.arguments]
    if "--" in words[:-1]:
        start = words.index("--") + 1
        words[start:] = harmless_command(words[start:])
    repeat = f"  # repeat {step.repeat}" * (step.repeat > 1)
    return plain(shlex.join(["rigscope", *redact(words)]) + repeat).plain
