"""`rigscope inventory`."""

import argparse

import msgspec

from rigscope.results.anonymous.anonymiser import anonymous_inventory
from rigscope.results.views import Inventory, read_view
from rigscope.run import flags
from rigscope.system.exits import EXIT_OK
from rigscope.telemetry.machine import inventory_now
from rigscope.terminal.console import Terminal
from rigscope.tools.inventory.view import inventory_table


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--json", action="store_true", help="Print the inventory as one JSON object."
    )
    flags.add_anonymous(parser)
    flags.add_data_dir(parser)
    flags.add_machine(parser)


def run(options: argparse.Namespace) -> int:
    inventory = msgspec.to_builtins(inventory_now(flags.probe_settings(options)))
    if options.anonymous:
        inventory = anonymous_inventory(inventory, inventory["host_id"])
    terminal = Terminal()
    if options.json:
        terminal.show_json(inventory)
    else:
        terminal.show([inventory_table(read_view(inventory, Inventory))])
    return EXIT_OK
