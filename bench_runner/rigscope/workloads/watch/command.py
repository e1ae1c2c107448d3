"""`rigscope watch`."""

import argparse
from pathlib import Path

from bench_runner.commands import benchmark
from bench_runner.workloads.command import watch_workload


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND...\n       %(prog)s [options] --pid PID"
    benchmark.configure(parser, watch_workload(Path()))  # no folder is used for the flags


def run(options: argparse.Namespace) -> int:
    return benchmark.run(options, watch_workload(options.data_dir))
