"""`rigscope baseline`."""

import argparse

from rigscope.results.push import count_stored_runs
from rigscope.run import command
from rigscope.servers import environment
from rigscope.system.exits import EXIT_OK
from rigscope.terminal.console import Terminal
from rigscope.workloads.baseline.measure import BASELINE


def configure(parser: argparse.ArgumentParser) -> None:
    command.configure(parser, BASELINE)
    parser.add_argument(
        "--if-store-empty", action="store_true", help="Do nothing if the exporter holds any run."
    )


def run(options: argparse.Namespace) -> int:
    if options.name and not options.device:  # one name is for one subject
        options.device = ["cpu"]
    stored: int | None = 0
    if options.if_store_empty:
        stored = count_stored_runs(environment.push_url(options.push), environment.token())
    if stored != 0:
        terminal = Terminal()
        why = "has results already" if stored else "takes pushes only with RIGSCOPE_TOKEN"
        terminal.note(f"The exporter {why}, so nothing was measured.")
        if options.json:
            terminal.show_records([])
        return EXIT_OK
    return command.run(options, BASELINE)
