"""Serving runs as tables: one run's distributions, or a sweep's throughput against latency."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from rigscope.run.notes import notes
from rigscope.terminal.console import plain
from rigscope.terminal.tables import figure, new_table
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record

_STATS = {"value": "Mean", "p50": "p50", "p90": "p90", "p99": "p99", "max": "Max"}
_ROWS = {
    "ttft_seconds": " (TTFT)",
    "first_turn_ttft_seconds": " (TTFT)",
    "later_turn_ttft_seconds": " (TTFT)",
    "first_output_seconds": "",
    "tpot_seconds": " (TPOT)",
    "itl_seconds": " (ITL)",
    "e2e_latency_seconds": " (E2E)",
    "client_queue_seconds": "",
    "request_tokens": "",
    "reply_tokens": "",
    "server_waiting_requests": "",
    "server_kv_cache_ratio": "",
}
_COLUMNS = (
    ("Inputs\n/s", "inputs_per_second", "value"),
    ("Input\ntok/s", "input_tokens_per_second", "value"),
    ("Output\ntok/s", "output_tokens_per_second", "value"),
    ("Done\nreq/s", "requests_per_second", "value"),
    ("Valid\noutput", "valid_output_ratio", "value"),
    ("Met\nSLO", "slo_attainment_ratio", "value"),
    ("Goodput\nreq/s", "goodput_requests_per_second", "value"),
    ("TTFT\np50", "ttft_seconds", "p50"),
    ("TTFT\np99", "ttft_seconds", "p99"),
    ("Later\nTTFT p50", "later_turn_ttft_seconds", "p50"),
    ("Cached\nprompt", "cached_prompt_ratio", "value"),
    ("First\noutput", "first_output_seconds", "p50"),
    ("TPOT\np50", "tpot_seconds", "p50"),
    ("TPOT\np99", "tpot_seconds", "p99"),
    ("E2E\np50", "e2e_latency_seconds", "p50"),
    ("E2E\np99", "e2e_latency_seconds", "p99"),
    ("Cost\n/1M tok", "cost_per_million_output_tokens", "value"),
    ("Failed", "requests_failed", "value"),
)
_SPEEDS = ("output_tokens_per_second", "requests_per_second")
_WIDE_COLUMNS = 100
_COUNTED = {
    "tokenizer": "~ uses the count of --tokenizer, because the server reported no usage.",
    "chunks": "~ counts chunks as tokens: the server reported no usage. --tokenizer counts better.",
}


def report(records: Sequence[Record], width: int) -> Iterator[RenderableType]:
    measured = [record for record in records if "requests_per_second" in record.metrics]
    if len(records) == len(measured) == 1:
        yield from _one_run(measured[0])
    elif measured:
        yield from _sweep([r for r in records if "requests_failed" in r.metrics], width)
    for source in {(record.params or {}).get("tokens_counted_by") for record in measured}:
        if source in _COUNTED:
            yield plain(_COUNTED[source], "yellow")
    for record in records:
        yield from _request_notes(record)
    yield from notes(records)


def _request_notes(record: Record) -> Iterator[RenderableType]:
    params = record.params or {}
    if resent := params.get("resent_requests"):
        reason = "because the server had closed the connection"
        yield plain(f"{record.case}: requests that were sent again {reason}: {resent}.", "dim")
    if abandoned := params.get("abandoned_turns"):
        reason = "because an earlier turn of their conversation failed"
        yield plain(f"{record.case}: turns that were not sent {reason}: {abandoned}.", "yellow")
    if record.status != "failed":  # a failed run's error already lists its failures
        for cause, count in params.get("failures", {}).items():
            example = params["failure_examples"][cause]
            yield plain(f"{record.case}: {count} failed with {cause}: {example}", "yellow")


def _one_run(record: Record) -> Iterator[RenderableType]:
    yield Text.assemble(plain(record.subject, "bold"), "  ", plain(record.case, "dim"))
    speeds = [figure(record, m) for m in _SPEEDS if m in record.metrics]
    if "inputs_per_second" in record.metrics:
        speeds.insert(0, f"{figure(record, 'inputs_per_second')} inputs/s")
    counts = [figure(record, m) for m in ("requests_ok", "requests_failed", "peak_concurrency")]
    yield Text.assemble(
        (", ".join(speeds), "bold"), ": {} completed, {} failed, at most {} at once".format(*counts)
    )
    if "slo_attainment_ratio" in record.metrics:
        goodput, share = (
            figure(record, m) for m in ("goodput_requests_per_second", "slo_attainment_ratio")
        )
        yield Text.assemble((f"Goodput {goodput}", "bold"), f": {share} met the objectives")
    yield from map(plain, _remarks(record))
    table = new_table("", *_STATS.values(), numbers=True)
    for metric, short in _ROWS.items():
        if metric in record.metrics:
            table.add_row(
                describe(metric).title + short, *(figure(record, metric, s) for s in _STATS)
            )
    yield table
    stages = [f"server_{stage}_seconds" for stage in ("queue", "prefill", "decode")]
    reported = [f"{m.split('_')[1]} {figure(record, m)}" for m in stages if m in record.metrics]
    if reported:
        yield plain(f"Average times that the server reports: {', '.join(reported)}.")


def _remarks(record: Record) -> Iterator[str]:
    params = record.params or {}
    if "valid_output_ratio" in record.metrics:
        yield f"Valid output: {figure(record, 'valid_output_ratio')}"
    if sessions := params.get("sessions"):
        yield f"Conversations: {sessions:,}"
    if "cached_prompt_ratio" in record.metrics and _is_about_cache(record):
        yield f"Prompt tokens found in the server's cache: {figure(record, 'cached_prompt_ratio')}"
    if (processes := params.get("processes", 1)) > 1:
        yield f"Processes that sent the load: {processes}"


def _is_about_cache(record: Record) -> bool:
    return not {"sessions", "shared_prefix_tokens"}.isdisjoint(record.params or {})


def _sweep(records: Sequence[Record], width: int) -> Iterator[RenderableType]:
    """Each row is named by the settings that differ. The shared settings are the heading."""
    parts = [[record.subject, *record.case.split(",")] for record in records]
    shared = [part for part in parts[0] if len(parts) > 1 and all(part in own for own in parts)]
    names = [[part for part in own if part not in shared] for own in parts]
    keys = {tuple(part.partition("=")[0] for part in own) for own in names}
    title = "Run"
    if len(keys) == 1 and len(names[0]) == 1 and "=" in names[0][0]:
        title = {"concurrency": "Streams"}.get(key := keys.pop()[0], key.title())
        names = [[own[0].partition("=")[2]] for own in names]
    yield plain("  ".join(shared), "bold")
    yield _figures(records, title, [" ".join(own) for own in names], width)


def _columns(records: Sequence[Record], width: int) -> list[tuple[str, str, str]]:
    known = {metric for record in records for metric in record.metrics}
    has_inputs, is_narrow = "inputs_per_second" in known, width < _WIDE_COLUMNS
    is_left_out = {
        "Input\ntok/s": not has_inputs,
        "Done\nreq/s": is_narrow and "slo_attainment_ratio" in known,
        "Later\nTTFT p50": is_narrow and "slo_attainment_ratio" in known,
        "Cached\nprompt": not any(map(_is_about_cache, records)),
        "E2E\np50": is_narrow and not has_inputs,
        "E2E\np99": not has_inputs,
        "Failed": not any(record.metrics["requests_failed"].value for record in records),
    }
    return [column for column in _COLUMNS if column[1] in known and not is_left_out.get(column[0])]


def _figures(records: Sequence[Record], title: str, names: Sequence[str], width: int) -> Table:
    columns = _columns(records, width)
    table = new_table(title, *(column[0] for column in columns), numbers=True)
    for column in table.columns[1:]:
        column.no_wrap = True
    table.padding = (0, 0, 0, 0) if width < _WIDE_COLUMNS else table.padding
    rows = list(zip(names, records, strict=True))
    if title in {"Streams", "Rate"}:  # a search does not go in order
        rows.sort(key=lambda row: float(row[0]))
    for name, record in rows:
        cells = (figure(record, metric, stat) for _, metric, stat in columns)
        bare = (cell.removesuffix(" tok/s").removesuffix(" req/s") for cell in cells)
        table.add_row(plain(name), *bare, style="red" if record.status == "failed" else "")
    return table
