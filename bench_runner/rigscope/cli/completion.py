"""`rigscope completion`."""

import argparse
import sys

import shtab

from rigscope.cli.main import COMMANDS, command_parser
from rigscope.system.exits import EXIT_OK


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"), help="Which shell it is for.")
    parser.epilog = 'In ~/.bashrc: eval "$(rigscope completion bash)", or save it and source that.'


def run(options: argparse.Namespace) -> int:
    whole = argparse.ArgumentParser("rigscope")
    whole.add_argument("--version", action="store_true", help="Show the version.")
    commands = whole.add_subparsers()
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary, parents=[command_parser(name)], add_help=False)
    script = shtab.complete(whole, options.shell)
    if options.shell == "bash":  # most values are paths, and the rest lose nothing by it
        script += "\ncomplete -o default -F _shtab_rigscope rigscope"
    sys.stdout.write(script + "\n")
    return EXIT_OK
