"""Sends runs to exporters. A run that cannot be delivered waits in this host's outbox."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from http.client import RemoteDisconnected
from urllib.parse import quote

import requests

from rigscope.results.folders import RunFolders
from rigscope.servers import environment
from rigscope.servers.exporters import Delivery
from rigscope.servers.http import (
    call_exporter,
    cause_of,
    error_text,
    json_field,
    refusal_text,
    root_cause,
)
from rigscope.system.files import write_atomically
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import RUN_ID, Document

_PAGE_RUNS = 500
_ADVICE: dict[type[BaseException], str] = {
    RemoteDisconnected: "if the exporter uses TLS, use https://",
    ssl.SSLCertVerificationError: "set REQUESTS_CA_BUNDLE to the file of its certificate authority",
}
# Sending the same record again cannot succeed after these, unlike after a missing token.
_REJECTIONS = {
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
}


def send(document: Document, url: str, token: str) -> Delivery:
    run_id = document.record.run_id
    try:
        response = call_exporter("PUT", url, f"runs/{run_id}", token, document.json)
    except requests.RequestException as error:
        return Delivery(run_id, url, "undelivered", _cause_with_advice(error))
    if json_field(response, "run_id") == run_id:
        return Delivery(run_id, url, "pushed")
    if response.status_code in _REJECTIONS:
        return Delivery(run_id, url, "rejected", error_text(response))
    reason = (
        "the server at that address is not an exporter" if response.ok else error_text(response)
    )
    return Delivery(run_id, url, "undelivered", reason)


def _cause_with_advice(error: requests.RequestException) -> str:
    cause = cause_of(error).rstrip(".")
    advice = _ADVICE.get(type(root_cause(error)))
    return f"{cause}; {advice}" if advice else cause


def count_stored_runs(url: str, token: str) -> int | None:
    """None if the exporter refuses access."""
    response = _list_runs(url, token, "limit=0")
    if response.status_code in {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN}:
        return None
    total = json_field(response, "total")
    if not isinstance(total, int):
        raise UsageError(f"{url} does not list its runs ({error_text(response)}). Check --push.")
    return total


def stored_runs(url: str, token: str) -> Iterator[object]:
    offset: object = 0
    while isinstance(offset, int):
        response = _list_runs(url, token, f"limit={_PAGE_RUNS}&offset={offset}")
        if not isinstance(runs := json_field(response, "runs"), list):
            raise UsageError(f"{url} does not list its runs ({refusal_text(response, token)}).")
        yield from runs
        offset = json_field(response, "next_offset") if runs else None


def _list_runs(url: str, token: str, query: str) -> requests.Response:
    try:
        return call_exporter("GET", url, f"runs?{query}", token)
    except requests.RequestException as error:
        raise UsageError(f"No exporter answers at {url} ({cause_of(error)}). Start it.") from None


class Outbox:
    """One file for each waiting run, holding its destination.

    Each host has its own, because 127.0.0.1 means another exporter on every node that shares
    the data folder.
    """

    def __init__(self, folders: RunFolders) -> None:
        self._folders = folders
        self._folder = folders.data_dir / "outbox" / quote(socket.gethostname(), safe="")

    def add(self, run_id: str, url: str, why: str = "") -> None:
        try:
            write_atomically(self._folder / run_id, url.encode() + b"\n")
        except OSError as error:
            raise UsageError(
                f"{why}Cannot write to {self._folder}: {error.strerror}. "
                f"Fix that, then run `rigscope push {run_id}`."
            ) from None

    def waiting(self) -> dict[str, str]:
        """Each waiting run's destination, oldest first."""
        found = {}
        for path in sorted(self._folder.glob("*")):
            try:
                if RUN_ID.fullmatch(path.name):
                    found[path.name] = path.read_text(errors="replace").strip()
            except OSError:
                continue  # another process has just delivered it
        return found

    def flush(self, push_address: str) -> list[Delivery]:
        return self.deliver(self.waiting(), push_address)

    def deliver(self, destinations: dict[str, str], push_address: str) -> list[Delivery]:
        """Sends each run. Undelivered runs stay in the outbox. A failed address is tried once.

        Runs that wait for another exporter go without the token, which is for `push_address`.
        """
        deliveries: list[Delivery] = []
        failures: dict[str, Delivery] = {}
        waiting = self.waiting()
        for run_id, url in destinations.items():
            if failure := failures.get(url):
                delivery = failure._replace(run_id=run_id)
            else:
                delivery = self._send(run_id, url, environment.token_for(url, push_address))
            deliveries.append(delivery)
            if delivery.outcome == "undelivered":
                failures[url] = delivery
                if waiting.get(run_id) != url:
                    self.add(run_id, url, f"Could not push to {url} ({delivery.reason}). ")
            else:
                with suppress(OSError):  # if the file stays, the run is only sent again
                    (self._folder / run_id).unlink()
        return deliveries

    def _send(self, run_id: str, url: str, token: str) -> Delivery:
        try:
            return send(self._folders.read(run_id), url, token)
        except UsageError as error:
            return Delivery(run_id, url, "rejected", str(error))
