"""`rigscope compare`."""

import argparse
import itertools
import re
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from rigscope.results.folders import Found
from rigscope.results.sources import HELP, NothingFoundError, Sources, merged
from rigscope.run import flags
from rigscope.system.exits import EXIT_FAILED, EXIT_OK
from rigscope.terminal.console import Terminal
from rigscope.tools import filters
from rigscope.tools.compare import view
from rigscope.tools.compare.figures import Wanted
from rigscope.tools.compare.fleet import HostFailure, failures_of, rank_hosts
from rigscope.tools.compare.gate import detectable_slowdown, objections
from rigscope.tools.compare.history import against_history
from rigscope.tools.compare.latest import doubts, is_in_future
from rigscope.tools.compare.pairs import Pair, pair_up
from rigscope.tools.compare.verdicts import judge
from rigscope.tools.compare.view import Section
from rigscope_exporter.common.errors import UsageError, did_you_mean
from rigscope_exporter.common.redact import redact_text
from rigscope_exporter.records.record import Record

_STATS = ("value", "p50", "p90", "p95", "p99", "min", "max")

_Outcome = tuple[list[Section], Mapping[str, object]]  # for people, and as JSON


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
        type=flags.flag_type(_threshold),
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
        choices=("suspect", "inconclusive", "outlier", "never"),
        help="Also exit 1 on a figure that is `suspect` (looks worse, but is not proven) or "
        "`inconclusive`. `outlier` is the default of --fleet. `never` only reports.",
    )
    filters.configure(parser)
    flags.add_token_env(parser)
    flags.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    _check(options)
    terminal = Terminal()
    sources = Sources(options.data_dir, terminal.warn, options.token_env)
    compare = _fleet if options.fleet else _sides
    sections, data = compare(sources, options, terminal)
    if options.json:
        terminal.show_json({"threshold": options.threshold, **data})
    elif options.markdown:
        sys.stdout.write(view.as_markdown(sections))
    else:
        terminal.show(view.for_terminal(sections))
    return EXIT_OK if data["passed"] or "never" in options.fail_on else EXIT_FAILED


def _check(options: argparse.Namespace) -> None:
    if (options.history and options.fleet) or (options.json and options.markdown):
        raise UsageError("Give one of --history and --fleet, and one of --json and --markdown.")
    if "outlier" in options.fail_on and not options.fleet:
        raise UsageError("Only --fleet finds outliers. Add it, or leave out --fail-on outlier.")
    if "never" in options.fail_on and set(options.fail_on) != {"never"}:
        raise UsageError("--fail-on never contradicts the other --fail-on. Give only one of them.")
    if not (options.history or options.fleet or len(options.sides) == 2):
        raise UsageError(
            "Give BASE and NEW, or --history, or --fleet. See `rigscope compare --help`."
        )


def _records(runs: Iterable[Found], options: argparse.Namespace) -> list[Record]:
    return [run.record for run in runs if filters.is_wanted(run.record, options)]


def _sides(sources: Sources, options: argparse.Namespace, terminal: Terminal) -> _Outcome:
    hints = []

    def side(*texts: str) -> list[Record]:
        try:
            return _records(sources.select(texts) if texts else sources.select_all(), options)
        except NothingFoundError as error:
            terminal.warn(str(error))
            hints.append(error.hint)
            return []

    if options.history:
        pairs, unclear, advice = _history(side(*options.sides), sources, options)
    else:
        base, new = map(side, options.sides)
        pairs, unclear, advice = pair_up(base, new, _wanted(options.metric, new)), [], []
        judge([change for pair in pairs for change in pair.metrics], options.threshold)
    against = objections(pairs, options.fail_on, allow_missing_base=options.allow_missing_base)
    if against and {pair.status for pair in pairs} == {"new"} and not any(hints):
        terminal.note("If there is no base yet, add --allow-missing-base.")
    if unclear:
        against.append("it is not certain which run is the latest")
    detectable = detectable_slowdown(pairs, options.threshold)
    conclusion = view.conclusion(pairs, against, detectable, [*unclear, *advice])
    data = {
        "passed": not against,
        "objections": against,
        "detectable_slowdown": detectable,
        "disturbed": any(pair.disturbances for pair in pairs),
        "doubts": unclear,
        "cases": pairs,
    }
    return [*view.pair_sections(pairs), conclusion], data


def _history(
    records: list[Record], sources: Sources, options: argparse.Namespace
) -> tuple[list[Pair], list[str], list[str]]:
    """The pairs, the doubts about which run is the latest, and how to accept a change."""
    new = list(itertools.filterfalse(is_in_future, records))
    pool = [run.record for run in merged([*sources.local, *map(Found, new)])]
    wanted = _wanted(options.metric, new)
    pairs = against_history(new, pool, wanted, options.threshold, each_case=bool(options.sides))
    judge([change for pair in pairs for change in pair.metrics], options.threshold)
    rejected = {
        run_id
        for pair in pairs
        if pair.status in {"compared", "vanished"} and objections([pair])
        for run_id in pair.new_runs
    }
    names = dict.fromkeys(r.group_id or r.run_id for r in new if r.run_id in rejected)
    advice = [f"If the change is intended: rigscope runs accept {shlex.quote(n)}" for n in names]
    return pairs, _doubts(records, new[-1:], sources, options), advice


def _doubts(
    records: list[Record], judged: list[Record], sources: Sources, options: argparse.Namespace
) -> list[str]:
    is_about_the_past = options.until and options.until < datetime.now(UTC)
    unreadable = [] if is_about_the_past else sorted(sources.unreadable)
    return list(doubts(filter(is_in_future, records), unreadable, judged))


def _fleet(sources: Sources, options: argparse.Namespace, _: Terminal) -> _Outcome:
    """One node that has nothing to give must not hide the rest."""
    found, silent = [] if options.sides else [*sources.select_all()], []
    for text in options.sides:
        try:
            found += (own := sources.select([text]))
            if not _records(own, options):
                why = "None of its runs passes the filters."
                silent.append(HostFailure(redact_text(text), "", why))
        except UsageError as error:
            if len(options.sides) == 1 and not isinstance(error, NothingFoundError):
                raise
            silent.append(HostFailure(redact_text(text), "", redact_text(str(error))))
    everything = _records(merged(found), options)
    records = list(itertools.filterfalse(is_in_future, everything))
    rankings = rank_hosts(records, options.threshold, _wanted(options.metric, records))
    failures = [*failures_of(records), *silent]
    latest = {record.hostname: record for record in records}
    unclear = _doubts(everything, list(latest.values()), sources, options)
    has_slow_host = any(host.odd == "worse" for ranking in rankings for host in ranking.hosts)
    has_compared = any(len(ranking.hosts) > 1 for ranking in rankings)
    has_passed = has_compared and not (has_slow_host or failures or unclear)
    conclusion = view.fleet_conclusion(rankings, failures, unclear, has_passed=has_passed)
    data = {"passed": has_passed, "rankings": rankings, "failed": failures, "doubts": unclear}
    return [*view.fleet_sections(rankings, failures), conclusion], data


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
