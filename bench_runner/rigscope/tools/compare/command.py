"""`rigscope compare`."""

import argparse
import sys

from rigscope.results.sources import SOURCES_HELP
from rigscope.run import flags
from rigscope.system.exits import EXIT_FAILED, EXIT_OK
from rigscope.terminal.console import Terminal
from rigscope.tools import filters
from rigscope.tools.compare.outcomes import Comparison
from rigscope.tools.compare.rendering import as_markdown, for_terminal
from rigscope.tools.compare.sides import DEFAULT_THRESHOLD
from rigscope_exporter.common.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s BASE NEW [options]\n       %(prog)s --history|--fleet [RUNS...] [options]"
    )
    parser.add_argument("sides", nargs="*", metavar="RUNS", help=f"Each is {SOURCES_HELP}.")
    for flag, help_text in (
        (
            "--history",
            "Compare the latest run (or the latest of each case in RUNS) with earlier runs.",
        ),
        ("--fleet", "Rank the hosts on each case, and name the hosts that are outliers."),
        ("--allow-missing-base", "Pass if there are no base runs yet, as in the first CI job."),
        ("--json", "Print the comparison as JSON."),
        ("--markdown", "Print the comparison as Markdown."),
    ):
        parser.add_argument(flag, action="store_true", help=help_text)
    parser.add_argument(
        "--threshold",
        type=flags.flag_type(parse_threshold),
        default=DEFAULT_THRESHOLD,
        metavar="PERCENT",
        help="Ignore changes that are smaller than this. Default: 5%%",
    )
    parser.add_argument(
        "--metric",
        action="append",
        default=[],
        metavar="NAME[:STAT]",
        help="Compare only this metric, such as ttft_seconds:p99. May be repeated.",
    )
    parser.add_argument(
        "--fail-on",
        action="append",
        default=[],
        choices=("suspect", "inconclusive", "outlier", "never"),
        help="Also exit with status 1 if a figure is `suspect` (it looks worse, but that is not "
        "proven) or `inconclusive`. `outlier` is the default with --fleet. With `never`, the "
        "exit status is 0 whatever the result.",
    )
    filters.configure(parser)
    flags.add_token_env(parser)
    flags.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    _check(options)
    terminal = Terminal()
    comparison = Comparison(options, terminal)
    if options.fleet:
        outcome = comparison.of_fleet()
    elif options.history:
        outcome = comparison.of_history()
    else:
        outcome = comparison.of_two_sides()
    if options.json:
        summary = {"threshold": options.threshold, "passed": outcome.has_passed}
        terminal.show_json({**summary, **outcome.data})
    elif options.markdown:
        sys.stdout.write(as_markdown(outcome.sections))
    else:
        terminal.show(for_terminal(outcome.sections))
    return EXIT_OK if outcome.has_passed or "never" in options.fail_on else EXIT_FAILED


def _check(options: argparse.Namespace) -> None:
    if (options.history and options.fleet) or (options.json and options.markdown):
        raise UsageError(
            "Give only one of --history and --fleet, and only one of --json and --markdown."
        )
    if "outlier" in options.fail_on and not options.fleet:
        raise UsageError("Only --fleet finds outliers. Add it, or leave out --fail-on outlier.")
    if "never" in options.fail_on and set(options.fail_on) != {"never"}:
        raise UsageError("--fail-on never contradicts the other --fail-on. Give only one of them.")
    if not (options.history or options.fleet or len(options.sides) == 2):
        raise UsageError(
            "Give BASE and NEW, or --history, or --fleet. See `rigscope compare --help`."
        )


def parse_threshold(text: str) -> float:
    """A bare 0.05 could mean 5% or 0.05%, so it is refused."""
    expected = ValueError("a percentage, such as 5 or 0.5%")
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        raise expected from None
    if not 0 <= percent <= 1000 or (0 < percent < 1 and "%" not in text):
        raise expected
    return percent / 100
