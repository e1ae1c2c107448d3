"""`rigscope compare`."""

import argparse
import re
import sys
from collections.abc import Iterable, Mapping, Sequence

from bench_runner.analysis.compare.change import judge
from bench_runner.analysis.compare.fleet import Lapse, lapses_of, rank_hosts
from bench_runner.analysis.compare.gate import objections
from bench_runner.analysis.compare.pairs import Pair, Wanted, against_history, pair_up
from bench_runner.cli import EXIT_FAILED, EXIT_OK
from bench_runner.commands import common, filters
from bench_runner.output import comparison
from bench_runner.output.comparison import Section
from bench_runner.output.folders import Found
from bench_runner.output.terminal import Terminal
from bench_runner.sources import HELP, NothingFoundError, Sources, merged
from exporter.errors import UsageError, did_you_mean
from exporter.redact import redact_text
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
        choices=("suspect", "inconclusive", "outlier"),
        help="Also exit 1 on this. `suspect` looks worse but is not proven; `outlier` is a worse "
        "or failed host under --fleet.",
    )
    filters.configure(parser)
    common.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    if (options.history and options.fleet) or (options.json and options.markdown):
        raise UsageError("Give one of --history and --fleet, and one of --json and --markdown.")
    if "outlier" in options.fail_on and not options.fleet:
        raise UsageError("Only --fleet finds outliers. Add it, or leave out --fail-on outlier.")
    terminal = Terminal()
    sources = Sources(options.data_dir, terminal.warn)
    if options.fleet:
        return _fleet(sources, options, terminal)
    pairs, is_mistyped = _pairs(sources, options, terminal)
    judge([change for pair in pairs for change in pair.metrics], options.threshold)
    against = objections(pairs, options.fail_on, allow_missing_base=options.allow_missing_base)
    sections = [*comparison.pair_sections(pairs), comparison.conclusion(pairs, against)]
    data = {"passed": not against, "objections": against, "cases": pairs}
    _show(sections, data, options, terminal)
    if against and {pair.status for pair in pairs} == {"new"} and not is_mistyped:
        terminal.note("If there is no base yet, add --allow-missing-base.")
    return EXIT_FAILED if against else EXIT_OK


def _records(runs: Iterable[Found], options: argparse.Namespace) -> list[Record]:
    return [run.record for run in runs if filters.is_wanted(run.record, options)]


def _pairs(
    sources: Sources, options: argparse.Namespace, terminal: Terminal
) -> tuple[list[Pair], bool]:
    """And whether a side that matched nothing was nearly the name of something."""
    hints = []

    def side(*texts: str) -> list[Record]:
        try:
            return _records(sources.select(texts) if texts else sources.local, options)
        except NothingFoundError as error:
            terminal.warn(str(error))
            hints.append(error.hint)
            return []

    if options.history:
        new = side(*options.sides)
        pool = [run.record for run in merged([*sources.local, *map(Found, new)])]
        wanted = _wanted(options.metric, new)
        return against_history(new, pool, wanted, each_case=bool(options.sides)), any(hints)
    if len(options.sides) != 2:
        raise UsageError(
            "Give BASE and NEW, or --history, or --fleet. See `rigscope compare --help`."
        )
    base, new = map(side, options.sides)
    return pair_up(base, new, _wanted(options.metric, new)), any(hints)


def _fleet(sources: Sources, options: argparse.Namespace, terminal: Terminal) -> int:
    """One node that has nothing to give must not hide the rest."""
    found, silent = [*sources.local] if not options.sides else [], []
    for text in options.sides:
        try:
            found += (own := sources.select([text]))
            if not _records(own, options):
                silent.append(Lapse(redact_text(text), "", "None of its runs passes the filters."))
        except UsageError as error:
            if len(options.sides) == 1 and not isinstance(error, NothingFoundError):
                raise
            silent.append(Lapse(redact_text(text), "", redact_text(str(error))))
    records = _records(merged(found), options)
    rankings = list(rank_hosts(records, options.threshold, _wanted(options.metric, records)))
    lapses = [*lapses_of(records), *silent]
    has_outlier = lapses or any(s.odd == "worse" for r in rankings for s in r.hosts)
    has_passed = bool(rankings) and not (has_outlier and "outlier" in options.fail_on)
    sections = list(comparison.fleet_sections(rankings, lapses))
    data = {"passed": has_passed, "rankings": rankings, "failed": lapses}
    _show(sections, data, options, terminal)
    return EXIT_OK if has_passed else EXIT_FAILED


def _show(
    sections: list[Section],
    data: Mapping[str, object],
    options: argparse.Namespace,
    terminal: Terminal,
) -> None:
    if options.json:
        terminal.show_json({"threshold": options.threshold, **data})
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
        # As a gate spells it, too.
        name, _, stat = (text if text in names else re.sub(r"_(p\d\d)$", r":\1", text)).partition(
            ":"
        )
        if records and names and name not in names:
            starts = [own for own in names if own.startswith(name)]
            hint = (
                did_you_mean(starts[0] if starts else name, names)
                or " `rigscope runs show --json` lists them."
            )
            raise UsageError(f"The runs have no metric {name!r}.{hint}")
        if (stat := stat or "value") not in _STATS:
            raise UsageError(f"There is no stat {stat!r}. Use one of {', '.join(_STATS)}.")
        wanted.append((name, stat))
    return list(dict.fromkeys(wanted))
