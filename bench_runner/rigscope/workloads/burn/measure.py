"""Runs a burn-in. Under torchrun every rank runs this code, and rank 0's results are recorded."""

import os
import secrets
import tempfile
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

import msgspec

from rigscope.run.context import RunContext
from rigscope.run.results import Results
from rigscope.workloads.burn.findings import critical_messages
from rigscope.workloads.burn.health_watch import watching
from rigscope.workloads.burn.report import PARAMS_KEY, BurnReport
from rigscope.workloads.burn.rounds import Burn
from rigscope.workloads.burn.settings import BurnSettings
from rigscope.workloads.burn.workers import Place, Workers
from rigscope.workloads.train.launcher import rank_info
from rigscope_exporter.config.options import node_config
from rigscope_exporter.health.verdict import Problem


def measure(settings: BurnSettings, context: RunContext) -> Results:
    from rigscope.workloads.train.ranks import join_ranks  # noqa: PLC0415 - it imports torch

    hostname, report = context.options.probe_settings().hostname, BurnReport()
    own = [Place(hostname, device, rank_info().rank) for device in settings.devices]
    with (
        context.measuring() as results,
        closing(Workers(own, join_ranks("cpu").gather)) as workers,
    ):
        burn = Burn(settings, workers, context, results)
        report = burn.report
        results.gpus.is_possible = settings.devices != ("cpu",)
        with _health_watch(workers, hostname, context) as problems:
            _run_tests(burn, workers, hostname, context)
        for name, found in workers.gather((hostname, problems)):
            next(node for node in report.nodes if node.hostname == name).problems.extend(found)
        report.has_finished = True
    _add_report(results, report, hostname)
    return results


def _run_tests(burn: Burn, workers: Workers, hostname: str, context: RunContext) -> None:
    pids = workers.gather((hostname, workers.pids))
    context.telemetry.follow(pid for name, own in pids if name == hostname for pid in own)
    context.progress(0, 1, "starting")
    burn.start()
    context.telemetry.begin()
    workers.gather(None)  # every rank waits here until the telemetry has begun
    burn.run_rounds()
    burn.run_uploads()
    prefix = f"rigscope-burn-{workers.gather(secrets.token_hex(8))[0]}"
    if rank_info().ranks > 1:
        burn.run_all_reduces((os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])), prefix)
    elif len(workers.places) > 1:
        with tempfile.TemporaryDirectory() as folder:
            burn.run_all_reduces(str(Path(folder, "store")), prefix)
    context.telemetry.end()


def _health_watch(
    workers: Workers, hostname: str, context: RunContext
) -> AbstractContextManager[list[Problem]]:
    """The first rank of each node watches it. On rank 0's node, the run's telemetry does."""
    first_rank = min(place.rank for place in workers.places if place.hostname == hostname)
    if not first_rank or first_rank != rank_info().rank:
        return nullcontext([])
    return watching(context.options.probe_settings(), node_config(os.environ).enabled_probes)


def _add_report(results: Results, report: BurnReport, hostname: str) -> None:
    results.params[PARAMS_KEY] = msgspec.to_builtins(report)
    local = [device for device in report.devices if device.hostname == hostname]
    results.gpus.opened = tuple(device.uuid for device in local if device.uuid)
    results.other_nodes = [node.hostname for node in report.nodes if node.hostname != hostname]
    results.node_count = 1 + len(results.other_nodes)
    if results.status == "ok" and (messages := critical_messages(report)):
        results.fail(" ".join(messages))
