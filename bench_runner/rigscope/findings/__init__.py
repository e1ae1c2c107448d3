"""Small pure rules that say why a run was not faster. A healthy run has no findings."""

from collections.abc import Mapping, Sequence
from typing import Any

from rigscope.findings import fabric, gpus, host
from rigscope.findings.base import Scene
from rigscope.telemetry.summary import NodeSummary
from rigscope.workloads.serving import findings as serving
from rigscope.workloads.train import findings as training
from rigscope_exporter.records.record import Finding, Record, Stat

RULES = {
    rule.code: rule
    for rule in (*gpus.RULES, *host.RULES, *fabric.RULES, *serving.RULES, *training.RULES)
}
GATE_MISSED, BOTTLENECK = "gate_missed", "pd_bottleneck"
# Each code's severity, and when it is given.
DESCRIPTIONS = {code: (rule.severity, rule.when) for code, rule in RULES.items()} | {
    GATE_MISSED: ("error", "An `--assert` or a `--fail-on` did not hold"),
    BOTTLENECK: ("info", "Names the longest stage of an analysed experiment"),
}


def scenes_of(
    nodes: Sequence[NodeSummary],
    metrics: Mapping[str, Stat],
    repeated: Sequence[str] = (),
    params: Mapping[str, Any] | None = None,
) -> list[Scene]:
    """With no telemetry there is still one, for the rules about results."""
    nodes = nodes or [NodeSummary(source="", hostname="")]
    return [Scene(node, metrics, tuple(repeated), params or {}) for node in nodes]


def find(scenes: Sequence[Scene]) -> list[Finding]:
    findings = []
    for rule in RULES.values():
        for scene in scenes if rule.per_node else scenes[:1]:
            name = scene.node.hostname
            place = f"On {name}: " if rule.per_node and len(scenes) > 1 else ""
            findings += [
                Finding(rule.code, rule.severity, place + message, evidence | {"hostname": name})
                for message, evidence in rule.check(scene)
            ]
    return findings


def missed_gates(record: Record) -> list[str]:
    """The message of each."""
    return [finding.message for finding in record.findings or () if finding.code == GATE_MISSED]


def forbidden(
    code: str, scenes: Sequence[Scene], findings: Sequence[Finding], *, is_whole: bool = True
) -> str | None:
    """Why `--fail-on CODE` fails, or None if it holds."""
    if any(finding.code == code for finding in findings):
        return f"The run has the finding {code}, which --fail-on forbids."
    if not any(map(RULES[code].can_tell, scenes)):
        return f"There were no samples to rule out {code}, so --fail-on fails."
    if RULES[code].per_node and not is_whole:
        return f"Part of the telemetry is missing, so --fail-on cannot rule out {code}."
    return None
