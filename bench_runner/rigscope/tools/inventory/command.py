"""`rigscope inventory`."""

import argparse

import msgspec

from rigscope.run import flags
from rigscope.servers import environment
from rigscope.system.exits import EXIT_OK
from rigscope.telemetry.machine import inventory_now
from rigscope.terminal.console import Terminal
from rigscope.tools.inventory.view import inventory_table
from rigscope_exporter.common.redact import anonymise


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print it as one JSON object.")
    flags.add_anonymous(parser)
    flags.add_data_dir(parser)
    flags.add_machine(parser)


def run(options: argparse.Namespace) -> int:
    inventory = msgspec.to_builtins(inventory_now(flags.probe_settings(options)))
    if options.anonymous:
        inventory = anonymise(inventory, [inventory["hostname"], *environment.own_names()])
    terminal = Terminal()
    if options.json:
        terminal.show_json(inventory)
    else:
        terminal.show([inventory_table(inventory)])
    return EXIT_OK
