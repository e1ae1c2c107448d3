"""The routes that are open to whoever can reach the port, and the application as a whole."""

import asyncio
import time
from collections.abc import AsyncIterator
from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.config.options import Config
from rigscope_exporter.health.monitor import Monitor
from rigscope_exporter.metrics.deployments import DEPLOYMENT_METRICS, deployment_series
from rigscope_exporter.metrics.hardware import HARDWARE_METRICS, moving_series, steady_series
from rigscope_exporter.metrics.health import health_series
from rigscope_exporter.metrics.render import CONTENT_TYPE, Renderer
from rigscope_exporter.probes.readings import Reading, Report, Snapshot
from rigscope_exporter.records.record import MAX_RECORD_BYTES
from rigscope_exporter.sampling.sampler import Sampler
from rigscope_exporter.usage.meter import UsageMeter
from rigscope_exporter.web.access import AccessRule
from rigscope_exporter.web.api import RefusedError, guarded, json_response
from rigscope_exporter.web.archive import Archive
from rigscope_exporter.web.compression import PrefixGzip
from rigscope_exporter.web.deployments_api import DeploymentsApi
from rigscope_exporter.web.page import render_page
from rigscope_exporter.web.runs_api import RunsApi
from rigscope_exporter.web.security import WebSecurity

_LOG_IN = {
    "error": "This exporter needs a password. To push runs, set the same RIGSCOPE_TOKEN "
    "for the exporter and the runner."
}
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}


def make_app(
    config: Config, sampler: Sampler, archive: Archive, security: WebSecurity
) -> web.Application:
    views = _Views(config, sampler, archive)
    rule = AccessRule(config.token, config.web_published_address)

    @web.middleware
    async def secure(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "")
        exempt = request.path == "/-/healthy" or rule.has_token(given)
        if security.passwords and not exempt and not await security.passwords.accept(given):
            response: web.StreamResponse = json_response(_LOG_IN, HTTPStatus.UNAUTHORIZED)
            response.headers["WWW-Authenticate"] = 'Basic realm="rigscope"'
        else:
            response = await handler(request)
        response.headers.update(security.headers)
        return response

    middlewares = [secure] if security.passwords or security.headers else []
    app = web.Application(client_max_size=MAX_RECORD_BYTES + 1, middlewares=middlewares)
    app.add_routes(
        [
            web.get("/", views.page),
            web.get("/metrics", views.metrics),
            web.get("/-/healthy", views.healthy),
            web.get("/api/v1/snapshot", views.snapshot),
            web.get("/api/v1/health", views.health),
            web.delete("/api/v1/health/{check}", guarded(rule, views.clear)),
            *RunsApi(archive, rule).routes(),
            *DeploymentsApi(archive, rule).routes(),
        ]
    )
    app.cleanup_ctx.extend([views.watch_health, views.count_usage])
    return app


class _Views:
    def __init__(self, config: Config, sampler: Sampler, archive: Archive) -> None:
        self._config, self._sampler, self._archive = config, sampler, archive
        metrics = HARDWARE_METRICS | {metric.name: metric for metric in DEPLOYMENT_METRICS}
        self._renderer = Renderer(metrics.__getitem__)
        self._gzip = PrefixGzip()
        self._monitor = Monitor(config.probe_settings())
        self._usage = UsageMeter(config.probe_settings(), config.path_allocations)
        self._scraped_at = 0.0
        self._usage_timer: asyncio.TimerHandle | None = None

    async def healthy(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def metrics(self, request: web.Request) -> web.Response:
        await self._archive.refresh()
        results = self._archive.window.exposition
        states = self._states()
        deployments = deployment_series(self._archive.deployments.current(), time.time())
        self._scraped_at = time.monotonic()
        health = health_series(self._monitor.update(states))
        # While scrapes come at every reading, the timer need not wake the process as well.
        self._count_usage(states, 1.2 * self._config.sample_interval)
        owners, usage = self._usage.series()
        texts = self._renderer.render(
            [*steady_series(states, self._config), *health, *deployments, *owners],
            [*moving_series(states), *usage],
        )
        headers = {"Content-Type": CONTENT_TYPE}
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            body = self._gzip.compress([results, *texts])
            headers["Content-Encoding"] = "gzip"
        else:
            body = b"".join([results, *texts])
        return web.Response(body=body, headers=headers)

    async def page(self, _: web.Request) -> web.Response:
        await self._archive.refresh()
        states = self._states()
        html = render_page(
            self._config,
            states,
            self._monitor.update(states),
            self._archive.window.latest,
            self._archive.deployments.current(),
        )
        return web.Response(text=html, content_type="text/html", headers=_PAGE_HEADERS)

    async def snapshot(self, _: web.Request) -> web.Response:
        clocks = {"wall_time": time.time(), "monotonic": time.monotonic()}
        states = self._states()
        probes = {
            name: _public(report)
            for name, report in states.items()
            if name != "store" and report.reason != "disabled"
        }
        found = {"probes": probes, "health": self._monitor.update(states)}
        return json_response({"hostname": self._config.hostname, **clocks, **found})

    async def health(self, _: web.Request) -> web.Response:
        return json_response(self._monitor.update(self._states()))

    async def clear(self, request: web.Request) -> web.Response:
        self._monitor.recheck(self._states())
        try:
            return json_response({"cleared": self._monitor.clear(request.match_info["check"])})
        except UsageError as error:
            raise RefusedError(HTTPStatus.BAD_REQUEST, str(error)) from None

    async def watch_health(self, _: web.Application) -> AsyncIterator[None]:
        """Stores events and follows counters even while nobody scrapes."""
        period = self._config.probe_settings().slow_seconds / 2

        async def watch() -> None:
            while True:
                if time.monotonic() - self._scraped_at > period / 2:
                    self._monitor.update(self._states())
                await asyncio.sleep(period)

        task = asyncio.create_task(watch())
        yield
        task.cancel()
        self._monitor.update(self._states())

    async def count_usage(self, _: web.Application) -> AsyncIterator[None]:
        """At every reading, so that a process which runs between two scrapes is counted."""
        self._count_usage()
        yield
        if self._usage_timer:
            self._usage_timer.cancel()

    def _count_usage(self, states: Snapshot | None = None, next_seconds: float = 0) -> None:
        if self._usage_timer:
            self._usage_timer.cancel()
        self._usage_timer = asyncio.get_running_loop().call_later(
            next_seconds or self._config.sample_interval, self._count_usage
        )
        self._usage.update(states or self._sampler.snapshot())

    def _states(self) -> Snapshot:
        """The state of every probe, even a disabled one. The store is listed as a probe too."""
        return self._sampler.snapshot() | {"store": self._archive.report()}


def _public(report: Report) -> Report:
    """Each device with one list of samples, and without its process ids."""
    devices = [
        Reading(
            d.labels,
            d.monotonic,
            [*d.samples, *d.slow_samples, *d.events],
            error=d.error,
            unread=d.unread,
        )
        for d in report.devices
    ]
    return msgspec.structs.replace(report, devices=devices)
