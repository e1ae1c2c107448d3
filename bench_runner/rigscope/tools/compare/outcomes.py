"""Selects the runs for each of the three modes of `compare`, and judges them."""

import argparse
import itertools
import shlex
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from rigscope.results.folders import FoundRun
from rigscope.results.sources import NothingFoundError, Sources, merge_runs
from rigscope.terminal.console import Terminal
from rigscope.tools import filters
from rigscope.tools.compare import view
from rigscope.tools.compare.figures import parse_wanted
from rigscope.tools.compare.fleet import HostFailure, failures_of, rank_hosts
from rigscope.tools.compare.gate import detectable_slowdown, objections
from rigscope.tools.compare.history import against_history
from rigscope.tools.compare.latest import doubts_about_latest, is_in_future
from rigscope.tools.compare.pairs import Pair
from rigscope.tools.compare.rendering import Section
from rigscope.tools.compare.sides import compare_sides, names_subject
from rigscope.tools.compare.verdicts import judge
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact_text
from rigscope_exporter.records.record import Record


class Outcome(NamedTuple):
    has_passed: bool
    sections: list[Section]  # for the terminal and for Markdown
    data: Mapping[str, object]  # for --json


class Comparison:
    def __init__(self, options: argparse.Namespace, terminal: Terminal) -> None:
        self._options, self._terminal = options, terminal
        self._sources = Sources(options.data_dir, terminal.warn, options.token_env)
        self._may_be_misspelt = False  # a side matched no run, but a similar name exists

    def of_two_sides(self) -> Outcome:
        options = self._options
        base, new = map(self._side, options.sides)
        wanted = parse_wanted(options.metric, new)
        is_across = all(map(names_subject, options.sides, (base, new)))
        pairs = compare_sides(base, new, wanted, options.threshold, across_subjects=is_across)
        return self._outcome(pairs, [], [])

    def of_history(self) -> Outcome:
        options = self._options
        records = self._side(*options.sides)
        new = list(itertools.filterfalse(is_in_future, records))
        pool = [run.record for run in merge_runs([*self._sources.local, *map(FoundRun, new)])]
        wanted = parse_wanted(options.metric, new)
        pairs = against_history(new, pool, wanted, options.threshold, each_case=bool(options.sides))
        judge([change for pair in pairs for change in pair.metrics], options.threshold)
        return self._outcome(pairs, self._doubts(records, new[-1:]), _how_to_accept(pairs, new))

    def of_fleet(self) -> Outcome:
        everything, empty_sources = self._fleet_records()
        records = list(itertools.filterfalse(is_in_future, everything))
        wanted = parse_wanted(self._options.metric, records)
        rankings = rank_hosts(records, self._options.threshold, wanted)
        failures = [*failures_of(records), *empty_sources]
        latest = {record.hostname: record for record in records}
        doubts = self._doubts(everything, list(latest.values()))
        has_slow_host = any(host.odd == "worse" for ranking in rankings for host in ranking.hosts)
        has_compared = any(len(ranking.hosts) > 1 for ranking in rankings)
        has_passed = has_compared and not (has_slow_host or failures or doubts)
        conclusion = view.fleet_conclusion(rankings, failures, doubts, has_passed=has_passed)
        data = {"rankings": rankings, "failed": failures, "doubts": doubts}
        return Outcome(has_passed, [*view.fleet_sections(rankings, failures), conclusion], data)

    def _filtered(self, runs: Iterable[FoundRun]) -> list[Record]:
        return [run.record for run in runs if filters.is_wanted(run.record, self._options)]

    def _side(self, *texts: str) -> list[Record]:
        """With no text, all runs in the data folder."""
        try:
            runs = self._sources.select(texts) if texts else self._sources.select_all()
        except NothingFoundError as error:
            self._terminal.warn(str(error))
            self._may_be_misspelt |= bool(error.hint)
            return []
        return self._filtered(runs)

    def _fleet_records(self) -> tuple[list[Record], list[HostFailure]]:
        """A source that gives no run is reported as failed, and the others are still ranked."""
        texts = self._options.sides
        if not texts:
            return self._filtered(self._sources.select_all()), []
        found, failures = [], []
        for text in texts:
            try:
                runs = self._sources.select([text])
            except UsageError as error:
                if len(texts) == 1 and not isinstance(error, NothingFoundError):
                    raise
                failures.append(HostFailure(redact_text(text), "", redact_text(str(error))))
                continue
            found += runs
            if not self._filtered(runs):
                reason = "None of its runs passes the filters."
                failures.append(HostFailure(redact_text(text), "", reason))
        return self._filtered(merge_runs(found)), failures

    def _doubts(self, records: list[Record], judged: list[Record]) -> list[str]:
        until = self._options.until
        is_about_the_past = until and until < datetime.now(UTC)
        unreadable = [] if is_about_the_past else sorted(self._sources.unreadable)
        return list(doubts_about_latest(filter(is_in_future, records), unreadable, judged))

    def _outcome(self, pairs: list[Pair], doubts: list[str], advice: list[str]) -> Outcome:
        options = self._options
        reasons = objections(pairs, options.fail_on, allow_missing_base=options.allow_missing_base)
        if reasons and {pair.status for pair in pairs} == {"new"} and not self._may_be_misspelt:
            self._terminal.note("If there is no base yet, add --allow-missing-base.")
        if doubts:
            reasons.append("it is not certain which run is the latest")
        detectable = detectable_slowdown(pairs, options.threshold)
        conclusion = view.conclusion(pairs, reasons, detectable, [*doubts, *advice])
        data = {
            "objections": reasons,
            "detectable_slowdown": detectable,
            "disturbed": any(pair.disturbances for pair in pairs),
            "doubts": doubts,
            "cases": pairs,
        }
        return Outcome(not reasons, [*view.pair_sections(pairs), conclusion], data)


def _how_to_accept(pairs: list[Pair], new: list[Record]) -> list[str]:
    rejected = {
        run_id
        for pair in pairs
        if pair.status in {"compared", "vanished"} and objections([pair])
        for run_id in pair.new_runs
    }
    names = dict.fromkeys(run.group_id or run.run_id for run in new if run.run_id in rejected)
    return [f"If the change is intended: rigscope runs accept {shlex.quote(n)}" for n in names]
