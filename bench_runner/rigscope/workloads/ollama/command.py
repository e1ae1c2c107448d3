"""`rigscope ollama`."""

import argparse

from rigscope.run import command
from rigscope.workloads.ollama import OLLAMA


def configure(parser: argparse.ArgumentParser) -> None:
    command.configure(parser, OLLAMA)


def run(options: argparse.Namespace) -> int:
    return command.run(options, OLLAMA)
