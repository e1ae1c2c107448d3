"""The deployments that an exporter knows. They are stored, so they survive a restart."""

import time
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from rigscope_exporter.records.deployment import Message
from rigscope_exporter.store.database import Database

MAX_DEPLOYMENTS = 200  # above this, the deployment that has been silent longest is removed
_MISSED_HEARTBEATS = 3


class Deployment(msgspec.Struct, frozen=True):
    id: str
    last_seen: float  # Unix time
    closed: bool
    description: Message  # with the latest runtime data

    def is_overdue(self, now: float) -> bool:
        return now - self.last_seen > _MISSED_HEARTBEATS * self.description.interval_seconds


class Registry:
    """Only the store's thread may call its methods, except `current`."""

    def __init__(
        self, database: Database, expire_seconds: float, clock: Callable[[], float] = time.time
    ) -> None:
        self._database, self._expire_seconds, self._clock = database, expire_seconds, clock
        # Without their large fields. Other threads read this dict, so replace it, never edit it.
        self._known: dict[str, Deployment] = {}
        self.is_loaded = False

    def current(self) -> list[Deployment]:
        now = self._clock()
        return [
            deployment
            for deployment in self._known.values()
            if now - deployment.last_seen <= self._expire_seconds or not deployment.is_overdue(now)
        ]

    def load(self) -> None:
        with self._database.transaction() as db:
            found = (
                _summary(_decode(row[0])) for row in db.execute("SELECT state FROM deployments")
            )
            self._known = {deployment.id: deployment for deployment in found}
        self.is_loaded = True

    def get(self, deployment_id: str) -> Deployment | None:
        if not self.is_loaded:
            self.load()
        if all(deployment.id != deployment_id for deployment in self.current()):
            return None
        with self._database.transaction() as db:
            query = "SELECT state FROM deployments WHERE id = ?"
            row = db.execute(query, (deployment_id,)).fetchone()
            return _decode(row[0]) if row else None

    def receive(self, deployment_id: str, message: Message) -> bool:
        """False for a heartbeat from an unknown deployment, which must send a description first."""
        earlier = self.get(deployment_id)
        description = message
        if message.type != "description":
            if earlier is None:
                return False
            if message.instance != earlier.description.instance:
                # The sender was replaced. It may take over again only if the new server is gone.
                return not (earlier.closed or earlier.is_overdue(self._clock()))
            news = {"runtime": message.runtime, "interval_seconds": message.interval_seconds}
            description = replace(earlier.description, **news)
        deployment = Deployment(
            deployment_id, self._clock(), message.type == "closing", description
        )
        others = [other for other in self.current() if other.id != deployment_id]
        others.sort(key=lambda other: -other.last_seen)
        self._keep([*others[: MAX_DEPLOYMENTS - 1], _summary(deployment)], deployment)
        return True

    def delete(self, deployment_id: str) -> bool:
        found = self.get(deployment_id) is not None
        self._keep([other for other in self.current() if other.id != deployment_id], None)
        return found

    def _keep(self, deployments: list[Deployment], changed: Deployment | None) -> None:
        kept = {deployment.id: deployment for deployment in sorted(deployments, key=lambda d: d.id)}
        with self._database.transaction(write=True) as db:
            gone = [(name,) for name in self._known.keys() - kept.keys()]
            db.executemany("DELETE FROM deployments WHERE id = ?", gone)
            if changed:
                state = msgspec.json.encode(changed)
                db.execute("REPLACE INTO deployments VALUES (?, ?)", (changed.id, state))
        self._known = kept


_decode = msgspec.json.Decoder(Deployment).decode


def _summary(deployment: Deployment) -> Deployment:
    description = deployment.description
    numbers = {k: v for k, v in description.runtime.items() if isinstance(v, int | float)}
    slim = replace(description, runtime=numbers, inventory=None, config=None, extra=None)
    return replace(deployment, description=slim)
