"""What is wrong now: the exporters' own verdicts, which show even without the alert rules."""

from typing import NamedTuple

from grafana.source.panels import (
    BAD,
    GOOD,
    MOST_ROWS,
    QUIET,
    WARNING,
    About,
    Column,
    Panel,
    listing,
)
from grafana.source.queries import labelled, renamed, with_hostname
from grafana.source.runs import NODE
from rigscope_exporter.health.table import CHECKS

_LEVELS = {"2": ("● critical", BAD), "1": ("● warning", WARNING), "0": ("● healthy", GOOD)}


class _Words(NamedTuple):
    title: str
    fix: str


_WORDS = {check.code: _Words(check.title, check.fix) for check in CHECKS} | {
    # What no exporter can report about itself.
    "exporter_down": _Words("The exporter does not answer", "Check the node and its exporter."),
    "exporter_old": _Words("The exporter has no health checks", "Upgrade the exporter."),
    "none": _Words("Nothing is wrong", "-"),
}


def problems(nodes: str) -> str:
    """One series for each problem. Its value is 2 if it is critical, and 1 for a warning."""
    exporters = f"rigscope_exporter_info{{{nodes}}}"
    down = f"up{{{nodes}}} == 0 and on (instance) last_over_time({exporters}[1h])"
    old = f"{exporters} unless on (instance) rigscope_health_status{{{nodes}}}"
    by_level = (
        (2, f'rigscope_health_problem{{{nodes}, severity="critical"}}'),
        (2, labelled(down, check="exporter_down", component="node")),
        (1, f'rigscope_health_problem{{{nodes}, severity="warning"}}'),
        (1, labelled(old, check="exporter_old", component="node")),
    )
    return " or ".join(
        f"{level} * group by (instance, component, check) ({query})" for level, query in by_level
    )


def problem_count(nodes: str) -> str:
    """Absent, not 0, when no exporter is scraped: then nothing is known about problems."""
    return f"count({problems(nodes)}) or 0 * group(rigscope_exporter_info{{{nodes}}})"


def port_problem_count(nodes: str) -> str:
    checks = "|".join(check.code for check in CHECKS if "hca" in check.probes)
    found = f'rigscope_health_problem{{{nodes}, check=~"{checks}"}}'
    return f"count({found}) or 0 * group(rigscope_health_status{{{nodes}}})"


def problem_table(nodes: str, size: tuple[int, int]) -> Panel:
    worst = f"sort_desc(topk({MOST_ROWS}, {with_hostname(problems(nodes))}))"
    exporters = f"0 * group(rigscope_exporter_info{{{nodes}}})"
    fine = labelled(exporters, hostname=" ", component="-", check="none")
    titles = {code: (words.title, QUIET) for code, words in _WORDS.items()}
    fixes = {code: (_first_sentence(words.fix), QUIET) for code, words in _WORDS.items()}
    return listing(
        About(
            "What is wrong",
            "The problems that the nodes' health checks find now, worst first. "
            "`rigscope check` on a node gives the details and the whole fix.",
            when_empty="No exporter is scraped",
        ),
        [
            Column(
                "State",
                renamed(f"{worst} or on () {fine}", "fix", "check"),
                width=110,
                meanings=_LEVELS,
            ),
            *([NODE] if "$instance" not in nodes else []),
            Column("Part", label="component", width=95),
            Column("Problem", label="check", meanings=titles),
            Column("What to do", label="fix", meanings=fixes),
        ],
        size=size,
    )


def _first_sentence(text: str) -> str:
    return text.partition(". ")[0].removesuffix(".").replace("`", "")
