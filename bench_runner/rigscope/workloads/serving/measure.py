"""One serving run: the warm-up, the measured load, and its figures."""

import secrets
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress

import requests

from rigscope.run.context import RunContext
from rigscope.run.results import Results
from rigscope.servers.engines import ask_server
from rigscope.servers.locality import remote_host, server_pids
from rigscope.system import interrupts
from rigscope.system.errors import RunFailedError
from rigscope.workloads.prompts import PromptLength
from rigscope.workloads.serving.collector import Collector, progress_shower
from rigscope.workloads.serving.endpoints.fit import accepted_settings
from rigscope.workloads.serving.facts import add_failures, add_load, add_server_figures
from rigscope.workloads.serving.figures import add_figures
from rigscope.workloads.serving.load.driver import run_load
from rigscope.workloads.serving.load.link import Load
from rigscope.workloads.serving.load.pool import find_route
from rigscope.workloads.serving.load.processes import idle_cores, process_count
from rigscope.workloads.serving.load.refusals import is_invalid_request
from rigscope.workloads.serving.load.result import SERVER_LOST, LoadResult, StopCause, wait_too_long
from rigscope.workloads.serving.load.schedule import (
    expected_requests,
    measured_schedule,
    warmup_schedule,
)
from rigscope.workloads.serving.load.target import make_target
from rigscope.workloads.serving.load.team import Team
from rigscope.workloads.serving.objective import SERVER_LOST_PARAM
from rigscope.workloads.serving.rows import Row
from rigscope.workloads.serving.server_metrics import ServerMetrics
from rigscope.workloads.serving.settings import ServingSettings
from rigscope.workloads.serving.tally import Tally
from rigscope_exporter.common.errors import UsageError

_OUR_OWN_FAULTS = {StopCause.BAD_INPUT, StopCause.PROCESS_LOST}


def measure(settings: ServingSettings, context: RunContext) -> Results:
    with context.measuring() as results:
        run = _Run(settings, context, results)
        try:
            if settings.warmup:
                run.warm_up()
        except RunFailedError:
            _describe_server(settings, context, results)
            raise
        _describe_server(settings, context, results)  # some describe only a model that is loaded
        run.measure()
    return results


