"""An experiment as records: one for its stages, and one for each benchmark."""

import hashlib
import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from rigscope.findings import BOTTLENECK
from rigscope.stats.distributions import distribution
from rigscope.telemetry.summary import Telemetry
from rigscope.tools.analyze.benchmarks import Benchmark
from rigscope.tools.analyze.common import Json, zero_unknown
from rigscope.tools.analyze.experiment import Experiment
from rigscope.tools.analyze.stages import OTHER, STAGES, TOTAL
from rigscope.tools.analyze.summary import logged_requests
from rigscope.tools.analyze.timeline import Span
from rigscope.tools.importing.bench_serving import case_of, metrics_of
from rigscope_exporter import __version__
from rigscope_exporter.records.record import MAX_FINDINGS, SCHEMA_VERSION, Finding, Record, Stat
from rigscope_exporter.records.validation import MAX_LABEL_CHARACTERS

STAGE_METRICS = {name: f"{name}_seconds" for name in STAGES} | {
    OTHER: "other_stages_seconds",
    TOTAL: "time_to_decode_seconds",
}

_MOST_NODE_SUMMARIES, _MOST_WARNINGS = 64, 20
_LATEST_EPOCH = 3e10
_LEAST_OWN_SHARE = 0.9  # a server's own warm-up requests are in its log too


def records_of(found: Experiment, summary: Json) -> Iterator[Record]:
    """A run id ends in a hash of the folder's name and figures, so a rerun gives the same id."""
    spans = [load.span for load in found.all_loads]
    in_order = sorted(found.benchmarks, key=lambda benchmark: benchmark.ended_at)
    own_spans = (
        dict(zip((b.name for b in in_order), spans, strict=True))
        if len(spans) == len(in_order)
        else {}
    )
    if found.request_stages:
        asked = Span(found.changed_at, found.changed_at)
        if found.loads:
            asked = Span(found.loads[0].span.start, found.loads[-1].span.end)
        inside = [b for b in in_order if _overlap(own_spans.get(b.name, asked), asked)]
        yield _stages_record(found, summary, asked, inside)
    for benchmark in found.benchmarks:
        end = spans[-1].end if spans else benchmark.ended_at
        span = own_spans.get(benchmark.name, Span(end - (benchmark.fields["duration"] or 0), end))
        yield _serving_record(found, benchmark, span)


def supersedes(new: Record, old: Record) -> bool:
    """Whether both cover the same period of one experiment, whose logs may have grown since."""
    spans = (Span(r.started_at.timestamp(), r.ended_at.timestamp()) for r in (new, old))
    asked, before = (
        [(r.params or {}).get(k) for k in ("result_root", "window")] for r in (new, old)
    )
    return new.kind == old.kind == "pd" and asked == before and _overlap(*spans)


def _overlap(one: Span, other: Span) -> bool:
    return one.start <= other.end and other.start <= one.end


def _stages_record(
    found: Experiment, summary: Json, span: Span, benchmarks: list[Benchmark]
) -> Record:
    attribution, metrics, findings = summary["attribution"], {}, found.findings
    if attribution["requests"]:
        for name in (TOTAL, *STAGES, OTHER):
            if name != "kv_transfer" or attribution["kv_separable"]:
                metrics[STAGE_METRICS[name]] = distribution(zero_unknown(found.stages[name]))
        message = f"The bottleneck is {attribution['bottleneck']}. {attribution['advice']}"
        findings = [
            Finding(BOTTLENECK, "info", message, {"stage": attribution["bottleneck"]}),
            *findings,
        ]
    else:
        for role, fields in found.request_stages.items():
            for name in ("queue", "forward"):
                metrics[f"{role}_{name}_seconds"] = Stat(
                    *map(fields[f"{name}_duration"].get, ("mean_s", "count"))
                )
    requests = max(logged_requests(found).values())
    metrics["requests_ok"] = Stat(attribution["requests"] or requests)
    if kv_bytes := attribution["kv"]["bytes"]:
        metrics["kv_transferred_bytes"] = Stat(kv_bytes)
    nodes = found.node_summaries[:_MOST_NODE_SUMMARIES]
    return _record(
        found,
        found.request_stages,
        span,
        kind="pd",
        subject="prefill-decode",
        case=_stages_case(found, benchmarks, requests),
        metrics=metrics,
        findings=findings[:MAX_FINDINGS],
        telemetry=msgspec.to_builtins(Telemetry(interval_seconds=0, nodes=nodes))
        if nodes
        else None,
        params={
            "attribution": attribution,
            "server_args": found.server_args,
            "window": found.window and [t if math.isfinite(t) else None for t in found.window],
            "warnings": summary["warnings"][:_MOST_WARNINGS],
        },
    )


def _stages_case(found: Experiment, benchmarks: list[Benchmark], requests: int) -> str:
    """The benchmarks' case, unless the logs also contain other loads."""
    cases = {case_of(benchmark.fields) for benchmark in benchmarks}
    sizes = sorted((load.requests for load in found.loads), reverse=True)
    are_theirs = sum(sizes[: len(benchmarks)]) >= _LEAST_OWN_SHARE * sum(sizes)
    return cases.pop() if len(cases) == 1 and are_theirs else f"requests={requests}"


def _serving_record(found: Experiment, benchmark: Benchmark, span: Span) -> Record:
    fields = benchmark.fields
    has_failed = fields["completed"] == 0
    return _record(
        found,
        [benchmark.name, fields],
        span,
        kind="serving",
        subject=fields["model_id"] or fields["backend"] or "imported",
        case=case_of(fields),
        metrics=metrics_of(fields),
        error="No request was completed." if has_failed else None,
        params={"file": benchmark.name, "backend": fields["backend"], "server": fields["server"]},
    )


def _record(found: Experiment, identity: Any, span: Span, **fields: Any) -> Record:
    started_at, ended_at = (
        datetime.fromtimestamp(min(max(t, 0), _LATEST_EPOCH), UTC) for t in span
    )
    digest = hashlib.sha256(msgspec.json.encode([found.name, identity], order="sorted")).hexdigest()
    hosts = list(
        dict.fromkeys(node["hostname"][:MAX_LABEL_CHARACTERS] for node in found.nodes.values())
    )
    fields["params"] |= {"result_root": found.name, "rigscope_version": __version__}
    return Record(
        schema_version=SCHEMA_VERSION,
        run_id=f"{started_at:%Y%m%dT%H%M%S}-{digest[:12]}",
        variant=found.name,
        group_id=found.name,
        hostname=hosts[0] if hosts else "unknown",
        nodes=hosts or None,
        started_at=started_at,
        ended_at=ended_at,
        status="failed" if fields.get("error") else "ok",
        **fields,
    )
