"""Treats a host whose GPUs were replaced as two machines, so that their runs are not mixed."""

from collections.abc import Sequence

import msgspec

from rigscope.results.facts import host_id_of
from rigscope.results.views import Inventory, inventory_of
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import GIBIBYTE


def split_by_gpus(records: Sequence[Record], now: Inventory | None) -> list[Record]:
    """Runs with other GPUs than a host's latest get another host id and name.

    `records` are oldest first, and `now` is this machine's inventory.
    """
    gpus = [_gpus(inventory_of(record)) for record in records]
    latest = {host_id_of(r): own for r, own in zip(records, gpus, strict=True) if r.inventory}
    if now:
        latest[str(now.host_id or now.hostname)] = _gpus(now)
    return [
        _renamed(record, own) if record.inventory and own != latest[host_id_of(record)] else record
        for record, own in zip(records, gpus, strict=True)
    ]


def _gpus(inventory: Inventory) -> str:
    # Rounded, because drivers reserve slightly different amounts.
    names = sorted(
        f"{gpu.model} {round((gpu.memory_bytes or 0) / GIBIBYTE)} GiB"
        for gpu in inventory.gpus
        if gpu.model
    )
    return ", ".join(f"{names.count(n)} x {n}" for n in dict.fromkeys(names)) or "no GPU"


def _renamed(record: Record, gpus: str) -> Record:
    inventory = (record.inventory or {}) | {"host_id": f"{host_id_of(record)} with {gpus}"}
    return msgspec.structs.replace(
        record, hostname=f"{record.hostname} with {gpus}", inventory=inventory
    )
