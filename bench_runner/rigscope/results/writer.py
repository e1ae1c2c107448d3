"""Saves a record, and then pushes it or queues it for a later push."""

import functools
from pathlib import Path

import msgspec

from rigscope.results.folders import RunFolders
from rigscope.servers import environment
from rigscope.system import interrupts
from rigscope.terminal.console import Terminal
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Document, Record, parse_record


class RunWriter:
    def __init__(self, data_dir: Path, push_url: str | None, terminal: Terminal) -> None:
        self.folders, self._url, self._terminal = RunFolders(data_dir), push_url, terminal
        self.kept: dict[str, Document] = {}  # by id, in order
        if push_url:
            from rigscope.results import push  # noqa: PLC0415 - requests is slow to load

            self._outbox = push.Outbox(self.folders)
            self._send = functools.partial(push.send, url=push_url, token=environment.token())

    @property
    def records(self) -> list[Record]:
        return [document.record for document in self.kept.values()]

    def keep(self, record: Record) -> None:
        """It replaces an earlier one with its id."""
        with interrupts.held():
            document = self.kept[record.run_id] = parse_record(msgspec.json.encode(record))
            try:
                self.folders.save(document)
                if self._url:
                    self._outbox.add(record.run_id, self._url)
            except UsageError as error:
                problem = error
            else:
                return
            if self._url:  # the exporter may be the only place left for it
                self._terminal.pushed([self._send(document)], "It could not be saved either.")
            raise problem

    def push(self) -> None:
        if self._url:
            self._terminal.pushed(self._outbox.flush(self._url))
