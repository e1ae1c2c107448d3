"""`rigscope watch`."""

import argparse
from pathlib import Path

from rigscope.run import command
from rigscope.workloads.watch.measure import watch_workload


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND...\n       %(prog)s [options] --pid PID"
    command.configure(parser, watch_workload(Path()))  # no folder is used for the flags


def run(options: argparse.Namespace) -> int:
    return command.run(options, watch_workload(options.data_dir))
