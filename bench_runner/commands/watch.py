"""`rigscope watch`."""

import argparse

from bench_runner.commands import benchmark
from bench_runner.workloads.command import WATCH


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND...\n       %(prog)s [options] --pid PID"
    benchmark.configure(parser, WATCH)


def run(options: argparse.Namespace) -> int:
    return benchmark.run(options, WATCH)
