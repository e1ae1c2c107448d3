"""The life of every run: measure, read the hardware, judge, save, and then push."""

import os
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Generic

import msgspec

from rigscope.results.folders import TELEMETRY_FILE
from rigscope.results.views import Inventory, read_view
from rigscope.results.writer import RunWriter
from rigscope.run.context import RunContext
from rigscope.run.hardware import add_hardware_figures, read_hardware
from rigscope.run.limit import LimitInput
from rigscope.run.options import RunOptions
from rigscope.run.results import Results
from rigscope.run.scheduler import scheduler_tags
from rigscope.run.settings import S
from rigscope.run.verdict import judge_run
from rigscope.run.workload import Job, Workload
from rigscope.system import interrupts
from rigscope.telemetry.session import Session
from rigscope.terminal.console import Terminal
from rigscope_exporter import __version__
from rigscope_exporter.common.redact import redact, redact_text
from rigscope_exporter.records.limit import Limit
from rigscope_exporter.records.record import SCHEMA_VERSION, Record
from rigscope_exporter.records.validation import MAX_LABEL_CHARACTERS

_MAX_ERROR_CHARACTERS = 2000


@dataclass
class ActiveRun:
    run_id: str
    subject: str
    group_id: str | None
    context: RunContext
    results: Results = field(default_factory=Results)
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))


class Runner(Generic[S]):
    """Makes the runs of one workload."""

    def __init__(self, workload: Workload[S], options: RunOptions, terminal: Terminal) -> None:
        self._workload, self._options, self._terminal = workload, options, terminal
        self.writer = RunWriter(options.data_dir, options.push_url, terminal)

    @property
    def records(self) -> list[Record]:
        return self.writer.records

    def run_all(self, jobs: Sequence[Job[S]]) -> list[Record]:
        group_id, records = new_id() if len(jobs) > 1 else None, []
        for job in jobs:
            records.append(self.run(job, group_id))
            if records[-1].status == "interrupted":
                break
        return records

    def run(self, job: Job[S], group_id: str | None = None) -> Record:
        shows_progress = not self._workload.shares_terminal
        with self.recording(job, group_id, shows_progress=shows_progress) as active:
            try:
                active.results = self._workload.measure(job.settings, active.context)
            except KeyboardInterrupt:
                active.results.status = "interrupted"
        return self.records[-1]

    def replace(self, record: Record) -> None:
        self.writer.keep(record)
        self.writer.push()

    @contextmanager
    def recording(
        self, job: Job[S], group_id: str | None = None, *, shows_progress: bool = False
    ) -> Iterator[ActiveRun]:
        """The block sets the run's results. After it, the run is judged, saved and pushed."""
        options, folders, run_id = self._options, self.writer.folders, new_id()
        subject = (options.name or job.subject)[:MAX_LABEL_CHARACTERS]
        title = f"{subject} {job.settings.case()}" if shows_progress else None
        session = Session(
            folders.root / run_id / TELEMETRY_FILE,
            options.probe_settings(),
            options.node_tokens(),
            local=job.remote_host is None,
        )
        with interrupts.held():
            with (
                folders.start(run_id, self._terminal.warn) as keep_samples,
                self._terminal.progress(title) as progress,
                session,
            ):
                context = RunContext(options, keep_samples, progress, session)
                active = ActiveRun(run_id, subject, options.group or group_id, context)
                started = time.monotonic()
                yield active
                seconds = time.monotonic() - started
            self.writer.keep(self._record(job, active, seconds))
        self.writer.push()

    def _record(self, job: Job[S], active: ActiveRun, seconds: float) -> Record:
        workload, options = self._workload, self._options
        results, session = active.results, active.context.telemetry
        results.summarise_repeats()
        if "duration_seconds" not in results.metrics:
            results.add({"duration_seconds": seconds})
        hardware = read_hardware(results, session, options)
        add_hardware_figures(results, hardware)
        workload.review(job.settings, results, hardware)
        findings = judge_run(workload, results, hardware, options)
        limit = None
        if workload.limit and results.status == "ok":
            inventory = read_view(session.inventory, Inventory)
            run = LimitInput(results, hardware, findings, options, inventory)
            limit = self._limit(workload.limit, job.settings, run)
            # Again, because a gate may name a metric that the limit has just added.
            findings = judge_run(workload, results, hardware, options)

        telemetry = hardware.recording.telemetry
        hostname = options.hostname or job.remote_host or options.probe_settings().hostname
        watched = (node.hostname for node in telemetry.nodes)
        nodes = list(dict.fromkeys([hostname, *watched, *results.other_nodes]))
        params = job.settings.params() | results.params | {"rigscope_version": __version__}
        return Record(
            schema_version=SCHEMA_VERSION,
            run_id=active.run_id,
            kind=workload.kind,
            subject=active.subject,
            case=job.settings.case(),
            variant=options.variant or job.variant,
            hostname=hostname,
            nodes=nodes if len(nodes) > 1 else None,
            status=results.status,
            error=results.error and redact_text(results.error)[:_MAX_ERROR_CHARACTERS],
            exit_status=results.exit_status,
            started_at=active.started_at,
            ended_at=active.started_at + timedelta(seconds=seconds),  # even if the clock was set
            metrics=results.metrics,
            sources=results.sources or None,
            group_id=active.group_id,
            params=redact(params),
            tags=redact(scheduler_tags(os.environ) | dict(options.tag)) or None,
            inventory=session.inventory,
            telemetry=msgspec.to_builtins(telemetry),
            findings=findings,
            limit=msgspec.to_builtins(limit),
        )

    def _limit(
        self, find_limit: Callable[[S, LimitInput], Limit | None], settings: S, run: LimitInput
    ) -> Limit | None:
        """The inputs come from servers and files. An error here must not lose the measurements."""
        try:
            return find_limit(settings, run)
        except Exception as error:
            if self._options.debug:
                raise
            reason = f"Unexpected {type(error).__name__}. Add --debug for the traceback."
            return Limit("unknown", reason)


def new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"
