"""Sends runs to exporters. A run that cannot be delivered waits in this host's outbox."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import quote

import requests

from rigscope.results.folders import RunFolders
from rigscope.servers import environment
from rigscope.servers.exporters import Delivery
from rigscope.servers.http import call_exporter, cause_of, error_text, json_field, refusal_text
from rigscope.system.files import write_atomically
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import RUN_ID, Document

_PAGE_RUNS = 500
_CURES = {
    "closed connection without response": "if it has TLS, use https://",
    "CERTIFICATE_VERIFY_FAILED": "set REQUESTS_CA_BUNDLE to its authority",
}
# Sending the same record again could never cure these. A missing token or a full disk can be cured.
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
        return Delivery(run_id, url, "undelivered", _with_cure(cause_of(error)))
    if json_field(response, "run_id") == run_id:
        return Delivery(run_id, url, "pushed")
    if response.status_code in _REJECTIONS:
        return Delivery(run_id, url, "rejected", error_text(response))
    reason = "what answers there is no exporter" if response.ok else error_text(response)
    return Delivery(run_id, url, "undelivered", reason)


def _with_cure(cause: str) -> str:
    cures = (cure for sign, cure in _CURES.items() if sign in cause)
    return "; ".join([cause.rstrip("."), *cures])


def count_stored_runs(url: str, token: str) -> int | None:
    """None if the exporter does not let this caller in."""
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
                f"Mend that, then run `rigscope push {run_id}`."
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
        """Tries each run, but no destination again once it has failed. The undelivered wait.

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
                with suppress(OSError):  # left there, it is only sent once more
                    (self._folder / run_id).unlink()
        return deliveries

    def _send(self, run_id: str, url: str, token: str) -> Delivery:
        try:
            return send(self._folders.read(run_id), url, token)
        except UsageError as error:
            return Delivery(run_id, url, "rejected", str(error))
