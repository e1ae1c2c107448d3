"""One serving run: the warm-up, the measured load, and its figures."""

import functools
import time
import zlib
from contextlib import suppress

import numpy as np
import requests

from rigscope.run.context import RunContext
from rigscope.run.results import Results
from rigscope.servers.engines import ask_server
from rigscope.servers.locality import remote_host, server_pids
from rigscope.system import interrupts
from rigscope.system.errors import RunFailedError
from rigscope.workloads.serving.endpoints.registry import ENDPOINTS
from rigscope.workloads.serving.figures import add_figures
from rigscope.workloads.serving.inputs.dataset import read_dataset
from rigscope.workloads.serving.inputs.requests import RequestSource
from rigscope.workloads.serving.inputs.tokenizer import token_counter
from rigscope.workloads.serving.load.driver import Load, Report, run_load
from rigscope.workloads.serving.load.pool import find_route
from rigscope.workloads.serving.load.recorder import Recorder
from rigscope.workloads.serving.load.refusals import is_invalid_request
from rigscope.workloads.serving.load.result import SERVER_LOST, LoadResult, wait_too_long
from rigscope.workloads.serving.load.schedule import Schedule, measured_schedule, warmup_schedule
from rigscope.workloads.serving.load.target import Target, make_target
from rigscope.workloads.serving.objective import SERVER_LOST_PARAM
from rigscope.workloads.serving.samples import appending
from rigscope.workloads.serving.server_metrics import ServerMetrics
from rigscope.workloads.serving.settings import ServingSettings
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.units import format_quantity

_RECENT_ROWS = 100


def measure(settings: ServingSettings, context: RunContext) -> Results:
    with context.measuring() as results:
        run = _Run(settings, context, results)
        if settings.warmup:
            run.warm_up()
        run.measure()
    return results


class _Run:
    def __init__(self, settings: ServingSettings, context: RunContext, results: Results) -> None:
        self._settings, self._context, self._results = settings, context, results
        self._target = make_target(settings)
        self._route = find_route(self._target)
        _describe_server(settings, self._target, context, results)
        endpoint = ENDPOINTS[settings.endpoint]
        prompt_seed, arrival_seed = _seed(settings).spawn(2)
        self._requests = RequestSource(settings, endpoint, prompt_seed)
        self._arrival_random = np.random.default_rng(arrival_seed)
        count_tokens = token_counter(settings.tokenizer) if settings.tokenizer else None
        self._new_reply = functools.partial(endpoint.new_reply, count_tokens)

    def warm_up(self) -> None:
        settings, context = self._settings, self._context
        schedule = warmup_schedule(settings, self._arrival_random)
        load = Load(schedule, self._requests.warmup(), self._new_reply)
        recorder = Recorder(self._target.mask_secrets, "warmup")
        with interrupts.held(), appending(recorder.result.rows, context.keep_samples):
            self._route = run_load(
                load, self._route, recorder, lambda *_: context.progress(0, 1, "warming up")
            )
        self._check_warmup(recorder.result)
        for row in sorted(recorder.result.rows, key=lambda row: row.request):
            if row.asked_prompt_tokens and row.prompt_tokens:
                self._requests.prompt_length.learn(row.asked_prompt_tokens, row.prompt_tokens)
                break

    def _check_warmup(self, result: LoadResult) -> None:
        """Also waits for as long as the server has asked."""
        reason = result.stop.message if result.stop else None
        if all(map(is_invalid_request, result.rows)):
            # The warm-up's prompts are generated, so the server may still accept a data set's.
            reason = None if self._settings.dataset else "The server refused the warm-up."
        if reason:
            self._results.add({"requests_failed": result.failures.total()})
            _add_failures(result, self._results)
            raise self._failure(result, reason)
        if (seconds := result.paused_until_seconds - result.seconds) > self._settings.timeout:
            raise self._failure(result, wait_too_long(seconds).message)
        time.sleep(max(0.0, seconds))

    def measure(self) -> None:
        settings, context, results = self._settings, self._context, self._results
        schedule = measured_schedule(settings, self._arrival_random)
        load = Load(schedule, self._requests.measured(), self._new_reply)
        recorder = Recorder(self._target.mask_secrets)
        result = recorder.result
        with interrupts.held():
            with (
                ServerMetrics(self._target) as server,
                appending(result.rows, context.keep_samples),
            ):
                context.telemetry.begin()
                run_load(load, self._route, recorder, _reporter(context, schedule, result))
                context.telemetry.end()
            limits = settings.slo.limit_seconds if settings.slo else {}
            if settings.slo:  # the findings see only the params of the results
                results.params["slo"] = settings.slo.text
                results.params["slo_attainment"] = settings.required_share
            paused = result.paused_until_seconds if settings.duration and not result.stop else 0
            add_figures(results, result, limits, min(paused, result.seconds))
            _add_load(settings, schedule, result, results)
            _add_server_figures(server, result, results)
            _add_failures(result, results)
        failed, count = result.failures.total(), len(result.rows)
        if failed and (failed / count > settings.max_error_rate or failed == count or result.stop):
            raise self._failure(result, result.stop.message if result.stop else None)

    def _failure(self, result: LoadResult, reason: str | None) -> RunFailedError:
        if result.has_lost_server:
            reason = SERVER_LOST.message
            self._results.params[SERVER_LOST_PARAM] = True
        causes = result.failures.most_common()
        counts = ", ".join(f"{count} {cause}" for cause, count in causes)
        main_cause, _ = causes[0]
        sentences = (
            reason,
            f"{result.failures.total()} of {len(result.rows)} requests failed ({counts}).",
            f"{main_cause}: {result.failure_examples[main_cause].rstrip('.')}.",
        )
        return RunFailedError(" ".join(filter(None, sentences)))


