"""A host whose GPUs were changed is two machines, and the runs of one say nothing of the other."""

from collections.abc import Sequence
from typing import Any

import msgspec

from rigscope.results.facts import dicts_in, dig, host_id_of, positive
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import GIBIBYTE


def split_by_gpus(records: Sequence[Record], now: dict[str, Any] | None) -> list[Record]:
    """Runs with other GPUs than a host's latest get another host id and name.

    `records` are oldest first, and `now` is this machine's inventory.
    """
    latest = {host_id_of(r): _gpus(r.inventory) for r in records if r.inventory}
    if now:
        latest[now["host_id"] or now["hostname"]] = _gpus(now)
    return [
        _renamed(record, gpus)
        if record.inventory and (gpus := _gpus(record.inventory)) != latest[host_id_of(record)]
        else record
        for record in records
    ]


def _gpus(inventory: Any) -> str:
    # Rounded, because drivers reserve slightly different amounts.
    names = sorted(
        f"{gpu['model']} {round((positive(gpu.get('memory_bytes')) or 0) / GIBIBYTE)} GiB"
        for gpu in dicts_in(dig(inventory, "gpus"))
        if gpu.get("model")
    )
    return ", ".join(f"{names.count(n)} x {n}" for n in dict.fromkeys(names)) or "no GPU"


def _renamed(record: Record, gpus: str) -> Record:
    inventory = (record.inventory or {}) | {"host_id": f"{host_id_of(record)} with {gpus}"}
    return msgspec.structs.replace(
        record, hostname=f"{record.hostname} with {gpus}", inventory=inventory
    )
