"""The flags that say how a run is watched, and what it must keep to."""

import argparse
from collections.abc import Sequence
from urllib.parse import urlsplit

from rigscope.findings import RULES
from rigscope.run import flags
from rigscope.run.explain import Watching
from rigscope.run.gates import EXAMPLES, parse_gate
from rigscope.run.settings import S
from rigscope.run.workload import Job
from rigscope.servers import environment
from rigscope.servers.exporters import exporter_url
from rigscope.telemetry.lines import LOCAL, Line, fill
from rigscope.telemetry.machine import inventory_now
from rigscope.telemetry.remote import read_node
from rigscope.telemetry.selection import is_named
from rigscope_exporter.common import values
from rigscope_exporter.common.errors import UsageError, did_you_mean

NEVER = "never"

_MOST_NODES = 64  # their summaries must fit in one record


def configure(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("telemetry and gates")
    group.add_argument(
        "--interval",
        type=flags.flag_type(values.seconds(0.05, 3600)),
        default=1.0,
        metavar="S",
        help="Seconds between samples of the hardware. Default: %(default)g",
    )
    group.add_argument("--gpus", metavar="LIST", help="The workload's GPUs: indexes or UUIDs.")
    for flag, metavar, help_text in (
        ("--telemetry-from", "URL", "Also read this node's exporter."),
        ("--assert", "NAME=VALUE", f"A gate, such as {', '.join(EXAMPLES)}."),
        ("--fail-on", "CODE", f"Exit 1 on this finding. With `{NEVER}`, gates only report."),
    ):
        group.add_argument(
            flag, action="append", metavar=metavar, help=f"{help_text} May be repeated."
        )
    flags.add_token_env(parser)


def only_reports(options: argparse.Namespace) -> bool:
    """Whether a missed gate or objective leaves the exit status alone."""
    return NEVER in _fail_on(options)


def _fail_on(options: argparse.Namespace) -> list[str]:
    return [code.strip() for text in options.fail_on or () for code in text.split(",")]


def from_flags(options: argparse.Namespace) -> Watching:
    try:
        pairs = (text.partition("=") for text in vars(options)["assert"] or ())
        gates = tuple(parse_gate(name, limit) for name, _, limit in pairs)
    except ValueError as error:
        raise UsageError(str(error)) from None
    codes = tuple(code for code in _fail_on(options) if code != NEVER)
    for code in set(codes) - RULES.keys():
        hint = did_you_mean(code, [*RULES, NEVER]) or f" Use {NEVER}, or one of {', '.join(RULES)}."
        raise UsageError(f"There is no finding {code!r}.{hint}")
    nodes = {
        url: environment.token_for(url, environment.push_url(options.push), options.token_env)
        for url in map(exporter_url, options.telemetry_from or ())
    }
    if len(nodes) > _MOST_NODES:
        raise UsageError(f"--telemetry-from takes {_MOST_NODES} nodes at most.")
    gpus = tuple((options.gpus or "").replace(",", " ").split())
    return Watching(options.interval, gpus, nodes, gates, codes)


def check(options: argparse.Namespace, watching: Watching, jobs: Sequence[Job[S]]) -> list[Job[S]]:
    """Before anything runs: every node answers and every GPU named exists.

    A remote server whose own exporter is read gets the name that the exporter reports.
    """
    nodes = {url: read_node(url, token) for url, token in watching.nodes.items()}
    if watching.gpus:
        lines = [fill(Line(LOCAL, "", 0, 0), node.probes) for node in nodes.values()]
        known = [(gpu.index, gpu.uuid) for line in lines for gpu in line.gpus]
        if any(job.remote_host is None for job in jobs):
            own = inventory_now(flags.probe_settings(options)).gpus
            known = [(-1, uuid) for _, uuid in known] + [(g.index, g.uuid or "") for g in own]
        for name in watching.gpus:
            if not any(is_named(name, index, [uuid]) for index, uuid in known):
                raise UsageError(f"There is no GPU {name}. `rigscope inventory --json` lists them.")
    names = {urlsplit(url).hostname: node.hostname for url, node in nodes.items()}
    return [job._replace(remote_host=names.get(job.remote_host, job.remote_host)) for job in jobs]
