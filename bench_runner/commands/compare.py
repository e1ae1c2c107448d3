"""`rigscope compare`."""

import argparse
import sys
from collections.abc import Sequence

from bench_runner.analysis.compare.change import is_untested, judge
from bench_runner.analysis.compare.fleet import lapses_of, rank_hosts
from bench_runner.analysis.compare.pairs import Pair, Wanted, against_history, pair_up
from bench_runner.cli import EXIT_FAILED, EXIT_OK
from bench_runner.commands import common
from bench_runner.output import comparison
from bench_runner.output.comparison import Section
from bench_runner.output.folders import Found
from bench_runner.output.terminal import Terminal
from bench_runner.sources import HELP, NothingFoundError, Sources, merged
from exporter.errors import UsageError, did_you_mean
from exporter.results.record import Record

_STATS = ("value", "p50", "p90", "p95", "p99", "min", "max")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s BASE NEW [options]\n       %(prog)s --history|--fleet [RUNS...] [options]"
    )
    parser.add_argument("sides", nargs="*", metavar="RUNS", help=f"Each is {HELP}.")
    for flag, help_text in (
        ("--history", "Test the latest run, or that of each case in RUNS, against earlier ones."),
        ("--fleet", "Rank the hosts on each case, and name the odd ones out."),
        ("--allow-missing-base", "Having no base is no failure, as in a first CI job."),
        ("--json", "Print the comparison as JSON."),
        ("--markdown", "Print it as Markdown."),
    ):
        parser.add_argument(flag, action="store_true", help=help_text)
    parser.add_argument(
        "--threshold",
        type=common.flag_type(_threshold),
        default=0.05,
        metavar="PERCENT",
        help="The least change that matters. Default: 5%%",
    )
    parser.add_argument(
        "--metric",
        action="append",
        default=[],
        metavar="NAME[:STAT]",
        help="Only this, such as ttft_seconds:p99. May be repeated.",
    )
    parser.add_argument(
        "--fail-on",
        action="append",
        default=[],
        choices=("inconclusive", "outlier"),
        help="Also exit 1 on this. `outlier` is a worse or failed host under --fleet.",
    )
    common.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    if (options.history and options.fleet) or (options.json and options.markdown):
        raise UsageError("Give one of --history and --fleet, and one of --json and --markdown.")
    if "outlier" in options.fail_on and not options.fleet:
        raise UsageError("Only --fleet finds outliers. Add it, or leave out --fail-on outlier.")
    terminal = Terminal()
    sources = Sources(options.data_dir, terminal.warn)

    def side(*texts: str) -> list[Record]:
        try:
            return [run.record for run in (sources.select(texts) if texts else sources.local)]
        except NothingFoundError as error:
            terminal.warn(str(error))
            return []

    if options.fleet:
        return _fleet(side(*options.sides), options, terminal)
    if options.history:
        new = side(*options.sides)
        pool = [run.record for run in merged([*sources.local, *map(Found, new)])]
        pairs = against_history(
            new, pool, _wanted(options.metric, new), each_case=bool(options.sides)
        )
    elif len(options.sides) == 2:
        base, new = map(side, options.sides)
        pairs = pair_up(base, new, _wanted(options.metric, new))
    else:
        raise UsageError(
            "Give BASE and NEW, or --history, or --fleet. See `rigscope compare --help`."
        )
    judge([change for pair in pairs for change in pair.metrics], options.threshold)
    has_passed = _has_passed(pairs, options)
    sections = [*comparison.pair_sections(pairs), comparison.conclusion(pairs)]
    _show(sections, {"passed": has_passed, "cases": pairs}, options, terminal)
    if any(is_untested(pair.metrics, options.threshold) for pair in pairs):
        terminal.warn("A case fell, and none of its figures could be tested. Repeat its runs.")
    if pairs and not has_passed and all(pair.status == "new" for pair in pairs):
        terminal.note("If there is no base yet, add --allow-missing-base.")
    return EXIT_OK if has_passed else EXIT_FAILED


def _has_passed(pairs: Sequence[Pair], options: argparse.Namespace) -> bool:
    verdicts = {change.verdict for pair in pairs for change in pair.metrics}
    statuses = {pair.status for pair in pairs}
    if verdicts & {"worse", *options.fail_on} or statuses & {"failed", "vanished"}:
        return False
    if any(is_untested(pair.metrics, options.threshold) for pair in pairs):
        return False
    return bool(verdicts) or (options.allow_missing_base and statuses == {"new"})


def _fleet(records: list[Record], options: argparse.Namespace, terminal: Terminal) -> int:
    rankings = list(rank_hosts(records, options.threshold, _wanted(options.metric, records)))
    lapses = list(lapses_of(records))
    has_outlier = lapses or any(s.odd == "worse" for r in rankings for s in r.hosts)
    has_passed = bool(rankings) and not (has_outlier and "outlier" in options.fail_on)
    sections = list(comparison.fleet_sections(rankings, lapses))
    _show(
        sections, {"passed": has_passed, "rankings": rankings, "failed": lapses}, options, terminal
    )
    return EXIT_OK if has_passed else EXIT_FAILED


def _show(
    sections: list[Section],
    data: dict[str, object],
    options: argparse.Namespace,
    terminal: Terminal,
) -> None:
    if options.json:
        terminal.show_json({"threshold": options.threshold} | data)
    elif options.markdown:
        sys.stdout.write(comparison.as_markdown(sections))
    else:
        terminal.show(comparison.for_terminal(sections))


def _threshold(text: str) -> float:
    """A bare 0.05 could be meant either way, and a gate must not guess."""
    wanted = ValueError("a percentage, such as 5 or 0.5%")
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        raise wanted from None
    if not 0 <= percent <= 1000 or (0 < percent < 1 and "%" not in text):
        raise wanted
    return percent / 100


def _wanted(texts: Sequence[str], records: Sequence[Record]) -> Wanted:
    names, wanted = {name for record in records for name in record.metrics}, []
    for text in texts:
        name, _, stat = text.partition(":")
        if records and names and name not in names:
            hint = did_you_mean(name, names) or " `rigscope runs show --json` lists them."
            raise UsageError(f"The runs have no metric {name!r}.{hint}")
        if (stat := stat or "value") not in _STATS:
            raise UsageError(f"There is no stat {stat!r}. Use one of {', '.join(_STATS)}.")
        wanted.append((name, stat))
    return list(dict.fromkeys(wanted))
