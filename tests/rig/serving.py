"""`rigscope serving`, as its tests call it."""

import dataclasses
import json
import os
from pathlib import Path
from unittest import mock

import msgspec

from rigscope.cli.main import parse_arguments
from rigscope.findings import find, rule_inputs
from rigscope.run.context import PlanContext, RunContext
from rigscope.run.flags import settings_in
from rigscope.run.options import RunOptions
from rigscope.run.results import Results
from rigscope.workloads.serving.figures import add_figures
from rigscope.workloads.serving.load.result import LoadResult
from rigscope.workloads.serving.tally import Tally
from rigscope.workloads.serving.workload import WORKLOAD
from tests.rig.commands import in_process


def planned(*arguments):
    """The settings of each run that these arguments ask for."""
    parsed = parse_arguments(["serving", *map(str, arguments)])
    (options,) = settings_in(parsed, RunOptions)
    jobs = WORKLOAD.plan(settings_in(parsed, WORKLOAD.settings), PlanContext(options, print))
    return [job.settings for job in jobs]


def measure(server, flags="", *more, env=None, status="ok"):
    """One run without telemetry or a run folder, so it starts no process. Its rows are included."""
    rows = []
    context = RunContext.unrecorded(RunOptions(debug=True))
    context = dataclasses.replace(context, keep_samples=rows.extend)
    with mock.patch.dict(os.environ, env or {}):
        (settings,) = planned("--url", server.url, "--warmup=0", *flags.split(), *more)
        results = WORKLOAD.measure(settings, context)
    assert results.status == status, results.error
    params = settings.params() | results.params
    findings = find(rule_inputs([], results.metrics, params=results.params), WORKLOAD.rules)
    run = {name: getattr(results, name) for name in ("metrics", "sources", "error")}
    return msgspec.to_builtins(run | {"params": params, "findings": findings, "rows": rows})


def serve(server, flags="", *more, **how):
    """The record of one whole run, with no warm-up unless the flags ask for one."""
    (record,) = serve_all(server, flags, *more, **how)
    return record


def serve_all(server, flags="", *more, env=None, status=0):
    usual = ("--url", server.url, "--json", "--no-push", "--warmup=0")
    with mock.patch.dict(os.environ, env or {}):
        done = in_process("serving", *usual, *flags.split(), *more, status=status)
    return json.loads(done.stdout)


def recorded(recorder, exchange, started_at):
    row = recorder.judge(exchange, started_at)
    recorder.measure(exchange, row)
    return row


def figures_of(rows, load=None, slo=None):
    """The Results that these rows give."""
    results, tally = Results(), Tally(slo or {})
    for row in rows:
        tally.add(row)
    add_figures(results, tally, load or LoadResult())
    return results


def figures(record):
    return {name: stat["value"] for name, stat in record["metrics"].items()}


def codes(record):
    return {finding["code"] for finding in record["findings"]}


def rows_of(record):
    if (rows := record.get("rows")) is None:
        path = Path(os.environ["RIGSCOPE_DATA_DIR"], "runs", record["run_id"], "samples.jsonl")
        rows = map(json.loads, path.read_text().splitlines())
    return sorted(rows, key=lambda row: (row["phase"] != "warmup", row["request"]))
