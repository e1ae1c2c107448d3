"""One serving run: warm-up, load, figures."""

import time
import zlib
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import requests
import uvloop

from rigscope.run.context import RunContext
from rigscope.run.results import Results
from rigscope.servers.engines import ask_server
from rigscope.servers.locality import remote_host, server_pids
from rigscope.system import interrupts
from rigscope.system.errors import RunFailedError
from rigscope.workloads.serving.figures import add_figures
from rigscope.workloads.serving.inputs.dataset import read_dataset
from rigscope.workloads.serving.inputs.prompts import Prompts
from rigscope.workloads.serving.inputs.tokenizer import token_counter
from rigscope.workloads.serving.load.driver import LOST_SERVER, Driver
from rigscope.workloads.serving.load.refusals import is_final
from rigscope.workloads.serving.load.schedule import Schedule, measured_schedule, warmup_schedule
from rigscope.workloads.serving.load.target import Target
from rigscope.workloads.serving.replies import Replies
from rigscope.workloads.serving.samples import appending
from rigscope.workloads.serving.server_metrics import ServerMetrics
from rigscope.workloads.serving.settings import ServingSettings
from rigscope.workloads.serving.values import parse_body, parse_slo
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.units import format_quantity

_RECENT_ROWS = 100


def measure(settings: ServingSettings, context: RunContext) -> Results:
    with context.measuring() as results:
        _measure(settings, context, results)
    return results


def _measure(settings: ServingSettings, context: RunContext, results: Results) -> None:
    target = Target(settings)
    target.find_address()
    _describe(settings, target, context, results)
    # With the case, so that the steps of a seeded sweep do not find each other's prompts cached.
    entropy = (
        None if settings.seed is None else [settings.seed, zlib.crc32(settings.case().encode())]
    )
    prompt_seed, arrival_seed = np.random.SeedSequence(entropy).spawn(2)
    prompts, random = Prompts(settings, prompt_seed), np.random.default_rng(arrival_seed)
    count_tokens = token_counter(settings.tokenizer) if settings.tokenizer else None

    if settings.warmup:
        replies = Replies(count_tokens, target.conceal, "warmup")
        driver = Driver(target, warmup_schedule(settings, random), prompts.warmup(), replies)
        _warm_up(settings, driver, replies, context, results)
        for row in sorted(replies.rows, key=lambda row: row.request):
            if row.asked_prompt_tokens and row.prompt_tokens:
                prompts.learn(row.asked_prompt_tokens, row.prompt_tokens)
                break

    replies, schedule = Replies(count_tokens, target.conceal), measured_schedule(settings, random)
    driver = Driver(target, schedule, prompts.measured(), replies)
    with interrupts.held():
        with ServerMetrics(target) as server, appending(replies.rows, context.keep_samples):
            context.telemetry.begin()
            uvloop.run(driver.run(_reporter(context, schedule, replies)))
            context.telemetry.end()
        slo = parse_slo(settings.slo) if settings.slo else {}
        if slo:
            results.params |= {"slo": settings.slo, "slo_attainment": settings.slo_attainment}
        waited = driver.paused_until_seconds if settings.duration and not driver.stop_reason else 0
        add_figures(results, replies, slo, driver.unsent, min(waited, driver.seconds))
        _add_load(settings, schedule, driver, results)
        _add_server_figures(server, replies, results)
        _add_failures(replies, results)
    failed, count = replies.failures.total(), len(replies.rows)
    if failed and (
        failed / count > settings.max_error_rate or failed == count or driver.stop_reason
    ):
        raise _failure(replies, driver.stop_reason)


def _warm_up(
    settings: ServingSettings,
    driver: Driver,
    replies: Replies,
    context: RunContext,
    results: Results,
) -> None:
    with interrupts.held(), appending(replies.rows, context.keep_samples):
        uvloop.run(driver.run(lambda *_: context.progress(0, 1, "warming up")))
    reason = driver.stop_reason
    if all(map(is_final, replies.rows)):
        # Its prompts are made up, so the server may yet take those of a data set.
        reason = None if settings.dataset else "The server refused the warm-up."
    if reason:
        results.add({"requests_failed": replies.failures.total()})
        _add_failures(replies, results)
        raise _failure(replies, reason)
    if (seconds := driver.paused_until_seconds - driver.seconds) > settings.timeout:
        raise _failure(replies, f"The server asked for a wait of {seconds:.0f} s, over --timeout.")
    time.sleep(max(0.0, seconds))


