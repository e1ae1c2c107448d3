"""`rigscope ollama`."""

import argparse

from bench_runner.commands import benchmark
from bench_runner.workloads.ollama import OLLAMA


def configure(parser: argparse.ArgumentParser) -> None:
    benchmark.configure(parser, OLLAMA)


def run(options: argparse.Namespace) -> int:
    return benchmark.run(options, OLLAMA)
