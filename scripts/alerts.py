"""The alert rules and their page. A node's alerts come from the table of health checks."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from rigscope_exporter.health.base import Check
from rigscope_exporter.health.table import CHECKS

_PROMETHEUS = Path(__file__).resolve().parent.parent / "prometheus"
_PLACE = (
    "{{ if $labels.gpu }}GPU {{ $labels.gpu }}{{ else }}{{ $labels.component }}{{ end }} "
    "on {{ $labels.instance }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}"
)
_INTRODUCTION = (
    "# Health checks and alerts",
    "One table of checks judges a node. [`rigscope check`](check.md), the alerts, the dashboards' "
    "lists of problems and a run's [findings](findings.md) all show its verdicts.",
    "`critical` means that jobs will fail or be wrong, so drain the node. `warning` means that the "
    "node works, but slower or not for long. `info` is no fault: it is shown on the dashboards, "
    "and is not sent.",
    "The rules are in `prometheus/rules/`. To send alerts, put your receiver in "
    "`prometheus/alertmanager.yml`, and run `docker compose --profile alerts up`. For your own "
    "Alertmanager, copy that file's route for `info` and its inhibit rule, which match only these "
    "alerts.",
)


def alert_groups() -> list[dict[str, Any]]:
    return [{"name": "rigscope-alerts", "rules": [*map(_rule, CHECKS), *_other_rules()]}]


def _other_rules() -> list[dict[str, Any]]:
    return list(yaml.safe_load((_PROMETHEUS / "other-alerts.yml").read_text())["rules"])


def _rule(check: Check) -> dict[str, Any]:
    metric = "notice" if check.severity == "info" else "problem"
    return {
        "alert": check.alert,
        "expr": f'rigscope_health_{metric}{{check="{check.code}"}}',
        **({"for": check.alert_for} if check.alert_for else {}),
        "labels": {"severity": check.severity, "check": check.code},
        "annotations": {
            "summary": f"{check.title} ({_PLACE}).",
            "description": " ".join([check.cause, check.fix, *_how_it_ends(check)]),
        },
    }


def _how_it_ends(check: Check) -> Iterator[str]:
    if check.is_lasting:
        yield (
            "This problem lasts until a reboot, a reset that rigscope sees, or "
            f"`rigscope check --clear {check.code}`."
        )


def alerts_page() -> Iterator[str]:
    yield from _INTRODUCTION
    yield "## Checks of a node"
    for check in CHECKS:
        wait = f", after {check.alert_for}" if check.alert_for else ""
        yield f"### {check.code}"
        yield f"**{check.severity}**: {check.title}. Its alert is `{check.alert}`{wait}."
        yield _rule(check)["annotations"]["description"]
    yield "## Other alerts"
    for rule in _other_rules():
        summary = rule["annotations"]["summary"]
        summary = re.sub(r"\{\{ \$(?:labels\.)?(\w+).*?\}\}", r"*\1*", summary)
        wait = f", after {rule['for']}" if "for" in rule else ""
        yield f"### {rule['alert']}"
        yield f"**{rule['labels']['severity']}**{wait}. {summary}"
        yield rule["annotations"]["description"]
