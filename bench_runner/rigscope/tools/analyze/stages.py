"""The durations as printed, and the stages that they add up to once the roles are joined.

stages   | decode_admission | prefill_queue | prefill_compute | kv_transfer | decode_queue |
prefill  | bootstrap        | queue         | forward                       |
decode   | prealloc         | transfer                                      | queue        |
"""

import math

import numpy as np

from rigscope.tools.analyze.common import Floats, Json, known
from rigscope.tools.analyze.grammar import KV_GIB_PER_SECOND, KV_MIB, RID, ROOM
from rigscope.tools.analyze.logs import Table, is_duration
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
    columns = ((name, known(values)) for name, values in table.items() if is_duration(name))
    return {
        name: {
            "count": len(values),
            "mean_s": float(values.mean()),
            **dict(zip(("p50_s", "p95_s"), np.percentile(values, (50, 95)).tolist(), strict=True)),
        }
        for name, values in columns
        if len(values)
    }


def seconds_in_server(table: Table) -> Floats:
    return _admission(table) + _sum(table, _AFTER_ADMISSION)


def join(prefill: Table, decode: Table) -> dict[str, Floats]:
    """Each stage's seconds for every request that both roles logged, in prefill's order."""
    (prefill_rooms, prefill_rows), (decode_rooms, decode_rows) = map(_rooms, (prefill, decode))
    _, in_prefill, in_decode = np.intersect1d(
        prefill_rooms, decode_rooms, assume_unique=True, return_indices=True
    )
    order = np.argsort(prefill_rows[in_prefill])
    p, d = prefill_rows[in_prefill][order], decode_rows[in_decode][order]
    forward, sending = prefill["forward_duration"][p], _sending_seconds(prefill)[p]
    sending = np.minimum(sending, forward)
    if np.isfinite(sending).sum() < _LEAST_TIMED_SHARE * len(sending):
        sending[:] = np.nan  # the other requests' transfers would be blamed on compute
    stages = {
        "decode_admission": _admission(decode)[d],
        "prefill_queue": prefill["queue_duration"][p],
        "prefill_compute": forward - np.nan_to_num(sending),
        "kv_transfer": sending,  # NaN where the log does not say
        "decode_queue": decode["queue_duration"][d],
    }
    waited = _sum(decode, ("transfer_duration",))[d]
    stages[OTHER] = np.maximum(waited - stages["prefill_queue"] - forward, 0)
    return stages | {TOTAL: sum(map(np.nan_to_num, stages.values()), np.zeros(len(p)))}


def attribute(stages: dict[str, Floats]) -> Json:
    count = len(stages[TOTAL])
    slowest = np.argsort(stages[TOTAL])[-math.ceil(_SLOWEST_SHARE * count) :]
    is_separable = bool(np.isfinite(stages["kv_transfer"]).any())

    def means(which: slice | np.ndarray) -> Json:
        found: Json = {name: float(np.nan_to_num(s[which]).mean()) for name, s in stages.items()}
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
    seconds = _sending_seconds(prefill)
    sizes = np.nan_to_num(prefill.get(KV_MIB, seconds), posinf=0).clip(0) * MEBIBYTE
    timed = np.isfinite(seconds)
    return {
        "bytes": float(sizes.sum()) or None,
        "mean_bytes_per_request": float(sizes[sizes > 0].mean()) if sizes.any() else None,
        "gbps_while_sending": float(8e-9 * sizes[timed].sum() / seconds[timed].sum())
        if timed.any()
        else None,
    }


def _sum(table: Table, names: tuple[str, ...]) -> Floats:
    return sum((np.nan_to_num(table[n]) for n in names if n in table), np.zeros(len(table[RID])))


def _admission(table: Table) -> Floats:
    """The total admission time where it is logged, and otherwise the sum of its parts."""
    whole = _sum(table, _WHOLE_ADMISSIONS)
    return np.where(whole > 0, whole, _sum(table, _ADMISSION_PARTS))


def _sending_seconds(prefill: Table) -> Floats:
    unknown = np.full(len(prefill[RID]), np.nan)
    size, speed = prefill.get(KV_MIB, unknown), prefill.get(KV_GIB_PER_SECOND, unknown)
    is_measured = (size > 0) & (speed > 0) & np.isfinite(size) & np.isfinite(speed)
    return np.asarray(np.divide(size / 1024, speed, out=unknown.copy(), where=is_measured))


def _rooms(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Each `bootstrap_room` that only one request used, and that request's row."""
    rooms, places, counts = np.unique(table.get(ROOM, []), return_index=True, return_counts=True)
    alone = (counts == 1) & (rooms != 0)
    return rooms[alone], places[alone]
