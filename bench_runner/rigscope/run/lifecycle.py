"""The life of every run: inventory, measure, explain, record, run folder, then push or wait."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from rigscope.results.folders import TELEMETRY_FILE
from rigscope.results.writer import Keeper
from rigscope.run.explain import Watching, explain
from rigscope.run.settings import S
from rigscope.run.workload import Job, Measurement, RunFailedError, Workload
from rigscope.system import interrupts
from rigscope.telemetry.session import Session
from rigscope.terminal.console import Terminal
from rigscope_exporter import __version__
from rigscope_exporter.common.redact import redact, redact_text
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.records.record import SCHEMA_VERSION, Record
from rigscope_exporter.records.validation import MAX_LABEL_CHARACTERS

_MAX_ERROR_CHARACTERS = 2000


@dataclass(frozen=True)
class RunOptions:
    """What is the same for every kind of run."""

    data_dir: Path
    machine: ProbeSettings
    push_url: str | None = None
    name: str | None = None
    variant: str | None = None
    group_id: str | None = None
    hostname: str | None = None  # of the machine measured, wherever that is
    tags: dict[str, str] = field(default_factory=dict)
    watching: Watching = field(default_factory=Watching)
    owns_stdout: bool = True
    debug: bool = False


class Runner:
    def __init__(self, options: RunOptions, terminal: Terminal) -> None:
        self._options, self._terminal = options, terminal
        self.keeper = Keeper(options.data_dir, options.push_url, terminal)

    @property
    def records(self) -> list[Record]:
        return self.keeper.records

    def run(self, workload: Workload[S], jobs: Sequence[Job[S]]) -> None:
        """Adds each run to `records`, and stops after one that was interrupted."""
        group_id = new_id() if len(jobs) > 1 else None
        for job in jobs:
            if self.run_one(workload, job, group_id).status == "interrupted":
                return

    def run_one(self, workload: Workload[S], job: Job[S], group_id: str | None) -> Record:
        shows_progress = not workload.shares_terminal
        with self.recording(workload.kind, job, group_id, shows_progress=shows_progress) as run:
            try:
                with interrupts.allowed():
                    workload.measure(job.settings, run)
            except KeyboardInterrupt:
                run.status = "interrupted"
            except RunFailedError as error:
                run.fail(str(error))
            except Exception as error:
                if self._options.debug:
                    raise
                run.fail(f"Unexpected {error!r}. Add --debug for the traceback.")
        return self.records[-1]

    @contextmanager
    def recording(
        self, kind: str, job: Job[S], group_id: str | None = None, *, shows_progress: bool = False
    ) -> Iterator[Measurement]:
        """The block measures. After it, the run is explained, saved and pushed."""
        options, watching, run_id = self._options, self._options.watching, new_id()
        subject = (options.name or job.subject)[:MAX_LABEL_CHARACTERS]
        title = f"{subject} {job.settings.case()}" if shows_progress else None
        machine = msgspec.structs.replace(
            options.machine, interval_seconds=watching.interval_seconds
        )
        path, is_local = self.keeper.folders.root / run_id / TELEMETRY_FILE, job.remote_host is None
        with interrupts.held():
            with (
                self.keeper.folders.start(run_id, self._terminal.warn) as keep_samples,
                self._terminal.progress(title) as progress,
                Session(path, machine, watching.nodes, local=is_local) as session,
            ):
                run = Measurement(keep_samples, progress, session, options.owns_stdout)
                started_at, started = datetime.now(UTC), time.monotonic()
                yield run
                seconds = time.monotonic() - started
            run.figures.setdefault("duration_seconds", seconds)
            found = explain(run, session, watching)
            hostname = options.hostname or job.remote_host or machine.hostname
            watched = (node.hostname for node in found.telemetry.nodes)
            nodes = list(dict.fromkeys([hostname, *watched, *run.other_nodes]))
            params = job.settings.params() | run.params | {"rigscope_version": __version__}
            record = Record(
                schema_version=SCHEMA_VERSION,
                run_id=run_id,
                kind=kind,
                subject=subject,
                case=job.settings.case(),
                variant=options.variant or job.variant,
                hostname=hostname,
                nodes=nodes if len(nodes) > 1 else None,
                status=run.status,
                error=run.error and redact_text(run.error)[:_MAX_ERROR_CHARACTERS],
                started_at=started_at,
                ended_at=started_at + timedelta(seconds=seconds),  # right even if the clock was set
                metrics=found.metrics,
                sources=found.sources or None,
                group_id=options.group_id or group_id,
                params=redact(params),
                tags=redact(options.tags) or None,
                inventory=session.inventory,
                telemetry=msgspec.to_builtins(found.telemetry),
                findings=found.findings,
            )
            self.keeper.keep(record)
        self.keeper.push()


def new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"
