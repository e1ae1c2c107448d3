"""The verdict on this node, or on the nodes of some exporters."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from rigscope.tools.check.exporters import Exporters, NoAnswer, ask_all, node_urls, own_url
from rigscope_exporter.config.options import Config
from rigscope_exporter.health.once import check_once
from rigscope_exporter.health.verdict import (
    STATUS_NUMBERS,
    Health,
    NotChecked,
    Problem,
    Status,
    status_of,
)

EXPORTER = "exporter"
_UNREACHABLE = "exporter_unreachable"


class Verdict(NamedTuple):
    nodes: dict[str, Health]  # by the exporter's URL, which is empty for a look at this node
    burn: dict[str, Any] | None = None

    @property
    def status(self) -> Status:
        return max((node.status for node in self.nodes.values()), key=STATUS_NUMBERS.__getitem__)

    def as_json(self) -> dict[str, Any]:
        nodes = {url: msgspec.to_builtins(health) for url, health in self.nodes.items()}
        if "" in nodes:
            return dict(nodes[""], burn=self.burn) if self.burn else dict(nodes[""])
        problems = [
            problem | {"hostname": node["hostname"], "url": url}
            for url, node in nodes.items()
            for problem in node["problems"]
        ]
        return (next(iter(nodes.values())) if len(nodes) == 1 else {}) | {
            "status": self.status,
            "problems": sorted(problems, key=lambda problem: problem["severity"] != "critical"),
            "nodes": [{"url": url} | node for url, node in nodes.items()],
        }


def check_here(config: Config, exporters: Exporters | None) -> Verdict:
    """An exporter has watched for longer than one look does, and may be allowed to read more."""
    if exporters is None:
        return Verdict({"": check_once(config)})
    url = own_url(config)
    call = exporters.health(url)
    health, theirs = check_once(config), call.answer()
    if isinstance(theirs, Health):
        return Verdict({"": joined(health, theirs)})
    reason = f"This node's exporter at {url} could not be asked what it saw: {theirs.reason}."
    if theirs.is_absent:
        reason = f"No exporter runs at {url}."
    missed = NotChecked(EXPORTER, reason, is_absent=theirs.is_absent)
    return Verdict({"": replace(health, not_checked=[*health.not_checked, missed])})


def check_nodes(texts: Sequence[str], exporters: Exporters) -> Verdict:
    answers = ask_all(node_urls(texts), exporters.health)
    return Verdict(
        {
            url: _unreachable(url, answer) if isinstance(answer, NoAnswer) else answer
            for url, answer in answers.items()
        }
    )


def joined(own: Health, other: Health) -> Health:
    """The problems that either found. A check that either could make counts as made."""
    problems = _without_repeats([*own.problems, *other.problems])
    failed = {problem.check for problem in problems}
    made = {*other.passed, *(problem.check for problem in other.problems)}
    missed_too = {(part.check, part.component) for part in other.not_checked}
    return replace(
        own,
        status=status_of(problems),
        problems=sorted(problems, key=lambda problem: problem.severity != "critical"),
        notices=_without_repeats([*own.notices, *other.notices]),
        passed=[code for code in dict.fromkeys(own.passed + other.passed) if code not in failed],
        not_checked=[
            part
            for part in own.not_checked
            if part.check not in made or (part.check, part.component) in missed_too
        ],
    )


def _without_repeats(problems: Iterable[Problem]) -> list[Problem]:
    first: dict[tuple[str, str], Problem] = {}
    for problem in problems:
        first.setdefault((problem.check, problem.component), problem)
    return list(first.values())


def _unreachable(url: str, answer: NoAnswer) -> Health:
    """Critical, because a node that is down looks the same."""
    message = f"The node's health is unknown, because {url} gave no verdict: {answer.reason}."
    fix = "Check the URL, and that the node is up and its exporter is running."
    problem = Problem(_UNREACHABLE, "critical", EXPORTER, message, fix)
    return Health("critical", [problem], hostname=url.partition("://")[2])
