"""What is wrong now: the exporters' own verdicts, which show even without the alert rules."""

from typing import NamedTuple

from grafana.source.panels import (
    BAD,
    GOOD,
    QUIET,
    WARNING,
    About,
    Column,
    Panel,
    listing,
)
from grafana.source.queries import HERE, NAMES, labelled, renamed, with_hostname
from grafana.source.runs import NODE, command
from rigscope_exporter.health.table import CHECKS

ALL_NODES = 'instance=~".*"'  # with !="", Prometheus would list every series that it has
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


def silent(nodes: str) -> str:
    """The exporters that do not answer. Without the recording rules, they last 15 minutes."""
    seen = f"instance:rigscope_exporter:seen{{{nodes}}}"
    recent = f"last_over_time(rigscope_exporter_info{{{nodes}}}[15m])"
    return f"up{{{nodes}}} == 0 and on (instance) ({seen} or {recent})"


def problems(nodes: str) -> str:
    """One series for each problem. Its value is 2 if it is critical, and 1 for a warning."""
    exporters = f"rigscope_exporter_info{{{nodes}}}"
    old = f"{exporters} unless on (instance) rigscope_health_status{{{nodes}}}"
    by_level = (
        (2, f'rigscope_health_problem{{{nodes}, severity="critical"}}'),
        (2, labelled(silent(nodes), check="exporter_down", component="node")),
        (1, f'rigscope_health_problem{{{nodes}, severity="warning"}}'),
        (1, labelled(old, check="exporter_old", component="node")),
    )
    return " or ".join(
        f"{level} * group by (instance, component, check) ({query})" for level, query in by_level
    )


def problem_count(nodes: str, names: str = NAMES) -> str:
    """Absent, not 0, when no exporter is scraped: then nothing is known about problems."""
    return f"count({with_hostname(problems(nodes), names)}) or {_none_found(nodes, names)}"


def _none_found(nodes: str, names: str) -> str:
    return f"0 * group(rigscope_health_status{{{nodes}}} and on (instance) ({names}))"


def port_problem_count(nodes: str) -> str:
    checks = "|".join(check.code for check in CHECKS if "hca" in check.probes)
    found = f'rigscope_health_problem{{{nodes}, check=~"{checks}"}}'
    return f"count({found}) or 0 * group(rigscope_health_status{{{nodes}}})"


def problem_table(nodes: str, size: tuple[int, int], names: str = NAMES) -> Panel:
    """The problems of the nodes that match `nodes`, and are among `names`."""
    found = with_hostname(problems(nodes), names)
    fine = labelled(_none_found(nodes, names), hostname=" ", component="-", check="none")
    titles = {code: (words.title, QUIET) for code, words in _WORDS.items()}
    fixes = {code: (_first_sentence(words.fix), QUIET) for code, words in _WORDS.items()}
    columns = [
        Column(
            "State", renamed(f"{found} or on () {fine}", "fix", "check"), meanings=_LEVELS, width=95
        ),
        Column("Part", label="component", width=90),
        Column("Problem", label="check", width=330, meanings=titles),
        Column("What to do", label="fix", meanings=fixes),
    ]
    sort = ["-State", "Part"]
    if nodes != HERE:
        worst = f"max by (instance) ({problems(nodes)}) or 0 * vector(1)"
        columns = [NODE, *columns, Column("Worst", worst, hidden=True)]
        sort = ["-Worst", NODE.title, *sort]
    about = About(
        "What is wrong",
        "The problems that the health checks find now, worst first. On the node, "
        f"`{command('check')}` gives the details and the whole fix.",
        when_empty="No exporter is scraped",
    )
    return listing(about, columns, size=size, sort=sort, on="instance")


def _first_sentence(text: str) -> str:
    return (
        text.partition(". ")[0]
        .removesuffix(".")
        .replace("`rigscope ", command(""))
        .replace("`", "")
    )