def _describe(
    settings: ServingSettings, target: Target, context: RunContext, results: Results
) -> None:
    if settings.extra_body:
        results.params["extra_body"] = parse_body(settings.extra_body)
    with suppress(requests.RequestException, UsageError), target.session() as session:
        if facts := ask_server(session, target.url, settings.model)[0]:
            results.params["server"] = facts
            # What answers as no known engine may be a router, with the work done elsewhere.
            if not remote_host(target.url) and (pids := server_pids(target.url)):
                context.telemetry.follow(pids)


def _reporter(
    context: RunContext, schedule: Schedule, replies: Replies
) -> Callable[[Driver, float], None]:
    def report(driver: Driver, seconds: float) -> None:
        rows = replies.rows
        parts = [f"{len(rows)} done", f"{len(driver.pool.in_flight)} open"]
        if replies.failures:
            parts.append(f"{replies.failures.total()} failed")
        if replies.output_tokens:
            parts.append(format_quantity(replies.output_tokens / seconds, "tokens/s"))
        if firsts := sorted(filter(None, (row.ttft_seconds for row in rows[-_RECENT_ROWS:]))):
            parts.append(f"TTFT {format_quantity(firsts[len(firsts) // 2], 'seconds')}")
        share = max(len(rows) / schedule.requests, seconds / schedule.last_send_seconds)
        context.progress(min(999, int(1000 * share)), 1000, ", ".join(parts))

    return report


def _add_load(
    settings: ServingSettings, schedule: Schedule, driver: Driver, results: Results
) -> None:
    if settings.concurrency:
        results.add({"offered_concurrency": settings.concurrency})
    if settings.rate:
        results.add({"offered_requests_per_second": settings.rate})
    elif schedule.due_seconds is not None and (seconds := float(schedule.due_seconds[-1])):
        results.add({"offered_requests_per_second": (schedule.requests - 1) / seconds})
    results.add({"client_cpu_ratio": driver.cpu_ratio})
    if lag := driver.lag.stat(counted=False):
        results.add({"client_lag_seconds": lag})
    if driver.pool.resent:
        results.params["resent_requests"] = driver.pool.resent
    if settings.dataset:
        results.params["dataset_entries"] = len(read_dataset(settings.dataset).entries)
    results.params["repeats_prompts"] = bool(settings.dataset) or settings.seed is not None
    if settings.dataset and not settings.output_tokens:  # there a length is only a ceiling
        results.params.pop("asked_output_tokens", None)


def _add_server_figures(server: ServerMetrics, replies: Replies, results: Results) -> None:
    open_seconds = sum(r.ended_at - r.sent_at for r in replies.rows if r.sent_at is not None)
    figures, problem = server.figures(
        len(replies.rows) - replies.failures.total(),
        open_seconds / results.params.get("measured_seconds", 1),
        overlapped=(results.value("peak_concurrency") or 0) > 1,
    )
    results.add({k: v for k, v in figures.items() if k not in results.metrics})
    if problem:
        results.params["server_metrics_problem"] = problem


def _add_failures(replies: Replies, results: Results) -> None:
    if replies.failures:
        results.params["failures"] = dict(replies.failures.most_common())
        results.params["failure_examples"] = replies.examples


def _failure(replies: Replies, stop_reason: str | None) -> RunFailedError:
    failed, count = replies.failures.total(), len(replies.rows)
    cause, _ = replies.failures.most_common(1)[0]
    causes = ", ".join(f"{number} {name}" for name, number in replies.failures.most_common())
    sentences = (
        LOST_SERVER if replies.failures["connect"] == count else stop_reason,
        f"{failed} of {count} requests failed ({causes}).",
        f"{cause}: {replies.examples[cause].rstrip('.')}.",
    )
    return RunFailedError(" ".join(filter(None, sentences)))
