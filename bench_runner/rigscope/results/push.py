"""Sends runs to exporters. A run that cannot be delivered waits in this host's outbox."""

import socket
import ssl
from contextlib import suppress
from http import HTTPStatus
from http.client import RemoteDisconnected
from urllib.parse import quote

import requests

from rigscope.results.folders import RunFolders
from rigscope.results.stored_runs import StoredRuns
from rigscope.servers import environment
from rigscope.servers.exporters import Delivery, is_same_exporter
from rigscope.servers.http import (
    call_exporter,
    cause_of,
    error_text,
    json_field,
    root_cause,
)
from rigscope.system.files import write_atomically
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import RUN_ID, Document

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


def send(document: Document, url: str, token: str, *, is_push_address: bool = True) -> Delivery:
    run_id = document.record.run_id
    try:
        response = call_exporter("PUT", url, f"runs/{run_id}", token, document.json)
    except requests.RequestException as error:
        return Delivery(run_id, url, "undelivered", _cause_with_advice(error))
    if json_field(response, "run_id") == run_id:
        return Delivery(run_id, url, "pushed")
    if response.status_code in _REJECTIONS:
        return Delivery(run_id, url, "rejected", error_text(response))
    if response.status_code == HTTPStatus.UNAUTHORIZED and not is_push_address:
        reason = (
            "it needs a token, and RIGSCOPE_TOKEN goes only to the push address; "
            f"set RIGSCOPE_PUSH_URL={url} if the token is this exporter's"
        )
        return Delivery(run_id, url, "undelivered", reason)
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
    return StoredRuns(url, token).count()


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

    def forget(self, run_id: str) -> None:
        """A deleted run waits no longer, on any host."""
        for folder in self._folder.parent.glob("*"):
            with suppress(OSError):
                (folder / run_id).unlink()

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
                delivery = self._send(run_id, url, push_address)
            deliveries.append(delivery)
            if delivery.outcome == "undelivered":
                failures[url] = delivery
                if waiting.get(run_id) != url:
                    self.add(run_id, url, f"Could not push to {url} ({delivery.reason}). ")
            else:
                with suppress(OSError):  # if the file stays, the run is only sent again
                    (self._folder / run_id).unlink()
        return deliveries

    def _send(self, run_id: str, url: str, push_address: str) -> Delivery:
        token, is_own = (
            environment.token_for(url, push_address),
            is_same_exporter(url, push_address),
        )
        try:
            return send(self._folders.read(run_id), url, token, is_push_address=is_own)
        except UsageError as error:
            return Delivery(run_id, url, "rejected", str(error))
