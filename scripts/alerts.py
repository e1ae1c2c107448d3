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
    "on {{ $labels.hostname }}{{ if $labels.xid }}, XID {{ $labels.xid }}{{ end }}"
)
_GPU_FACTS = (
    "{{ with $labels.serial }} Serial number: {{ . }}.{{ end }}"
    "{{ with $labels.user }} Last user: {{ . }}.{{ end }}"
    "{{ with $labels.slurm_job }} Slurm job: {{ . }}.{{ end }}"
    "{{ with $labels.workload_pod_name }} Pod: {{ $labels.workload_namespace }}/{{ . }}.{{ end }}"
)
_GRAFANA = '{{ with query "fleet:rigscope_grafana:info" }}{{ . | first | label "url" }}{{ end }}'
_NODE = (
    "var-hostname={{ $labels.hostname | urlquery }}&var-instance={{ $labels.instance | urlquery }}"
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
    "Every alert has the label `hostname`, and a link to its dashboard in the annotation "
    "`dashboard_url`. Put your Grafana's address in `prometheus/rules/grafana.yml`. A node that "
    "has never answered is named by its address.",
    "A GPU's alert also has the label `serial`, if the GPU gives one, and the labels of its "
    "[last owner](usage.md#who-holds-a-gpu): `user`, `account`, `slurm_job`, `workload_namespace` "
    "and `workload_pod_name`. That is the last owner when the problem began. The alert keeps these "
    "labels after the job has died, and when another job gets the GPU.",
)


def alert_groups() -> list[dict[str, Any]]:
    alerts = [*map(_rule, CHECKS), *_other_rules()]
    for notes in (alert["annotations"] for alert in alerts):
        notes["dashboard_url"] = _GRAFANA + notes["dashboard_url"]
    return [{"name": "rigscope-alerts", "rules": [*_other_rules("first"), *alerts]}]


def _other_rules(part: str = "rules") -> list[dict[str, Any]]:
    return list(yaml.safe_load((_PROMETHEUS / "other-alerts.yml").read_text())[part])


def _rule(check: Check) -> dict[str, Any]:
    board = "fabric" if "hca" in check.probes else "node"
    return {
        "alert": check.alert,
        "expr": f'problem:rigscope_health:described{{check="{check.code}"}}',
        **({"for": check.alert_for} if check.alert_for else {}),
        "labels": {"severity": check.severity, "check": check.code},
        "annotations": {
            "summary": f"{check.title} ({_PLACE}).{_GPU_FACTS}",
            "description": " ".join([check.cause, check.fix, *_how_it_ends(check)]),
            "dashboard_url": f"/d/rigscope-{board}?{_NODE}",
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
