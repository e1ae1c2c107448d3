"""A report's findings, with one entry for each code."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from rigscope.tools.report.naming import names_of
from rigscope_exporter.common.redact import redact_text
from rigscope_exporter.records.record import Finding, Record

_SEVERITIES = ("error", "warning", "info")
_MOST_CASES = 20


class Group(NamedTuple):
    code: str
    severity: str
    runs: int
    cases: list[tuple[str, list[str]]]  # each name and its latest run's messages, latest first
    more_cases: int


def grouped_findings(records: Sequence[Record]) -> list[Group]:
    """The most severe come first, and of those the most frequent."""
    found: dict[str, list[tuple[str, Record, Finding]]] = defaultdict(list)
    for name, record in reversed(list(zip(names_of(records), records, strict=True))):
        own = list(record.findings or ())
        if record.status != "ok":
            own.append(Finding(record.status, "error", record.error or "The run did not finish."))
        for finding in own:
            found[finding.code].append((name, record, finding))
    groups = [_group(code, own) for code, own in found.items()]
    return sorted(groups, key=lambda group: (_SEVERITIES.index(group.severity), -group.runs))


def _group(code: str, found: Sequence[tuple[str, Record, Finding]]) -> Group:
    latest: dict[str, Record] = {}
    messages = defaultdict(list)
    for name, record, finding in found:
        if latest.setdefault(name, record) is record:
            messages[name].append(redact_text(finding.message))
    severities = {finding.severity for *_, finding in found}
    severity = next((own for own in _SEVERITIES if own in severities), "info")
    runs, cases = len({record.run_id for _, record, _ in found}), list(messages.items())
    return Group(code, severity, runs, cases[:_MOST_CASES], len(cases[_MOST_CASES:]))
