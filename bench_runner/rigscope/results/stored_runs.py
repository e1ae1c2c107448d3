"""The runs in an exporter's store."""

from collections.abc import Iterator
from http import HTTPStatus
from urllib.parse import urlencode

import msgspec
import requests

from rigscope.servers.http import call_exporter, cause_of, json_field, refusal_text
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import RUN_ID, Document, parse_saved
from rigscope_exporter.records.validation import RecordError

_PAGE_RUNS = 200


class NoExporterError(UsageError):
    """Nothing answers at the address."""


class _Page(msgspec.Struct):
    runs: list[msgspec.Raw]
    next_offset: int | None = None


class StoredRuns:
    def __init__(self, url: str, token: str) -> None:
        self.url, self._token = url, token

    def count(self) -> int | None:
        """None if the exporter refuses access."""
        response = self._call("GET", "runs?limit=0")
        if response.status_code in {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN}:
            return None
        if not isinstance(total := json_field(response, "total"), int):
            raise self._refused("list its runs", response)
        return total

    def newest_first(self, **fields: str) -> Iterator[Document]:
        """Those with these values. A push in the meantime can make a run come twice."""
        offset: int | None = 0
        while offset is not None:
            query = urlencode({**fields, "limit": _PAGE_RUNS, "offset": offset})
            response = self._call("GET", f"runs?{query}")
            try:
                page = msgspec.json.decode(response.content, type=_Page)
            except ValueError:
                raise self._refused("list its runs", response) from None
            yield from (self._document(bytes(run)) for run in page.runs)
            offset = page.next_offset if page.runs and (page.next_offset or 0) > offset else None

    def get(self, run_id: str) -> Document | None:
        if not RUN_ID.fullmatch(run_id):
            return None
        response = self._call("GET", f"runs/{run_id}")
        if response.status_code == HTTPStatus.NOT_FOUND:
            return None
        if response.status_code != HTTPStatus.OK:
            raise self._refused(f"give the run {run_id}", response)
        return self._document(response.content)

    def put(self, document: Document) -> None:
        run_id = document.record.run_id
        response = self._call("PUT", f"runs/{run_id}", document.json)
        if json_field(response, "run_id") != run_id:
            raise self._refused(f"store the run {run_id}", response)

    def delete(self, run_id: str) -> None:
        response = self._call("DELETE", f"runs/{run_id}")
        if response.status_code not in {HTTPStatus.NO_CONTENT, HTTPStatus.NOT_FOUND}:
            raise self._refused(f"delete the run {run_id}", response)

    def _call(self, method: str, path: str, body: bytes = b"") -> requests.Response:
        try:
            return call_exporter(method, self.url, path, self._token, body)
        except requests.RequestException as error:
            raise NoExporterError(
                f"No exporter answers at {self.url} ({cause_of(error)}). Start it."
            ) from None

    def _document(self, data: bytes) -> Document:
        try:
            (document,) = parse_saved(data)
        except (RecordError, ValueError) as error:
            raise UsageError(
                f"{self.url} gave a run that cannot be read ({error}). Upgrade rigscope."
            ) from None
        return document

    def _refused(self, action: str, response: requests.Response) -> UsageError:
        why = "it is not an exporter"
        if response.status_code != HTTPStatus.OK:
            why = refusal_text(response, self._token).rstrip(".")
        return UsageError(f"{self.url} does not {action} ({why}).")
