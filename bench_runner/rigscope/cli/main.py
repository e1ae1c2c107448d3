"""Finds the subcommand, runs it, and turns errors into a line and an exit status."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from rigscope.system import interrupts, subprocesses
from rigscope.system.exits import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_USAGE
from rigscope.terminal.streams import forgiving
from rigscope_exporter import __version__
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.common.redact import redact_text

COMMANDS = {
    "baseline": "Measure this machine's memory bandwidth and matrix throughput.",
    "ollama": "Benchmark the models of an Ollama server.",
    "serving": "Load an OpenAI-compatible server, and find what it can carry.",
    "train": "Train for a few epochs, and project the whole job.",
    "watch": "Run any command under telemetry, with gates on its GPUs.",
    "sample": "Record this node's GPUs and RDMA ports into a file.",
    "analyze": "Explain a prefill/decode experiment: queue, compute or network?",
    "inventory": "Describe this machine.",
    "announce": "Tell the exporter about a running model server.",
    "run": "Run a suite of benchmarks from a YAML file.",
    "runs": "List the runs on this machine, show one, or accept one as a base.",
    "compare": "Tell whether results got worse, or which host is the odd one.",
    "report": "Make an HTML page of some runs.",
    "export": "Write runs as Parquet, CSV or JSON lines.",
    "recommend": "Tell which Ollama models fit a machine, and how fast they run.",
    "push": "Send runs to an exporter.",
    "completion": "Print a script that completes commands and flags in a shell.",
}
_HOMES = {
    "run": "rigscope.tools.suite.command",
    "completion": "rigscope.cli.completion",
    **{
        name: f"rigscope.workloads.{name}.command"
        for name in ("baseline", "ollama", "serving", "train", "watch")
    },
}
_EXAMPLES = """examples:
  rigscope baseline
  rigscope ollama llama3.2:3b --prompt-tokens 128 2048
  rigscope serving --url http://127.0.0.1:8000 --concurrency 1 8 64
  rigscope watch --assert gpu_util_mean_min=80 -- python train.py
  rigscope compare build=old build=new
  rigscope runs show
"""


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    interrupts.install()
    sys.stdout, sys.stderr = forgiving(sys.stdout), forgiving(sys.stderr)
    try:
        if arguments[:1] == ["serving"]:  # whose first request is to leave within a second
            subprocesses.start_early(subprocesses.RECORDER)
        options = parse_arguments(arguments)
        status: int = options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _complain("Interrupted.", EXIT_INTERRUPTED)
    except Exception as error:
        if "--debug" in arguments:
            raise
        if isinstance(error, UsageError):
            return _complain(str(error), EXIT_USAGE)
        if interrupts.has_raised():
            return _complain("Interrupted.", EXIT_INTERRUPTED)
        return _complain(f"Unexpected {error!r}. Add --debug for the traceback.", EXIT_FAILED)
    finally:
        interrupts.ignore()
    return status


def _complain(message: str, status: int) -> int:
    printable = "".join(c if c.isprintable() or c == "\n" else "?" for c in redact_text(message))
    sys.stderr.write(f"rigscope: {printable}\n")
    return status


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
    command = importlib.import_module(_HOMES.get(name, f"rigscope.tools.{name}.command"))
    parser = _Parser(f"rigscope {name}", description=COMMANDS[name], allow_abbrev=False)
    command.configure(parser)
    parser.add_argument("--debug", action="store_true", help="Show tracebacks.")
    parser.set_defaults(run=command.run)
    return parser


def _overview() -> argparse.ArgumentParser:
    listing = "".join(f"  {name:12}{summary}\n" for name, summary in COMMANDS.items())
    parser = _Parser(
        "rigscope",
        usage="%(prog)s COMMAND [options]",
        description=f"How fast is this machine, and why not faster?\n\ncommands:\n{listing}",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    return parser
