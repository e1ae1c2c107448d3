"""Sends a deployment's description and heartbeats, and keeps a copy of each."""

import hashlib
import secrets
import socket
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import requests

from rigscope.servers import environment
from rigscope.servers.http import call_exporter, cause_of, error_text, json_field
from rigscope.system.files import write_all
from rigscope.telemetry.machine import inventory_now
from rigscope.tools.announce.messages import Subject
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.inventory.model import Inventory
from rigscope_exporter.probes.inventory.software import installed_packages
from rigscope_exporter.records.deployment import LONGEST_INTERVAL_SECONDS, SCHEMA_VERSION

MAX_FILE_BYTES = 1 << 20  # a larger journal is rotated, and one older file is kept

_RETRY_SECONDS = 30.0
_LEAST_INTERVAL_SECONDS = 0.05


class Sender:
    def __init__(
        self, subject: Subject, interval_seconds: float, url: str, token: str, data_dir: Path
    ) -> None:
        self.subject = subject
        self.probe_settings = ProbeSettings(state_dir=str(data_dir))
        self.journal = data_dir / "announcements" / f"{quote(socket.gethostname(), safe='')}.jsonl"
        self.journal_problem: str | None = None
        self.problem: str | None = None  # why the last message did not arrive
        self._interval_seconds = min(
            LONGEST_INTERVAL_SECONDS, max(_LEAST_INTERVAL_SECONDS, interval_seconds)
        )
        self._url, self._token = url, token
        self._described: Subject | None = None
        self._instance = secrets.token_hex(8)
        self._inventory: Inventory | None = None  # kept between retries: it starts the driver

    @property
    def pause_seconds(self) -> float:
        return (
            min(self._interval_seconds, _RETRY_SECONDS) if self.problem else self._interval_seconds
        )

    def beat(self, runtime: dict[str, Any]) -> None:
        """Sends a heartbeat, or the description if the exporter lacks the current one."""
        if (
            self._described == self.subject
            and self._send("heartbeat", runtime) != HTTPStatus.NOT_FOUND
        ):
            return
        self._send("description", runtime, **self._description())
        self._described = None if self.problem else self.subject
        self._inventory = self._inventory if self.problem else None

    def close(self, runtime: dict[str, Any]) -> None:
        self._send("closing", runtime)

    def _description(self) -> dict[str, Any]:
        subject, model = self.subject, dict(self.subject.model)
        if subject.is_local and self._inventory is None:
            settings = msgspec.structs.replace(self.probe_settings, hostname=self._hostname)
            self._inventory = inventory_now(settings)
        if subject.source == "python" and "engine" in model:  # so it is this environment's
            versions = [v for p, v in installed_packages().items() if p.startswith(model["engine"])]
            model.setdefault("engine_version", next(iter(versions), None))
        parts = {"inventory": self._inventory, "config": subject.config, "extra": subject.extra}
        return {"source": subject.source, "model": model} | parts

    @property
    def _hostname(self) -> str:
        return environment.hostname(self.subject.hostname)

    def _send(self, kind: str, runtime: dict[str, Any], **parts: Any) -> int | None:
        """The HTTP status, if there was one."""
        name = self.subject.name
        # The same after a restart, so that the new server replaces the old.
        identity = hashlib.sha256(f"{self._hostname}\0{name}".encode()).hexdigest()[:16]
        message = {
            "schema_version": SCHEMA_VERSION,
            "type": kind,
            "name": name,
            "hostname": self._hostname,
            "instance": self._instance,
            "sent_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "interval_seconds": self._interval_seconds,
            "runtime": runtime,
        }
        body = msgspec.json.encode(message | parts)
        self._keep_copy(body + b"\n")
        try:
            response = call_exporter("PUT", self._url, f"deployments/{identity}", self._token, body)
        except requests.RequestException as error:
            self.problem = cause_of(error)
            return None
        self.problem = None if json_field(response, "id") == identity else error_text(response)
        return response.status_code

    def _keep_copy(self, line: bytes) -> None:
        try:
            self.journal.parent.mkdir(parents=True, exist_ok=True)
            if self.journal.exists() and self.journal.stat().st_size + len(line) > MAX_FILE_BYTES:
                self.journal.replace(self.journal.with_suffix(".older.jsonl"))
            self.journal.touch(mode=0o600)
            with self.journal.open("ab", buffering=0) as file:
                write_all(file, line)
        except OSError as error:  # a container's read-only home must not stop the announcing
            self.journal_problem = error.strerror