class _Run:
    def __init__(self, settings: ServingSettings, context: RunContext, results: Results) -> None:
        self._settings, self._context, self._results = settings, context, results
        self._target = make_target(settings)
        self._route = find_route(self._target)
        self._seed = _seed(settings)
        self._prompt_length = PromptLength(has_template=True)
        self._reply_seconds: float | None = None

    def warm_up(self) -> None:
        collector, result = self._send_warmup()
        if _is_refused(collector) and (other := accepted_settings(self._settings, self._target)):
            self._settings = other
            self._results.params["refused_fields"] = list(other.refused_fields or ())
            collector, result = self._send_warmup()
        self._check_warmup(collector, result)
        self._learn(sorted(collector.recent, key=lambda row: row.request))

    def _send_warmup(self) -> tuple[Collector, LoadResult]:
        settings, context = self._settings, self._context
        load = Load(settings, warmup_schedule(settings), self._seed, self._prompt_length)
        collector = Collector(Tally({}), lambda *_: context.progress(0, 1, "warming up"))
        with interrupts.held(), collector.saving(context.keep_samples):
            result, self._route = run_load(load, self._route, collector)
        return collector, result

    def _check_warmup(self, collector: Collector, result: LoadResult) -> None:
        """Also waits for as long as the server has asked."""
        tally, reason = collector.tally, result.stop.message if result.stop else None
        if _is_refused(collector):
            # The warm-up's prompts are generated, so the server may still accept a data set's.
            reason = None if self._settings.dataset else "The server refused the warm-up."
        if reason:
            self._results.add({"requests_failed": tally.failures.total()})
            add_failures(tally, self._results)
            raise self._failure(tally, result, reason)
        if (seconds := result.paused_until_seconds - result.seconds) > self._settings.timeout:
            raise self._failure(tally, result, wait_too_long(seconds).message)
        time.sleep(max(0.0, seconds))

    def _learn(self, rows: Sequence[Row]) -> None:
        self._reply_seconds = min(filter(None, (r.e2e_latency_seconds for r in rows)), default=None)
        for row in rows:
            if row.asked_prompt_tokens and row.prompt_tokens:
                texts = row.inputs or 1
                asked, counted = row.asked_prompt_tokens // texts, round(row.prompt_tokens / texts)
                self._prompt_length.learn(asked, counted)
                return

    def measure(self) -> None:
        settings, context, results = self._settings, self._context, self._results
        schedule = measured_schedule(settings)
        tally = Tally(settings.slo.limit_seconds if settings.slo else {})
        show = progress_shower(
            context, tally, expected_requests(settings, schedule), schedule.last_send_seconds
        )
        collector = Collector(tally, show)
        processes = process_count(settings, self._reply_seconds, idle_cores)
        results.params["processes"] = processes
        with interrupts.held():
            with (
                ServerMetrics(self._target) as server,
                collector.saving(context.keep_samples),
            ):
                load = Load(settings, schedule, self._seed, self._prompt_length)
                result = self._send(load, collector, processes)
                context.telemetry.end()
            if settings.slo:  # the findings see only the params of the results
                results.params["slo"] = settings.slo.text
                results.params["slo_attainment"] = settings.required_share
            paused = result.paused_until_seconds if settings.duration and not result.stop else 0
            add_figures(results, tally, result, min(paused, result.seconds))
            add_load(settings, result, results)
            add_server_figures(server, tally, results)
            add_failures(tally, results)
        if self._has_failed(tally, result):
            raise self._failure(tally, result, result.stop.message if result.stop else None)

    def _send(self, load: Load, collector: Collector, processes: int) -> LoadResult:
        begin = self._context.telemetry.begin
        if processes > 1:
            return Team(begin, collector.report).run(load, self._route, processes)
        begin()
        return run_load(load, self._route, collector)[0]

    def _has_failed(self, tally: Tally, result: LoadResult) -> bool:
        if not (failed := tally.failures.total()):
            return result.stop is not None and result.stop.cause in _OUR_OWN_FAULTS
        return (
            failed / tally.count > self._settings.max_error_rate
            or not tally.ok
            or bool(result.stop)
        )

    def _failure(self, tally: Tally, result: LoadResult, reason: str | None) -> RunFailedError:
        if result.stop == SERVER_LOST or 0 < tally.failures["connect"] == tally.count:
            reason = SERVER_LOST.message
            self._results.params[SERVER_LOST_PARAM] = True
        sentences = [reason]
        if causes := tally.failures.most_common():
            counts = ", ".join(f"{count} {cause}" for cause, count in causes)
            main_cause, _ = causes[0]
            sentences += (
                f"{tally.failures.total()} of {tally.count} requests failed ({counts}).",
                f"{main_cause}: {tally.failure_examples[main_cause].rstrip('.')}.",
            )
        return RunFailedError(" ".join(filter(None, sentences)))


def _is_refused(collector: Collector) -> bool:
    return not collector.tally.ok and all(map(is_invalid_request, collector.recent))


def _seed(settings: ServingSettings) -> int:
    """It includes the case, so that no run of a seeded sweep finds its prompts in the cache."""
    if settings.seed is None:
        return secrets.randbits(96)
    return settings.seed << 32 | zlib.crc32(settings.case().encode())


def _describe_server(settings: ServingSettings, context: RunContext, results: Results) -> None:
    target = make_target(settings)
    with suppress(requests.RequestException, UsageError), target.session() as session:
        # A server that is no known engine may be a router, so its processes are not followed.
        if facts := ask_server(session, target.root_url, settings.model)[0]:
            results.params["server"] = facts
            if not remote_host(target.url) and (pids := server_pids(target.url)):
                context.telemetry.follow(pids)
