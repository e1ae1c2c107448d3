"""The result of the checks, as `GET /api/v1/health` and `rigscope check --json` give it."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from rigscope_exporter.probes.readings import Labels

# critical: jobs will fail or be wrong, so drain the node.
# warning: the node works, but slower or not for long.
# info: worth knowing, but no fault. It is listed as a notice, and does not change the status.
Severity = Literal["info", "warning", "critical"]
Status = Literal["ok", "warning", "critical"]

STATUS_NUMBERS: dict[Status, int] = {"ok": 0, "warning": 1, "critical": 2}


class Problem(msgspec.Struct, frozen=True):
    check: str
    severity: Severity
    component: str  # a stable name: gpu0, mlx5_0:1, a mount point, or node
    message: str
    fix: str
    labels: Labels = {}  # the device's (gpu, uuid, device, port), and details such as xid


class NotChecked(msgspec.Struct, frozen=True):
    check: str
    reason: str
    component: str = ""  # empty if the whole check could not run
    is_absent: bool = False  # the node has no such hardware or setting, so nothing was missed


class Health(msgspec.Struct, frozen=True):
    status: Status
    problems: list[Problem]  # critical ones first
    notices: list[Problem] = []
    passed: list[str] = []  # the checks that looked at something and found no problem
    not_checked: list[NotChecked] = []
    hostname: str = ""


def status_of(problems: Iterable[Problem]) -> Status:
    severities = {problem.severity for problem in problems}
    if "critical" in severities:
        return "critical"
    return "warning" if "warning" in severities else "ok"
