"""`rigscope inventory`."""

import argparse

import msgspec

from bench_runner import environment
from bench_runner.cli import EXIT_OK
from bench_runner.commands import common
from bench_runner.machine import inventory_now
from bench_runner.output.inventory import inventory_table
from bench_runner.output.terminal import Terminal
from exporter.redact import anonymise


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print it as one JSON object.")
    common.add_anonymous(parser)
    common.add_data_dir(parser)
    common.add_machine(parser)


def run(options: argparse.Namespace) -> int:
    inventory = msgspec.to_builtins(inventory_now(common.probe_settings(options)))
    if options.anonymous:
        inventory = anonymise(inventory, [inventory["hostname"], *environment.own_names()])
    terminal = Terminal()
    if options.json:
        terminal.show_json(inventory)
    else:
        terminal.show([inventory_table(inventory)])
    return EXIT_OK
