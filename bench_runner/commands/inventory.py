"""`rigscope inventory`."""

import argparse
import getpass
import socket
from contextlib import suppress

import msgspec

from bench_runner.cli import EXIT_OK
from bench_runner.commands import common
from bench_runner.machine import inventory_now
from bench_runner.output.inventory import inventory_table
from bench_runner.output.terminal import Terminal
from exporter.redact import anonymise


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print it as one JSON object.")
    parser.add_argument(
        "--anonymous",
        action="store_true",
        help="Leave out host and user names, serials, UUIDs, addresses and paths, for sharing.",
    )
    common.add_data_dir(parser)
    common.add_machine(parser)


def run(options: argparse.Namespace) -> int:
    inventory = msgspec.to_builtins(inventory_now(common.probe_settings(options)))
    if options.anonymous:
        names = [inventory["hostname"], socket.gethostname()]
        with suppress(KeyError, OSError):  # a container's user may have no name
            names.append(getpass.getuser())
        inventory = anonymise(inventory, names)
    terminal = Terminal()
    if options.json:
        terminal.show_json(inventory)
    else:
        terminal.show([inventory_table(inventory)])
    return EXIT_OK
