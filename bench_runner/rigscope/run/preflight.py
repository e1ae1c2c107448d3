"""Checks a benchmark's options before anything is measured."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from rigscope.findings import COMMON_RULES
from rigscope.run.options import NEVER, RunOptions
from rigscope.run.settings import S
from rigscope.run.workload import Job, Workload
from rigscope.telemetry.lines import LOCAL, Line, fill
from rigscope.telemetry.machine import inventory_now
from rigscope.telemetry.remote import NodeSnapshot, read_node
from rigscope.telemetry.selection import is_named
from rigscope_exporter.common.errors import UsageError, did_you_mean

_MOST_NODES = 64  # their summaries must fit in one record


def check_options(workload: Workload[Any], options: RunOptions) -> None:
    """The checks that contact no server."""
    codes = [rule.code for rule in (*COMMON_RULES, *workload.rules)]
    for code in options.forbidden_findings:
        if code not in codes:
            choices = f" Use {NEVER}, or one of {', '.join(codes)}."
            hint = did_you_mean(code, [*codes, NEVER]) or choices
            raise UsageError(f"There is no finding {code!r} for {workload.kind}.{hint}")
    if len(set(options.telemetry_from)) > _MOST_NODES:
        raise UsageError(f"--telemetry-from takes {_MOST_NODES} nodes at most.")


def check_jobs(jobs: Sequence[Job[S]], options: RunOptions) -> list[Job[S]]:
    """Every node must answer, and every GPU that was named must exist.

    A remote server whose own exporter is read gets the host name that the exporter reports.
    """
    if options.name and len({job.subject for job in jobs}) > 1:
        raise UsageError("--name would make several subjects look like one. Measure one at a time.")
    nodes = {url: read_node(url, token) for url, token in options.node_tokens().items()}
    if options.gpus:
        is_local = any(job.remote_host is None for job in jobs)
        _check_gpus(options, list(nodes.values()), is_local=is_local)
    names = {urlsplit(url).hostname: node.hostname for url, node in nodes.items()}
    return [job._replace(remote_host=names.get(job.remote_host, job.remote_host)) for job in jobs]


def _check_gpus(options: RunOptions, nodes: Sequence[NodeSnapshot], *, is_local: bool) -> None:
    lines = [fill(Line(LOCAL, "", 0, 0), node.probes) for node in nodes]
    known = [(gpu.index, gpu.uuid) for line in lines for gpu in line.gpus]
    if is_local:  # then an index means a GPU of this machine
        own = inventory_now(options.probe_settings()).gpus
        known = [(-1, uuid) for _, uuid in known] + [(gpu.index, gpu.uuid or "") for gpu in own]
    for name in options.gpus or ():
        if not any(is_named(name, index, [uuid]) for index, uuid in known):
            raise UsageError(f"There is no GPU {name}. `rigscope inventory --json` lists them.")
