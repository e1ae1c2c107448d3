"""`rigscope runs rm`, `prune`, `tag` and `accept`: each changes every copy of some runs."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from rigscope.results.folders import RunFolders
from rigscope.results.push import Outbox
from rigscope.run.options import parse_pair
from rigscope.servers import environment
from rigscope.terminal.console import Terminal
from rigscope.tools import filters
from rigscope.tools.runs.places import Copy, Place, find_ids
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.redact import redact
from rigscope_exporter.records.record import Document, parse_record
from rigscope_exporter.records.units import counted
from rigscope_exporter.records.validation import RecordError

_Fields = dict[str, Any]


class Changer:
    """Each action finds all its runs first, so that one bad argument changes nothing."""

    def __init__(
        self, options: argparse.Namespace, places: Sequence[Place], terminal: Terminal
    ) -> None:
        self._options, self._places, self._terminal = options, places, terminal
        self._folders = RunFolders(options.data_dir)

    def rm(self, words: Sequence[str]) -> None:
        copies = self._named(words, "rm ID")
        for copy in copies:
            if not copy.document and self._folders.is_growing(copy.key) and not self._options.yes:
                raise UsageError(f"{copy.key} may still be running. To delete it, add --yes.")
        has_group = any(c.document and c.document.record.group_id in words for c in copies)
        self._delete(copies, is_confirmed=self._options.yes or not has_group)

    def prune(self, words: Sequence[str]) -> None:
        options = self._options
        if words or not options.before:
            raise UsageError("Give a date, as in `rigscope runs prune --before 2026-09-01`.")
        if options.all_hosts and options.hostname:
            raise UsageError("Give --all-hosts or --hostname, not both.")
        own_host = None if options.all_hosts or options.hostname else environment.hostname(None)
        copies, others = [], set()
        for place in self._places:
            for key, document in place.newest_first():
                record = document.record
                if record.ended_at >= options.before or not filters.is_wanted(record, options):
                    continue
                if own_host in {None, record.hostname}:
                    copies.append(Copy(place, key, _without_details(document)))
                else:
                    others.add(record.run_id)
        self._delete(copies, is_confirmed=options.yes)
        if others:
            self._terminal.note(
                f"That leaves out {counted(len(others), 'run')} of hosts other than {own_host}. "
                "To include such runs, add --hostname NAME or --all-hosts."
            )

    def tag(self, words: Sequence[str]) -> None:
        form, removed = "tag ID KEY=VALUE", self._options.remove
        try:
            added = redact(dict(parse_pair(word) for word in words if "=" in word))
        except ValueError as error:
            raise UsageError(f"A tag must be {error}.") from None
        if not (added or removed):
            raise UsageError(f"Give a tag, as in `rigscope runs {form}`, or --remove KEY.")

        def retagged(fields: _Fields) -> _Fields:
            kept = {k: v for k, v in (fields.get("tags") or {}).items() if k not in removed}
            return fields | {"tags": kept | added}

        copies = self._named([word for word in words if "=" not in word], form)
        self._edit(copies, retagged)
        self._terminal.note(f"Changed the tags of {_runs_in(copies)}.")

    def accept(self, words: Sequence[str]) -> None:
        named = self._named(words, "accept ID")
        copies = [copy for copy in named if copy.document and copy.document.record.status == "ok"]
        if not copies:
            raise UsageError(f"{' '.join(words)} did not succeed, so it cannot be a base.")
        self._edit(copies, lambda fields: fields | {"accepted_as_base": True})
        self._terminal.note(f"Accepted {_runs_in(copies)} as the base of `compare --history`.")

    def _named(self, texts: Sequence[str], form: str) -> list[Copy]:
        if not texts:
            raise UsageError(f"Name a run or a group, as in `rigscope runs {form}`.")
        keys = dict.fromkeys(key for text in texts for key in find_ids(text, self._places))
        copies = [copy for key in keys for place in self._places if (copy := place.get(key))]
        if filters.are_given(options := self._options):
            copies = [
                c for c in copies if c.document and filters.is_wanted(c.document.record, options)
            ]
        if not copies:
            raise UsageError("None of those runs passes the filters. Use fewer filters.")
        return copies

    def _delete(self, copies: Sequence[Copy], *, is_confirmed: bool) -> None:
        if self._options.json:
            self._show_records(copies)
        else:
            waiting = Outbox(self._folders).waiting()
            lines = {copy.key: _line(copy, is_waiting=copy.key in waiting) for copy in copies}
            self._terminal.show_lines(line for _, line in sorted(lines.items()))
        if not copies:
            self._terminal.note("There is no such run, so nothing was deleted.")
        elif not is_confirmed:
            self._terminal.warn(f"Nothing was deleted. To delete {_runs_in(copies)}, add --yes.")
        else:
            for copy in self._exporter_first(copies):
                copy.place.delete(copy.key)
            self._terminal.note(f"Deleted {_runs_in(copies)}.")

    def _edit(self, copies: Sequence[Copy], edited: Callable[[_Fields], _Fields]) -> None:
        documents = {}
        for place, key, document in copies:
            if document is None:
                raise UsageError(f"{key} has no valid record: it is damaged, killed or running.")
            try:
                fields = edited(msgspec.json.decode(document.json))
                documents[place, key] = parse_record(msgspec.json.encode(fields))
            except RecordError as error:
                raise UsageError(f"The record of {key} would not be valid: {error}.") from None
        for place, key, _ in self._exporter_first(copies):
            place.put(key, documents[place, key])
        if self._options.json:
            self._show_records(Copy(*where, document) for where, document in documents.items())

    def _exporter_first(self, copies: Sequence[Copy]) -> list[Copy]:
        """If it refuses, the data folder is as it was, and the same command works again."""
        return sorted(copies, key=lambda copy: (-self._places.index(copy.place), _ended_at(copy)))

    def _show_records(self, copies: Iterable[Copy]) -> None:
        documents: dict[str, Document] = {}
        for _, key, document in copies:
            if document:
                documents.setdefault(key, document)
        self._terminal.show_records(list(documents.values()))


def _without_details(document: Document) -> Document:
    """Decoded, these fields would take most of the memory. The JSON still has them."""
    details = dict.fromkeys(("params", "inventory", "telemetry", "findings", "limit"))
    return document._replace(record=msgspec.structs.replace(document.record, **details, metrics={}))


def _ended_at(copy: Copy) -> datetime:
    return copy.document.record.ended_at if copy.document else datetime.min.replace(tzinfo=UTC)


def _line(copy: Copy, *, is_waiting: bool) -> str:
    if copy.document is None:
        return f"{copy.key}  (no valid record)"
    record = copy.document.record
    what = " ".join(filter(None, (record.kind, record.subject, record.case, record.variant)))
    line = f"{copy.key}  {record.ended_at.astimezone():%Y-%m-%d %H:%M}  {record.hostname}  {what}"
    return f"{line}  (not pushed yet)" if is_waiting else line


def _runs_in(copies: Sequence[Copy]) -> str:
    places = Counter(copy.place.name for copy in copies)
    where = ", ".join(f"{count:,} in {name}" for name, count in places.items())
    return f"{counted(len({copy.key for copy in copies}), 'run')} ({where})"
