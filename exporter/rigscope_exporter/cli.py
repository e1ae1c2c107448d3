"""The `rigscope-exporter` command."""

import asyncio
import gc
import logging
import os
import signal
import ssl
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from msgspec.structs import replace

from rigscope_exporter.common.addresses import join_host_port
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.common.limits import raise_file_limit
from rigscope_exporter.common.waits import Waits
from rigscope_exporter.config.options import Config, load_config, mistyped_variables
from rigscope_exporter.sampling.sampler import Sampler
from rigscope_exporter.web.app import make_app
from rigscope_exporter.web.archive import Archive
from rigscope_exporter.web.security import WebSecurity, load_web_security

_FIRST_READING_SECONDS = 1.0
_SHUTDOWN_SECONDS = 1.0
_IDLE_SECONDS = 330.0
_OBJECTS_BETWEEN_COLLECTIONS = 5000  # more than a scrape needs at once
_OPEN_FILES = 10_240  # so that idle connections cannot use up the files that the probes need

log = logging.getLogger(__name__)


def main(waits: Waits | None = None) -> int:
    try:
        config = replace(load_config(sys.argv[1:], os.environ), waits=waits or Waits())
        logging.basicConfig(level=config.log_level, format="%(asctime)s %(levelname)s %(message)s")
        for warning in mistyped_variables(os.environ):
            log.warning("%s", warning)
        allowed = "with the token" if config.token else "from this machine"
        log.info("pushes are accepted only %s", allowed)
        security = load_web_security(config.web_config_file)
        raise_file_limit(_OPEN_FILES)
        asyncio.run(_serve_until_signal(config, security))
    except UsageError as error:
        sys.stderr.write(f"rigscope-exporter: {error}\n")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


async def _serve_until_signal(config: Config, security: WebSecurity) -> None:
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    async with serving(config, security):
        gc.freeze()  # objects made at start-up are never freed, so the collector can skip them
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        await stopping.wait()


@asynccontextmanager
async def serving(config: Config, security: WebSecurity) -> AsyncIterator[None]:
    """Runs the probes and the HTTP server for the length of the block."""
    with Sampler(config.probe_settings()) as sampler:
        sampler.first_snapshot(_FIRST_READING_SECONDS)  # so that the first scrape is complete
        async with _web_server(config, sampler, security):
            yield


@asynccontextmanager
async def _web_server(
    config: Config, sampler: Sampler, security: WebSecurity
) -> AsyncIterator[None]:
    archive = Archive(config)
    app = make_app(config, sampler, archive, security)
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS, keepalive_timeout=_IDLE_SECONDS
    )
    await runner.setup()
    try:
        await _listen(runner, *config.web_listen_address, security.tls)
        await archive.refresh()
        yield
    finally:
        await runner.cleanup()
        archive.close()


async def _listen(runner: web.AppRunner, host: str, port: int, tls: ssl.SSLContext | None) -> None:
    try:
        await web.TCPSite(runner, host or None, port, ssl_context=tls, backlog=1024).start()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise UsageError(
            f"Cannot listen on {join_host_port(host, port)}: {cause}. "
            "Stop the program that uses the port, or choose another --web.listen-address."
        ) from None
    for address in runner.addresses:
        log.info("listening on %s://%s", "https" if tls else "http", join_host_port(*address[:2]))
