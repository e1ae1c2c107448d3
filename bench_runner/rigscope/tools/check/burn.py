"""`rigscope check --burn`: makes a burn-in run, and adds its problems to the verdict."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.text import Text

from rigscope.run.context import PlanContext
from rigscope.run.lifecycle import Runner
from rigscope.run.options import RunOptions
from rigscope.run.preflight import check_jobs
from rigscope.system.exits import EXIT_FAILED, EXIT_INTERRUPTED
from rigscope.terminal.console import Terminal, plain
from rigscope.tools.check.verdicts import Verdict, joined
from rigscope.workloads.benchmark import run_benchmark
from rigscope.workloads.burn import view
from rigscope.workloads.burn.findings import CHECKS, problems_of
from rigscope.workloads.burn.plan import plan
from rigscope.workloads.burn.report import PARAMS_KEY, report_in
from rigscope.workloads.burn.settings import BurnSettings
from rigscope.workloads.burn.workload import WORKLOAD
from rigscope_exporter.health.verdict import Health, NotChecked, Problem, status_of
from rigscope_exporter.records.record import Record


def run_burn(
    settings: BurnSettings, options: RunOptions, variables: Mapping[str, str], terminal: Terminal
) -> Record | None:
    """None on every rank but the first. A run reads the exporter's settings from `variables`."""
    with _environment(variables):
        if not WORKLOAD.is_recorded():
            run_benchmark(WORKLOAD, [settings], options)
            return None
        (job,) = check_jobs(plan([settings], PlanContext(options, terminal.note)), options)
        return Runner(WORKLOAD, options, terminal).run(job)


def with_burn(verdict: Verdict, record: Record) -> Verdict:
    report, problems = report_in(record.params), problems_of(record)
    passed, not_checked = [], []
    if status_if_unfinished(record):
        message = f"The burn-in did not finish. {record.error or 'It was interrupted.'}"
        fix = "Run it again, because the node has not been tested fully."
        problems.append(Problem("burn_unfinished", "warning", "node", message, fix))
    else:
        for check in CHECKS:
            if check.can_tell(report):
                passed.append(check.code)
            else:
                not_checked.append(NotChecked(check.code, check.why_not, is_absent=True))
    own = Health(status_of(problems), problems, passed=passed)
    health = joined(verdict.nodes[""], own)
    health.not_checked.extend(not_checked)
    figures = {name: stat.value for name, stat in record.metrics.items()}
    details = (record.params or {}).get(PARAMS_KEY, {})
    return Verdict({"": health}, {"run_id": record.run_id, "metrics": figures, **details})


def status_if_unfinished(record: Record) -> int | None:
    """A run that failed because of a faulty device has finished: it has its verdict."""
    if record.status == "interrupted":
        return EXIT_INTERRUPTED
    return None if report_in(record.params).has_finished else EXIT_FAILED


def figures(record: Record) -> Iterator[Text]:
    yield Text()
    yield from view.figures(record)
    yield plain(f"The burn-in is stored as run {record.run_id}.", "dim")


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
