"""Small pure rules that say why a run was not faster. A healthy run has no findings."""

from collections.abc import Mapping, Sequence
from typing import Any

from rigscope.findings import fabric, gpus, health, host, recorded_faults
from rigscope.findings.base import Rule, RuleInput
from rigscope.telemetry.summary import NodeSummary
from rigscope_exporter.records.record import Finding, Record, Stat

# A workload may add its own.
COMMON_RULES = (*recorded_faults.RULES, *health.RULES, *gpus.RULES, *host.RULES, *fabric.RULES)
GATE_MISSED, BOTTLENECK = "gate_missed", "pd_bottleneck"
# The findings that no rule makes, each with its severity and when it is given.
OTHER_FINDINGS = {
    GATE_MISSED: ("error", "An `--assert` or a `--fail-on` did not hold"),
    BOTTLENECK: ("info", "Names the longest stage of an analysed experiment"),
}


def rule_inputs(
    nodes: Sequence[NodeSummary],
    metrics: Mapping[str, Stat],
    repeated: Sequence[str] = (),
    params: Mapping[str, Any] | None = None,
    advice: Mapping[str, str] | None = None,
) -> list[RuleInput]:
    """One for each node. With no telemetry there is still one, for the rules about results."""
    nodes = nodes or [NodeSummary(source="", hostname="")]
    return [RuleInput(node, metrics, tuple(repeated), params or {}, advice or {}) for node in nodes]


def find(inputs: Sequence[RuleInput], rules: Sequence[Rule] = COMMON_RULES) -> list[Finding]:
    findings: list[Finding] = []
    for rule in rules:
        for given in inputs[: None if rule.per_node else 1]:
            name = given.node.hostname
            place = f"On {name}: " if rule.per_node and len(inputs) > 1 else ""
            for message, evidence in rule.check(given):
                severity = health.SEVERITIES.get(evidence.get("severity", ""), rule.severity)
                about = evidence | {"hostname": name}
                _add(findings, Finding(rule.code, severity, place + message, about))
    return findings


def _add(findings: list[Finding], new: Finding) -> None:
    """Where a health check found the same fault, the run's measurement of it adds the details."""
    for place, old in enumerate(findings):
        is_same_gpu = all(old.evidence.get(k) == new.evidence.get(k) for k in ("hostname", "gpu"))
        if old.code == new.code and is_same_gpu and "check" in old.evidence.keys() - new.evidence:
            findings[place] = Finding(
                new.code, old.severity, new.message, old.evidence | new.evidence
            )
            return
    findings.append(new)


def missed_gates(record: Record) -> list[str]:
    """The message of each gate that the run missed."""
    return [finding.message for finding in record.findings or () if finding.code == GATE_MISSED]


def forbidden(
    code: str,
    inputs: Sequence[RuleInput],
    findings: Sequence[Finding],
    rules: Sequence[Rule] = COMMON_RULES,
    *,
    is_whole: bool = True,
) -> str | None:
    """Why `--fail-on CODE` fails, or None if it holds."""
    own = [rule for rule in rules if rule.code == code]
    if any(finding.code == code for finding in findings):
        return f"The run has the finding {code}, which --fail-on forbids."
    if not any(rule.can_tell(given) for rule in own for given in inputs):
        return f"There were no samples to rule out {code}, so --fail-on fails."
    if any(rule.per_node for rule in own) and not is_whole:
        return f"Part of the telemetry is missing, so --fail-on cannot rule out {code}."
    return None
