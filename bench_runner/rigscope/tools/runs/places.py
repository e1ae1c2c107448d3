"""Where the copies of a run are kept: in the data folder, and in an exporter."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol

from rigscope.results.folders import RunFolders, ids_matching
from rigscope.results.push import Outbox
from rigscope.results.stored_runs import StoredRuns
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Document

_LEAST_ID_PART = 4


class Copy(NamedTuple):
    place: "Place"
    key: str  # the run's id, or the name of its folder
    document: Document | None  # None for a folder that has no valid record


class Place(Protocol):
    name: str

    def ids(self) -> list[str]: ...
    def get(self, key: str) -> Copy | None: ...
    def newest_first(self, **fields: str) -> Iterator[tuple[str, Document]]: ...
    def put(self, key: str, document: Document, /) -> None: ...
    def delete(self, key: str) -> None: ...


class InDataFolder:
    def __init__(self, folders: RunFolders, warn: Callable[[str], None]) -> None:
        self.name, self._folders, self._warn = str(folders.root), folders, warn

    def ids(self) -> list[str]:
        return sorted(self._folders.each_started())

    def get(self, key: str) -> Copy | None:
        if not self._folders.has_started(key):
            return None
        with suppress(UsageError):
            return Copy(self, key, self._folders.read(key))
        return Copy(self, key, None)

    def newest_first(self, **fields: str) -> Iterator[tuple[str, Document]]:
        for key in reversed(self._folders.run_ids()):
            try:
                document = self._folders.read(key)
            except UsageError as error:
                self._warn(f"Skipped: {error}")
                continue
            if all(getattr(document.record, name) == value for name, value in fields.items()):
                yield key, document

    def put(self, key: str, document: Document) -> None:
        self._folders.save(document, key)

    def delete(self, key: str) -> None:
        self._folders.remove(key)
        Outbox(self._folders).forget(key)


class InExporter:
    def __init__(self, stored: StoredRuns) -> None:
        self.name, self._stored = stored.url, stored

    def ids(self) -> list[str]:
        return [key for key, _ in self.newest_first()]

    def get(self, key: str) -> Copy | None:
        document = self._stored.get(key)
        return document and Copy(self, key, document)

    def newest_first(self, **fields: str) -> Iterator[tuple[str, Document]]:
        seen = set()
        for document in self._stored.newest_first(**fields):
            if (key := document.record.run_id) not in seen:
                seen.add(key)
                yield key, document

    def put(self, _key: str, document: Document) -> None:
        self._stored.put(document)

    def delete(self, key: str) -> None:
        self._stored.delete(key)


def find_ids(text: str, places: Sequence[Place]) -> list[str]:
    """The run with this id, or the runs of this group, or the run with this part of an id.

    The first place that knows the name decides. A shared exporter may hold other hosts' runs in
    a group of the same name.
    """
    if any(place.get(text) for place in places):
        return [text]
    for place in places:
        if group := [key for key, _ in place.newest_first(group_id=text)] if text else []:
            return group
        if len(text) >= _LEAST_ID_PART and (found := ids_matching(text, place.ids())):
            return found
    where = " or ".join(place.name for place in places)
    hint = "`rigscope runs` lists them."
    if len(text) < _LEAST_ID_PART:
        hint = f"Give at least {_LEAST_ID_PART} characters of its id."
    raise UsageError(f"There is no run {text!r} in {where}. {hint}")
