"""An experiment as `summary.json` has it."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from rigscope.tools.analyze.common import Json
from rigscope.tools.analyze.experiment import Experiment
from rigscope.tools.analyze.stages import OTHER, attribute
from rigscope_exporter.records.units import format_quantity

_LEAST_JOINED_SHARE, _MOST_OTHER_SHARE = 0.9, 0.2
_CARRIED_LOW, _CARRIED_HIGH = 0.5, 1.5
_LEAST_RECORDED_SHARE = 0.8


def summarise_experiment(found: Experiment) -> Json:
    attribution: Json = {"requests": 0, "bottleneck": None}
    if found.stages.rows:
        attribution = attribute(found.stages)
    attribution["kv"] = _kv(found)
    attribution["notes"] = [*_limits(found, attribution), *_kv_notes(found, attribution["kv"])]
    return {
        "run_id": found.name,
        "benchmarks": {benchmark.name: benchmark.fields for benchmark in found.benchmarks},
        "request_stages": found.request_stages,
        "left_out": found.left_out,
        "loads": [
            {"start_wall_time": span.start, "end_wall_time": span.end, "requests": requests}
            for span, requests in found.loads
        ],
        "server_args": found.server_args,
        "nodes": found.nodes,
        "attribution": attribution,
        "warnings": [*found.warnings.texts(), *_warnings(found, attribution)],
        "findings": msgspec.to_builtins(found.findings),
    }


def logged_requests(found: Experiment) -> dict[str, int]:
    return {
        role: fields["forward_duration"]["count"] for role, fields in found.request_stages.items()
    }


def _kv(found: Experiment) -> Json:
    kv = dict.fromkeys(("bytes", "mean_bytes_per_request", "gbps_while_sending")) | found.kv
    ports = [p for node in found.nodes.values() for p in (node["active"] or node)["hcas"].values()]
    for way in ("tx", "rx"):
        counts = [port[f"{way}_bytes"] for port in ports if port[f"{way}_bytes"] is not None]
        kv[f"hca_{way}_bytes"] = sum(counts) if counts else None
    ways: list[Any] = [kv[key] for key in ("hca_tx_bytes", "hca_rx_bytes") if kv[key] is not None]
    return kv | {"carried_ratio": max(ways) / kv["bytes"] if kv["bytes"] and ways else None}


def _recorded_share(found: Experiment) -> float:
    """Roughly what share of the logged requests the longest recording covers."""

    def recorded(node: Json) -> float:
        first, last = node["start_wall_time"] or 0, node["end_wall_time"] or 0
        return float(
            sum(
                requests * max(0, min(end, last) - max(start, first)) / max(end - start, 1e-3)
                for (start, end), requests in found.loads
            )
        )

    requests = sum(load.requests for load in found.loads)
    return max(map(recorded, found.nodes.values())) / requests if requests else 1


def _kv_notes(found: Experiment, kv: Json) -> Iterator[str]:
    if (ratio := kv["carried_ratio"]) is None:
        return
    meaning = "the two agree"
    if ratio < _LEAST_RECORDED_SHARE and (share := _recorded_share(found)) < _LEAST_RECORDED_SHARE:
        meaning = f"by their clocks, the recordings cover only {share:.0%} of the requests"
    elif ratio < _CARRIED_LOW:
        meaning = "the cache went over TCP or NVLink, or through nodes that were not sampled"
    elif ratio > _CARRIED_HIGH:
        meaning = "the log may count one rank's share, or the links carry other traffic too"
    size = format_quantity(kv["bytes"], "bytes")
    yield f"The adapters carried {ratio:.2f} times the {size} of KV cache in the logs: {meaning}."


def _limits(found: Experiment, attribution: Json) -> Iterator[str]:
    roles = found.request_stages.keys()
    if not attribution["requests"]:
        if len(roles & {"prefill", "decode"}) == 1:
            yield (
                "Finding the bottleneck needs both the prefill and the decode logs, because each "
                "server's waiting time includes the other's work."
            )
        return
    if not attribution["kv_separable"]:
        yield (
            "These logs cannot tell the KV transfer from prefill's compute, so prefill_compute "
            "holds both. Separating them needs a transfer speed for nearly every request, "
            "which SGLang logs from 0.5.10."
        )
        return
    yield (
        "kv_transfer is estimated as transfer_total / transfer_speed, and taken out of prefill's "
        "forward time."
    )
    if untimed := int(np.isnan(found.stages["kv_transfer"]).sum()):
        yield f"{untimed:,} requests have no transfer speed, so their transfer counts as compute."
    if any(
        args.get("disaggregation_transfer_backend") == "nixl" for args in found.server_args.values()
    ):
        yield (
            "NIXL may time the transfer from its first chunk, which overlaps compute: kv_transfer "
            "is at most that."
        )


def _warnings(found: Experiment, attribution: Json) -> Iterator[str]:
    counts, joined = logged_requests(found), attribution["requests"]
    if {"prefill", "decode"} <= counts.keys():
        prefill, decode = counts["prefill"], counts["decode"]
        if joined < _LEAST_JOINED_SHARE * max(prefill, decode):
            yield (
                f"Only {joined:,} of {prefill:,} prefill and {decode:,} decode lines share a "
                "bootstrap_room. Is a server's log missing?"
            )
    if (
        joined
        and attribution["bottleneck"] != OTHER
        and (mean := attribution["mean"])["stages_s"][OTHER] > _MOST_OTHER_SHARE * mean["total_s"]
    ):
        yield (
            f"{mean['stages_s'][OTHER] / mean['total_s']:.0%} of the wait is in no logged stage, "
            "so the bottleneck may lie elsewhere: the router, prefill's tokenizer or the handshake."
        )
