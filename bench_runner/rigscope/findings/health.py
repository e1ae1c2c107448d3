"""Turns the problems that the table of health checks found during a run into its findings."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from rigscope.findings.base import Observation, Rule, RuleInput
from rigscope.telemetry.summary import NodeSummary, SeenProblem
from rigscope_exporter.health.base import Check
from rigscope_exporter.health.table import CHECKS

SEVERITIES = {"critical": "error", "warning": "warning"}  # a check's, and its finding's


def _observations(checks: Sequence[Check], run: RuleInput) -> Iterator[Observation]:
    codes = {check.code for check in checks}
    for problem in run.node.problems:
        if problem.check in codes and _concerns_run(problem, run.node):
            yield f"{problem.message} {problem.fix}", _evidence(problem, run.node)


def _concerns_run(problem: SeenProblem, node: NodeSummary) -> bool:
    """Another job's GPU is not this run's concern. Everything else on the node is shared."""
    return problem.gpu_index is None or any(gpu.index == problem.gpu_index for gpu in node.chosen)


def _evidence(problem: SeenProblem, node: NodeSummary) -> dict[str, Any]:
    evidence: dict[str, Any] = dict(problem.labels)
    if problem.gpu_index is not None:
        evidence["gpu"] = problem.gpu_index
    if {"device", "port"} <= evidence.keys():  # with its adapter, as in every other finding
        evidence["port"] = f"{evidence['device']}/{evidence['port']}"
    return evidence | {
        "check": problem.check,
        "severity": problem.severity,
        "component": problem.component,
        "message": problem.message,
        "fix": problem.fix,
        "share": min(1.0, problem.seconds / node.seconds) if node.seconds else 1.0,
    }


def _can_tell(checks: Sequence[Check], run: RuleInput) -> bool:
    checked = run.node.health.checked if run.node.health else ()
    return any(check.code in checked for check in checks)


def _rules() -> Iterator[Rule]:
    """Several checks may share the code of one finding."""
    by_finding = defaultdict(list)
    for check in CHECKS:
        if check.severity in SEVERITIES:
            by_finding[check.finding or check.code].append(check)
    for code, checks in by_finding.items():
        severities = sorted({SEVERITIES[check.severity] for check in checks})
        names = ", ".join(check.code for check in checks)
        yield Rule(
            code,
            " or ".join(severities),
            checks[0].title if len(checks) == 1 else f"One of these health checks failed: {names}",
            functools.partial(_observations, checks),
            functools.partial(_can_tell, checks),
        )


RULES = tuple(_rules())