def _seed(settings: ServingSettings) -> np.random.SeedSequence:
    """It includes the case, so that no run of a seeded sweep finds its prompts in the cache."""
    if settings.seed is None:
        return np.random.SeedSequence()
    return np.random.SeedSequence([settings.seed, zlib.crc32(settings.case().encode())])


def _describe_server(
    settings: ServingSettings, target: Target, context: RunContext, results: Results
) -> None:
    with suppress(requests.RequestException, UsageError), target.session() as session:
        # A server that is no known engine may be a router, so its processes are not followed.
        if facts := ask_server(session, target.url, settings.model)[0]:
            results.params["server"] = facts
            if not remote_host(target.url) and (pids := server_pids(target.url)):
                context.telemetry.follow(pids)


def _reporter(context: RunContext, schedule: Schedule, result: LoadResult) -> Report:
    def report(in_flight: int, seconds: float) -> None:
        rows = result.rows
        parts = [f"{len(rows)} done", f"{in_flight} in flight"]
        if result.failures:
            parts.append(f"{result.failures.total()} failed")
        if result.output_tokens:
            parts.append(format_quantity(result.output_tokens / seconds, "tokens/s"))
        if ttfts := sorted(filter(None, (row.ttft_seconds for row in rows[-_RECENT_ROWS:]))):
            parts.append(f"TTFT {format_quantity(ttfts[len(ttfts) // 2], 'seconds')}")
        share = max(len(rows) / schedule.requests, seconds / schedule.last_send_seconds)
        context.progress(min(999, int(1000 * share)), 1000, ", ".join(parts))

    return report


def _add_load(
    settings: ServingSettings, schedule: Schedule, result: LoadResult, results: Results
) -> None:
    if settings.concurrency:
        results.add({"offered_concurrency": settings.concurrency})
    if settings.rate:
        results.add({"offered_requests_per_second": settings.rate})
    elif schedule.due_seconds is not None and (seconds := float(schedule.due_seconds[-1])):
        results.add({"offered_requests_per_second": (schedule.requests - 1) / seconds})
    results.add({"client_cpu_ratio": result.cpu_ratio})
    if lag := result.lag.stat(counted=False):
        results.add({"client_lag_seconds": lag})
    if result.resent:
        results.params["resent_requests"] = result.resent
    if settings.dataset:
        results.params["dataset_entries"] = len(read_dataset(settings.dataset).entries)
    results.params["repeats_prompts"] = bool(settings.dataset) or settings.seed is not None
    if settings.dataset and not settings.output_tokens:  # a data set's lengths are only limits
        results.params.pop("asked_output_tokens", None)


def _add_server_figures(server: ServerMetrics, result: LoadResult, results: Results) -> None:
    open_seconds = sum(r.ended_at - r.sent_at for r in result.rows if r.sent_at is not None)
    figures, problem = server.figures(
        len(result.rows) - result.failures.total(),
        open_seconds / results.params.get("measured_seconds", 1),
        overlapped=(results.value("peak_concurrency") or 0) > 1,
    )
    results.add({k: v for k, v in figures.items() if k not in results.metrics})
    if problem:
        results.params["server_metrics_problem"] = problem


def _add_failures(result: LoadResult, results: Results) -> None:
    if result.failures:
        results.params["failures"] = dict(result.failures.most_common())
        results.params["failure_examples"] = result.failure_examples
