"""Finds the subcommand, and runs it."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from rigscope.system import subprocesses
from rigscope.system.exits import EXIT_USAGE
from rigscope.terminal.program import run_program
from rigscope.workloads.registry import WORKLOADS, load_workload
from rigscope_exporter import __version__
from rigscope_exporter.common.errors import UsageError, did_you_mean

# Each tool's module, which has `configure` and `run`, and its line in `rigscope --help`.
_TOOLS = {
    "check": ("tools.check.command", "Tell whether this node is fit to run a job."),
    "usage": ("tools.usage.command", "Tell who used the GPUs, and how much of it was idle."),
    "sample": ("tools.sample.command", "Record this node's GPUs and RDMA ports into a file."),
    "analyze": (
        "tools.analyze.command",
        "Explain a prefill/decode experiment: queue, compute or network?",
    ),
    "inventory": ("tools.inventory.command", "Describe this machine."),
    "announce": ("tools.announce.command", "Tell the exporter about a running model server."),
    "run": ("tools.suite.command", "Run a suite of benchmarks from a YAML file."),
    "tune": ("tools.tune.command", "Find the best settings of a server, by trying them."),
    "runs": ("tools.runs.command", "List, show, tag or delete runs."),
    "compare": ("tools.compare.command", "Tell whether results got worse, or which host is slow."),
    "report": ("tools.report.command", "Make an HTML report of some runs."),
    "export": ("tools.export.command", "Write runs as Parquet, CSV or JSON lines."),
    "import": ("tools.importing.command", "Read other benchmark tools' results as runs."),
    "recommend": (
        "tools.recommend.command",
        "Tell which Ollama models fit a machine, and how fast they run.",
    ),
    "push": ("tools.push.command", "Send runs to an exporter."),
    "completion": ("cli.completion", "Print a shell script that completes commands and flags."),
}
_ALL = {"check": _TOOLS["check"]} | WORKLOADS | _TOOLS  # in the order of `rigscope --help`
COMMANDS = {name: summary for name, (_, summary) in _ALL.items()}
_QUESTION = "Is this machine healthy, how fast is it, and why not faster?"
_EXAMPLES = """examples:
  rigscope check
  rigscope baseline
  rigscope ollama llama3.2:3b --prompt-tokens 128 2048
  rigscope serving --url http://127.0.0.1:8000 --concurrency 1 8 64
  rigscope watch --assert gpu_util_mean_min=80 -- python train.py
  rigscope compare build=old build=new
  rigscope runs show
"""


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)

    def run() -> int:
        if words[:1] == ["serving"]:  # whose first request is to leave within a second
            subprocesses.start_early(subprocesses.RECORDER)
        options = parse_arguments(list(words))
        return int(options.run(options))

    return run_program(run, debug="--debug" in words)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> None:  # type: ignore[override]
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:2], "--help"]
    words = [word for word in arguments if not word.startswith("-")]
    name = next((word for word in words if word in COMMANDS), words[0] if words else None)
    if name is None or arguments[0] in {"-h", "--help", "--version"}:
        parser = _overview()
        parser.parse_args(arguments)
        parser.print_help(sys.stderr)
        parser.exit(EXIT_USAGE)
    if name not in COMMANDS:
        hint = did_you_mean(name, COMMANDS) or " See `rigscope --help`."
        raise UsageError(f"There is no command {name!r}.{hint}")
    parser = command_parser(name)
    arguments.remove(name)
    if (field := parser.get_default("trailing_field")) is None:
        return parser.parse_intermixed_args(arguments)
    # Cut by hand, so that argparse never takes the command's own flags for ours.
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    options, stray = parser.parse_known_args(arguments[:cut])
    if stray:
        parser.error(f"{stray[0]} is not understood. The command goes after `--`")
    setattr(options, field, tuple(arguments[cut + 1 :]))
    return options


def command_parser(name: str) -> argparse.ArgumentParser:
    parser = _Parser(f"rigscope {name}", description=COMMANDS[name], allow_abbrev=False)
    if name in WORKLOADS:
        from rigscope.workloads import benchmark  # noqa: PLC0415 - too slow for `--help`

        benchmark.configure(parser, load_workload(name))
        return parser
    tool = importlib.import_module(f"rigscope.{_TOOLS[name][0]}")
    tool.configure(parser)
    parser.add_argument("--debug", action="store_true", help="Show tracebacks.")
    parser.set_defaults(run=tool.run)
    return parser


def _overview() -> argparse.ArgumentParser:
    listing = "".join(f"  {name:12}{summary}\n" for name, summary in COMMANDS.items())
    parser = _Parser(
        "rigscope",
        usage="%(prog)s COMMAND [options]",
        description=f"{_QUESTION}\n\ncommands:\n{listing}",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    return parser
