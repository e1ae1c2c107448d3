"""The verdict first, then each problem with its fix, and then what was and was not checked."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from rigscope.terminal.console import plain
from rigscope.tools.check.verdicts import EXPORTER, Verdict
from rigscope_exporter.health.verdict import STATUS_NUMBERS, Health, NotChecked, Problem
from rigscope_exporter.records.units import counted

_STYLES = {"ok": "bold green", "warning": "bold yellow", "critical": "bold red", "info": "bold"}
_MEANINGS = {
    "ok": "is fit to run a job",
    "warning": "works, but needs attention",
    "critical": "is not fit to run a job",
}


def one_line(verdict: Verdict) -> str:
    """It begins with the status, which scripts may rely on."""
    parts = [
        f"{node.hostname + ' ' if len(verdict.nodes) > 1 else ''}{problem.check}: {problem.message}"
        for node in _worst_first(verdict)
        for problem in node.problems
    ]
    return f"{verdict.status}: {' '.join(parts) or 'No problem was found.'}"


def report(verdict: Verdict, width: int) -> Iterator[Text]:
    if len(verdict.nodes) == 1:
        (node,) = verdict.nodes.values()
        yield _headline(node)
        yield from _problems([*node.problems, *node.notices], width)
        yield from _coverage(node, width)
        return
    nodes = _worst_first(verdict)
    counts = Counter(node.status for node in nodes)
    summary = f"{counts['critical']} critical, {counts['warning']} with warnings, {counts['ok']} ok"
    heading = f"{verdict.status.upper()}: {counted(len(nodes), 'node')}: {summary}."
    yield plain(heading, _STYLES[verdict.status])
    for node in nodes:
        if node.problems:
            yield Text()
            yield _headline(node)
            yield from _problems(node.problems, width)
    if healthy := [node.hostname for node in nodes if not node.problems]:
        yield Text()
        yield from _wrapped(f"No problem: {', '.join(healthy)}", width)
    yield from _missed_on_nodes(nodes, width)


def _worst_first(verdict: Verdict) -> list[Health]:
    return sorted(verdict.nodes.values(), key=lambda node: -STATUS_NUMBERS[node.status])


def _headline(node: Health) -> Text:
    meaning = _MEANINGS[node.status]
    if any(problem.component == EXPORTER for problem in node.problems):
        meaning = "could not be checked"
    elif node.problems:
        meaning += f" ({counted(len(node.problems), 'problem')})"
    elif _missed(node):
        meaning += ", as far as it could be checked"
    return plain(f"{node.status.upper()}: {node.hostname} {meaning}.", _STYLES[node.status])


def _problems(problems: Iterable[Problem], width: int) -> Iterator[Text]:
    """Problems of one check that have the same fix are shown together."""
    groups = defaultdict(list)
    for problem in problems:
        groups[problem.severity, problem.check, problem.fix].append(problem)
    for (severity, check, fix), group in groups.items():
        yield Text()
        yield plain(f"{'notice' if severity == 'info' else severity}  {check}", _STYLES[severity])
        for problem in group:
            yield from _wrapped(problem.message, width, "  ")
        yield from _wrapped(f"Fix: {fix}", width, "  ")


def _coverage(node: Health, width: int) -> Iterator[Text]:
    if node.passed:
        yield Text()
        yield plain(f"Passed {counted(len(node.passed), 'check')}", "bold")
        yield from _wrapped(", ".join(node.passed), width, "  ", "dim")
    absent = [part for part in node.not_checked if part.is_absent]
    for title, parts, style in (
        ("Not checked", _missed(node), ""),
        ("Does not apply", absent, "dim"),
    ):
        if parts:
            yield Text()
            yield plain(title, "bold")
            for reason, names in _by_reason(parts).items():
                yield from _wrapped(f"{reason} ({', '.join(names)})", width, "  ", style)


def _missed_on_nodes(nodes: Sequence[Health], width: int) -> Iterator[Text]:
    hostnames = defaultdict(list)
    for node in nodes:
        for reason in _by_reason(_missed(node)):
            hostnames[reason].append(node.hostname)
    if hostnames:
        yield Text()
        yield plain("Not checked", "bold")
    for reason, names in hostnames.items():
        where = "all nodes" if len(names) == len(nodes) else ", ".join(names)
        yield from _wrapped(f"{reason} ({where})", width, "  ")


def _missed(node: Health) -> list[NotChecked]:
    return [part for part in node.not_checked if not part.is_absent]


def _by_reason(parts: Iterable[NotChecked]) -> dict[str, list[str]]:
    """The checks, each with the components that it left out."""
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for part in parts:
        found[part.reason][part.check] += filter(None, [part.component])
    return {
        reason: [f"{code} of {' '.join(own)}" if own else code for code, own in checks.items()]
        for reason, checks in found.items()
    }


def _wrapped(text: str, width: int, indent: str = "", style: str = "") -> Iterator[Text]:
    """Later lines are indented further, so that each item stands out."""
    lines = textwrap.wrap(
        plain(text).plain,
        width,
        initial_indent=indent,
        subsequent_indent=f"{indent}  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return (Text(line, style) for line in lines)
