"""The durations as printed, and the stages that they add up to once the roles are joined.

stages   | decode_admission | prefill_queue | prefill_compute | kv_transfer | decode_queue |
prefill  | bootstrap        | queue         | forward                       |
decode   | prealloc         | transfer                                      | queue        |
"""

import math

import numpy as np
from numpy.typing import NDArray

from rigscope.tools.analyze.common import Floats, Json, Mask, known, zero_unknown
from rigscope.tools.analyze.grammar import KV_GIB_PER_SECOND, KV_MIB, ROOM
from rigscope.tools.analyze.logs import is_duration
from rigscope.tools.analyze.table import Rows, Table
from rigscope_exporter.records.units import MEBIBYTE

OTHER, TOTAL = "other", "total"
# fmt: off
ADVICE = {
    "decode_admission":
        "Decode has no room for new requests. Add decode capacity, or give its KV cache more "
        "memory (--mem-fraction-static, a quantised cache).",
    "prefill_queue":
        "Requests wait for a prefill batch. Add prefill instances, or lower the request rate.",
    "prefill_compute":
        "Reading the prompts takes longest. Raise prefill's tensor parallelism or "
        "--chunked-prefill-size, or get more hits in the prefix cache.",
    "kv_transfer":
        "Sending the KV cache takes longest. Check that --disaggregation-ib-device names every "
        "adapter, that RDMA and GPUDirect are in use, and the links' rates and errors.",
    "decode_queue":
        "Requests have their KV cache and wait for a decode batch. Raise decode's "
        "--max-running-requests, or add decode instances.",
}
# fmt: on
STAGES = tuple(ADVICE)
_COMPUTE_OR_TRANSFER = (
    "Either reading the prompts or sending the KV cache takes longest. Busy GPUs on the prefill "
    "nodes point to the first, and links near their rate to the second."
)
_IN_NO_STAGE = (
    "The longest wait is in no logged stage. Look at the router, prefill's tokenizer and the "
    "handshake between the servers."
)

_WHOLE_ADMISSIONS = ("bootstrap_queue_duration", "prealloc_queue_duration", "prealloc_duration")
_ADMISSION_PARTS = ("bootstrap_duration", "alloc_wait_duration")
_AFTER_ADMISSION = ("transfer_duration", "queue_duration", "forward_duration")
_SLOWEST_SHARE = 0.05
_LEAST_TIMED_SHARE = 0.9


def printed_durations(table: Table) -> Json:
    found = {}
    for name in filter(is_duration, table):
        if len(values := known(table[name])):
            found[name] = {"count": len(values), "mean_s": float(values.mean())}
            percentiles = np.percentile(values, (50, 95), overwrite_input=True).tolist()
            found[name] |= zip(("p50_s", "p95_s"), percentiles, strict=True)
    return found


def seconds_in_server(rows: Rows) -> Floats:
    return _admission(rows) + _sum(rows, _AFTER_ADMISSION)


def join(prefill: Table, decode: Table) -> Table:
    """Each stage's seconds for every request that both roles logged, in prefill's order."""
    stages = Table()
    if ROOM not in prefill or ROOM not in decode:
        return stages
    p, d = _partners(prefill, decode)
    stages["decode_admission"] = decode.for_each_row(_admission)[d]
    stages["prefill_queue"] = prefill["queue_duration"][p]
    forward, sending = prefill["forward_duration"][p], prefill.for_each_row(_sending_seconds)[p]
    np.minimum(sending, forward, out=sending)
    if np.isfinite(sending).sum() < _LEAST_TIMED_SHARE * len(sending):
        sending[:] = np.nan  # the other requests' transfers would be blamed on compute
    stages["prefill_compute"] = forward - zero_unknown(sending.copy())
    stages["kv_transfer"] = sending  # NaN where the log does not say
    del sending
    stages["decode_queue"] = decode["queue_duration"][d]
    other = decode.for_each_row(lambda rows: _sum(rows, ("transfer_duration",)))[d]
    other -= stages["prefill_queue"]
    other -= forward
    stages[OTHER] = np.maximum(other, 0, out=other)
    stages[TOTAL] = stages.for_each_row(lambda rows: _sum(rows, (*STAGES, OTHER)))
    return stages


