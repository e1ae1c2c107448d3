"""What a reader must know beside a run's figures: failures, the hardware, and findings."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.text import Text

from rigscope.findings import missed_gates
from rigscope.results.views import params_of, telemetry_of
from rigscope.run.cost import COST, cost_basis
from rigscope.telemetry.summary import NodeSummary
from rigscope.terminal.console import plain
from rigscope.terminal.tables import CLIENT_CLOCK, INTEGRATED_POWER, figure
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.limit import RESOURCES, format_gain, limit_of
from rigscope_exporter.records.record import Finding, Record, Stat
from rigscope_exporter.records.units import format_metric

_HARDWARE = (
    "gpu_utilization_ratio",
    "gpu_energy_joules",
    "output_token_energy_joules",
    "cpu_energy_joules",
)
_WHY_CHOSEN = {
    "named": "as named",
    "processes": "used by its processes",
    "CUDA_VISIBLE_DEVICES": "from CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES": "from HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES": "from ROCR_VISIBLE_DEVICES",
    "kind": "all of the kind in use",
    "all": "all there are",
}
_MANY_RUNS = 4
_NOTABLE_WAIT_SECONDS = 0.05


def notes(records: Sequence[Record]) -> Iterator[Text]:
    """A warning that many runs share is shown once."""
    warnings = Counter(code for record in records for code in _warnings(record))
    common = {code: count for code, count in warnings.items() if count >= _MANY_RUNS}
    latest = {code: record for record in records for code in _warnings(record)}
    for record in records:
        prefix = f"{_name(record)}: " if len(records) > 1 else ""
        yield from _status_notes(record)
        yield from hardware_notes(record, prefix)
        for finding in record.findings or ():
            if finding.code not in common:
                yield finding_note(finding, prefix)
            elif latest[finding.code] is record:
                yield finding_note(finding, f"{common[finding.code]} runs, the last being {prefix}")
    yield from cost_notes(records)
    yield from _closing_notes(records)


def cost_notes(records: Sequence[Record]) -> Iterator[Text]:
    """The cost of one run, or the lowest of several. A load that met --slo is preferred."""

    def rank(record: Record) -> tuple[bool, float]:
        has_missed = any(finding.code == "slo_missed" for finding in record.findings or ())
        return has_missed, record.metrics[COST].value

    if priced := [record for record in records if COST in record.metrics]:
        best = min(priced, key=rank)
        title = "Lowest cost" if len(priced) > 1 else "Cost"
        where = f", for {_name(best)}" if len(records) > 1 else ""
        amount = f"{title}: {figure(best, COST)} per million output tokens"
        yield plain(amount, "bold") + plain(f"{where}. {cost_basis(best)}")


def limit_notes(record: Record, prefix: str = "") -> Iterator[Text]:
    """What limits the run and how near its ceiling it is, and then what would make it faster."""
    if limit := limit_of(record):
        yield plain(f"{prefix}Limit: {RESOURCES[limit.resource].title}. ", "bold") + plain(
            limit.message
        )
        for advice in limit.advice:
            yield plain(f"  {advice.change or 'A change'}: {format_gain(advice)} as fast.")


def _closing_notes(records: Sequence[Record]) -> Iterator[Text]:
    """Of many runs with one subject and one limit, only the last is explained."""
    limited = [(record, limit) for record in records if (limit := limit_of(record))]
    is_brief = len(limited) >= _MANY_RUNS
    alike = defaultdict(list)
    for record, limit in limited:
        is_grouped = is_brief or limit.resource == "unknown"
        alike[(record.subject, limit.resource) if is_grouped else record.run_id].append(record)
    for *earlier, last in alike.values():
        prefix = f"{_name(last)}: " if len(records) > 1 else ""
        if earlier:
            prefix = f"{len(earlier) + 1} runs, the last being {prefix}"
        yield from limit_notes(last, prefix)


def failure_notes(records: Sequence[Record]) -> Iterator[str]:
    """Why the exit status is not 0, for a log that has no table."""
    for record in records:
        if record.status == "failed":
            yield f"{_name(record)} failed: {record.error}"
        yield from (f"{_name(record)}: {message}" for message in missed_gates(record))


def hardware_notes(record: Record, prefix: str = "") -> Iterator[Text]:
    """Which GPUs the figures cover, and what those GPUs did."""
    telemetry = telemetry_of(record)
    figures = [f"{describe(m).title} {figure(record, m)}" for m in _HARDWARE if m in record.metrics]
    chosen = [
        _chosen_gpus(node, with_host=len(telemetry.nodes) > 1)
        for node in telemetry.nodes
        if node.workload_gpus and node.workload_gpus_reason in _WHY_CHOSEN
    ]
    if figures:
        where = f" on {'; '.join(chosen)}" if chosen else ""
        text = f"{prefix}{', '.join(figures)}{where}."
        if INTEGRATED_POWER in (record.sources or {}).values():
            text += " ~ is summed from power readings."
        yield plain(text)
    for problem in telemetry.problems:
        yield plain(prefix + problem, "yellow")


def finding_note(finding: Finding, prefix: str = "") -> Text:
    style = "red" if finding.severity == "error" else "yellow"
    return plain(f"{prefix}[{finding.code}] {finding.message}", style)


def _chosen_gpus(node: NodeSummary, *, with_host: bool) -> str:
    host = f" of {node.hostname}" if with_host else ""
    indexes = ",".join(str(gpu.index) for gpu in node.chosen)
    return f"GPU {indexes}{host} ({_WHY_CHOSEN[node.workload_gpus_reason]})"


def _warnings(record: Record) -> set[str]:
    return {finding.code for finding in record.findings or () if finding.severity != "error"}


def _name(record: Record) -> str:
    return f"{record.subject} ({record.case})"


def _status_notes(record: Record) -> Iterator[Text]:
    name = _name(record)
    if record.status == "failed":
        yield plain(f"{name} failed: {record.error}", "red")
        return
    if record.status == "interrupted":
        yield plain(f"{name} was interrupted; what it had measured is kept.", "yellow")
    for remark in _remarks(record):
        yield plain(f"{name}: {remark}", "yellow")


def _remarks(record: Record) -> Iterator[str]:
    """How the figures came about, where that is unusual."""
    params = params_of(record)
    wait, first = (
        record.metrics.get(f"{m}_seconds", Stat(0)).value for m in ("server_wait", "ttft")
    )
    if wait > max(_NOTABLE_WAIT_SECONDS, first / 5):
        spent = format_metric("server_wait_seconds", wait)
        yield f"{spent} of the first token was a wait in the server. Do other clients use it?"
    for metric, source in (record.sources or {}).items():
        if source == CLIENT_CLOCK:
            title = describe(metric).title
            yield f"{title} (~) was timed by the client, since the server left time out."
    withheld = defaultdict(list)
    for metric, reason in params.withheld.items():
        withheld[reason].append(describe(metric).title)
    for reason, titles in withheld.items():
        yield f"no figure for {', '.join(titles)}. {reason}"
    if invalid := params.invalid_samples:
        reasons = ", ".join(f"{count} {why.replace('_', ' ')}" for why, count in invalid.items())
        yield f"samples left out: {reasons}."
