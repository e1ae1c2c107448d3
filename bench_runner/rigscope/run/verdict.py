"""Judges a finished run: its findings and its gates. From those follows the exit status."""

from collections.abc import Sequence
from typing import Any

from rigscope.findings import COMMON_RULES, GATE_MISSED, find, forbidden, missed_gates, rule_inputs
from rigscope.run.gates import evidence_of
from rigscope.run.hardware import Hardware
from rigscope.run.options import RunOptions
from rigscope.run.results import Results
from rigscope.run.workload import Workload
from rigscope.system.exits import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_OK
from rigscope_exporter.records.record import MAX_FINDINGS, Finding, Record


def judge_run(
    workload: Workload[Any], results: Results, hardware: Hardware, options: RunOptions
) -> list[Finding]:
    rules, is_complete = (*COMMON_RULES, *workload.rules), hardware.is_complete
    inputs = rule_inputs(
        hardware.recording.telemetry.nodes,
        results.metrics,
        [metric for metric, values in results.repeats.items() if values],
        results.params,
        workload.advice,
    )
    findings = find(inputs, rules)
    seconds = results.value("duration_seconds")
    evidence = evidence_of(hardware.recording, seconds, is_whole=is_complete)
    evidence = evidence._replace(metrics=results.metrics)
    misses = [(gate.name, gate.miss(evidence)) for gate in options.gates]
    misses += [
        (code, forbidden(code, inputs, findings, rules, is_whole=is_complete))
        for code in options.forbidden_findings
    ]
    missed = [Finding(GATE_MISSED, "error", why, {"gate": name}) for name, why in misses if why]
    return findings[: max(0, MAX_FINDINGS - len(missed))] + missed[:MAX_FINDINGS]


def exit_status(records: Sequence[Record], *, only_reports: bool = False) -> int:
    """A run that failed is not a gate's verdict, so it counts even with `only_reports`."""
    for record in records:
        if record.exit_status:
            return record.exit_status
    if any(record.status == "interrupted" for record in records):
        return EXIT_INTERRUPTED
    has_missed = not only_reports and any(map(missed_gates, records))
    has_failed = any(record.status == "failed" for record in records)
    return EXIT_FAILED if has_missed or has_failed else EXIT_OK
