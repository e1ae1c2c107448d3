"""One trial: start the server with a setting, load it as an ordinary run, and stop it."""

import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rigscope.results.views import ServerFacts, read_view
from rigscope.run.context import PlanContext
from rigscope.run.lifecycle import Runner
from rigscope.run.options import RunOptions
from rigscope.run.preflight import check_jobs
from rigscope.run.workload import Job, Outcome
from rigscope.system import interrupts
from rigscope.system.errors import RunFailedError
from rigscope.terminal.console import Terminal
from rigscope.tools.suite.step import Step, Texts
from rigscope.tools.tune import answers
from rigscope.tools.tune.causes import memory_cause
from rigscope.tools.tune.goals import MissingMetricError, deciding_run, value_of
from rigscope.tools.tune.placeholders import fill
from rigscope.tools.tune.search import Pick
from rigscope.tools.tune.server import Server, free_port, running
from rigscope.tools.tune.space import Trial
from rigscope.tools.tune.spec import Spec
from rigscope.tools.tune.standings import ONE_TRIAL_MARGIN, score_of
from rigscope.tools.tune.state import State
from rigscope.workloads.registry import load_workload
from rigscope.workloads.serving.load.target import make_target
from rigscope.workloads.serving.plan import checked
from rigscope.workloads.serving.settings import ServingSettings
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.text import valid_text
from rigscope_exporter.records.record import Record

LOG_FILE = "server.log"

_DYING_SECONDS = 0.5  # requests fail a moment before the exit of a crashed server is seen


class Trials:
    """Makes the trials of one tuning."""

    def __init__(
        self, spec: Spec, state: State, shared: Texts, start_seconds: float, terminal: Terminal
    ) -> None:
        """`shared` has the command's own options, which every run gets."""
        self._spec, self._state, self._shared = spec, state, shared
        self._start_seconds = spec.server.start_timeout_seconds or start_seconds
        self._terminal, self._workload = terminal, load_workload(spec.kind)
        self._told: set[str] = set()
        self._subject: str | None = None

    def run(self, pick: Pick) -> Trial:
        started, spec = time.monotonic(), self._spec
        values = spec.values(pick.candidate, free_port())
        step = spec.step(values)
        (asked,), options = step.settings(), self._options(step, pick)
        target = make_target(
            asked if isinstance(asked, ServingSettings) else ServingSettings(url=asked.url)
        )
        runner, log = Runner(self._workload, options, self._terminal), self._state.new_log()
        value = cause = replies = deciding = None
        try:
            with running(spec.server.launch(values, log), target) as server:
                try:
                    ready = spec.server.ready and fill(spec.server.ready, values)
                    server.wait_until_ready(target, ready, self._start_seconds)
                    job, outcome = self._measure(asked, options, runner, server)
                    deciding = deciding_run(outcome.judged, runner.records)
                    value = self._value(deciding, server, is_judged=bool(outcome.judged))
                    if self._needs_replies(pick, value):
                        facts = read_view((deciding.params or {}).get("server"), ServerFacts)
                        replies = answers.ask(target, job.settings, facts.engine)
                except RunFailedError as error:
                    # A server such as Ollama outlives the process that ran out of memory.
                    has_failed = deciding and deciding.status == "failed"
                    memory = memory_cause(log) if has_failed else None
                    cause = server.failure(_DYING_SECONDS) or memory or str(error)
            if cause:
                deciding = self._record_failure(asked, runner, deciding, cause)
        finally:
            self._keep_log(log, runner, deciding)
        last = deciding and deciding.run_id
        run_ids = sorted(runner.writer.kept, key=lambda run_id: run_id == last)
        return Trial(*pick, value, time.monotonic() - started, cause, run_ids, replies)

    def _options(self, step: Step, pick: Pick) -> RunOptions:
        options = step._replace(texts=(*step.texts, *self._shared)).options()
        tags = (("tuning", valid_text(self._spec.path.stem)), *options.tag)
        variant = self._spec.variant(pick.candidate)
        return replace(options, variant=variant, group=self._state.group_id, tag=tags)

    def _measure(
        self, asked: Any, options: RunOptions, runner: Runner[Any], server: Server
    ) -> tuple[Job[Any], Outcome]:
        workload, context = self._workload, PlanContext(options, self._note_once)
        try:
            jobs = workload.plan([asked], context) if workload.plan else []
            if len(jobs) != 1:
                raise UsageError("The server has several models. Name one as the load's `model:`.")  # noqa: TRY301
        except UsageError as error:
            is_mistake = self._spec.has_one_load and not self._has_worked
            if is_mistake and not server.failure(_DYING_SECONDS):
                raise
            raise RunFailedError(str(error)) from None
        (job,) = jobs = check_jobs(jobs, options)
        self._subject = job.subject
        if workload.conduct:
            outcome = workload.conduct(jobs, runner, context)
        else:
            outcome = Outcome(runner.run_all(jobs))
        if runner.records[-1].status == "interrupted":
            raise KeyboardInterrupt
        return job, outcome

    def _value(self, record: Record, server: Server, *, is_judged: bool) -> float:
        if cause := server.failure():
            raise RunFailedError(cause)
        try:
            return value_of(record, self._spec.goal, is_judged=is_judged)
        except MissingMetricError as error:
            if self._has_worked or not self._spec.has_one_load:
                raise
            raise UsageError(f"{error} It has {', '.join(sorted(record.metrics))}.") from None

    @property
    def _has_worked(self) -> bool:
        return any(trial.value is not None for trial in self._state.trials)

    def _needs_replies(self, pick: Pick, value: float) -> bool:
        """The first setting is asked twice, to see whether it agrees with itself."""
        worked = [trial for trial in self._state.trials if trial.value is not None]
        own = [trial for trial in worked if trial.candidate == pick.candidate]
        answered = sum(trial.replies is not None for trial in own)
        if not worked or worked[0].candidate == pick.candidate:
            return answered < 2
        goal = self._spec.goal
        is_slower = score_of(value, goal) < score_of(worked[0].value, goal) - ONE_TRIAL_MARGIN
        return not answered and (bool(own) or not is_slower)

    def _record_failure(
        self, asked: Any, runner: Runner[Any], record: Record | None, cause: str
    ) -> Record:
        if record is None:
            subject = asked.model or self._subject or self._spec.path.stem
            settings = checked(asked) if isinstance(asked, ServingSettings) else asked
            with runner.recording(Job(subject, settings)) as active:
                active.results.fail(cause)
            return runner.records[-1]
        if record.status == "failed" and record.error != cause:
            runner.replace(replace(record, error=f"{cause} {record.error}"))
        return record

    def _keep_log(self, log: Path, runner: Runner[Any], deciding: Record | None) -> None:
        if not log.exists():
            return
        if record := deciding or next(reversed(runner.records), None):
            with interrupts.held(), suppress(OSError):
                shutil.move(log, runner.writer.folders.root / record.run_id / LOG_FILE)
        else:
            self._terminal.note(f"The server's log is {log}.")

    def _note_once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._terminal.note(message)