def attribute(stages: Table) -> Json:
    count = stages.rows
    slowest = np.argsort(stages[TOTAL])[-math.ceil(_SLOWEST_SHARE * count) :]
    is_separable = bool(np.isfinite(stages["kv_transfer"]).any())

    def means(which: slice | np.ndarray) -> Json:
        found: Json = {name: float(zero_unknown(stages[name][which]).mean()) for name in stages}
        total = found.pop(TOTAL)
        return {
            "bottleneck": max((*STAGES, OTHER), key=found.__getitem__),
            "total_s": total,
            "stages_s": found | ({} if is_separable else {"kv_transfer": None}),
        }

    mean, tail = means(slice(None)), means(slowest)
    advice = ADVICE.get(mean["bottleneck"], _IN_NO_STAGE)
    if mean["bottleneck"] == "prefill_compute" and not is_separable:
        advice = _COMPUTE_OR_TRANSFER
    return {
        "requests": count,
        "bottleneck": mean["bottleneck"],
        "advice": advice,
        "kv_separable": is_separable,
        "estimated": ["prefill_compute", "kv_transfer"] if is_separable else [],
        "mean": mean,
        "slowest_5_percent": tail | {"requests": len(slowest)},
    }


def kv_traffic(prefill: Table) -> Json:
    """The log prints MiB as MB and GiB/s as GB/s, and zero for what it did not measure."""
    seconds, sizes = map(prefill.for_each_row, (_sending_seconds, _kv_bytes))
    timed = np.isfinite(seconds)
    return {
        "bytes": float(sizes.sum()) or None,
        "mean_bytes_per_request": float(sizes[sizes > 0].mean()) if sizes.any() else None,
        "gbps_while_sending": float(8e-9 * sizes[timed].sum() / seconds[timed].sum())
        if timed.any()
        else None,
    }


def _sum(rows: Rows, names: tuple[str, ...]) -> Floats:
    return sum((np.nan_to_num(rows[name]) for name in names if name in rows), _filled(rows, 0))


def _filled(rows: Rows, value: float) -> Floats:
    return np.full(len(next(iter(rows.values()))), value, float)


def _admission(rows: Rows) -> Floats:
    """The total admission time where it is logged, and otherwise the sum of its parts."""
    whole = _sum(rows, _WHOLE_ADMISSIONS)
    return np.where(whole > 0, whole, _sum(rows, _ADMISSION_PARTS))


def _kv_bytes(prefill: Rows) -> Floats:
    sizes: Floats = np.nan_to_num(prefill.get(KV_MIB, _filled(prefill, 0)), posinf=0).clip(0)
    return sizes * MEBIBYTE


def _sending_seconds(prefill: Rows) -> Floats:
    unknown = _filled(prefill, np.nan)
    size, speed = prefill.get(KV_MIB, unknown), prefill.get(KV_GIB_PER_SECOND, unknown)
    is_measured = (size > 0) & (speed > 0) & np.isfinite(size) & np.isfinite(speed)
    return np.asarray(np.divide(size / 1024, speed, out=unknown.copy(), where=is_measured))


def _partners(prefill: Table, decode: Table) -> tuple[Mask, NDArray[np.int32]]:
    """Which of prefill's rows have a partner among decode's, and the row of each partner."""
    rooms, rows = _rooms(decode)
    own_rooms, own_rows = _rooms(prefill)
    partners = np.full(prefill.rows, -1, np.int32)
    if len(rooms):
        places = np.searchsorted(rooms[:-1], own_rooms)
        is_shared = rooms[places] == own_rooms
        del rooms, own_rooms
        partners[own_rows[is_shared]] = rows[places][is_shared]
    return partners >= 0, partners[partners >= 0]


def _rooms(table: Table) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """Each `bootstrap_room` that only one request used, in order, and that request's row."""
    rooms = table[ROOM]
    rows = np.argsort(rooms).astype(np.int32)
    rooms.sort()
    is_alone, differs = rooms != 0, rooms[1:] != rooms[:-1]
    is_alone[1:] &= differs
    is_alone[:-1] &= differs
    return rooms[is_alone], rows[is_alone]
