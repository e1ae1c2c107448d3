"""Runs the store on its own thread, so that a slow disk does not delay a scrape."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from rigscope_exporter.config.options import Config
from rigscope_exporter.metrics.window import ResultsWindow
from rigscope_exporter.probes.readings import Report
from rigscope_exporter.records.record import Document
from rigscope_exporter.store.database import Database, StoreError
from rigscope_exporter.store.deployments import Registry
from rigscope_exporter.store.runs import Store

_T = TypeVar("_T")
_REFRESH_WAIT_SECONDS = 1.0
_QUEUE_SECONDS = 3.0
_FIX = "Pushes are refused, and the runs stay on the runner. Check the disk and --storage.path."

log = logging.getLogger(__name__)


class Archive:
    def __init__(self, config: Config) -> None:
        self._database = Database(Path(config.storage_path), config.waits.store_lock_seconds)
        self._store = Store(self._database)
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="store")
        self._refreshing: asyncio.Future[None] | None = None
        self._problems: dict[str, str] = {}  # by activity, as reads can work while writes fail
        self.window = ResultsWindow(self._store, config.results_max_cases, config.results_max_runs)
        self.deployments = Registry(self._database, config.deployments_expire_seconds)

    def report(self) -> Report:
        problem = next(iter(self._problems.copy().values()), None)
        if problem:
            return Report("error", f"{problem}. {_FIX}", time.monotonic())
        return Report("ok", "", time.monotonic())

    async def put(self, document: Document) -> bool:
        """True if the run is new, False if it replaced one."""

        def put() -> bool:
            replaced = self._store.put(document)
            self.window.forget(document.record.run_id, document.record.case_key, replaced)
            return replaced is None

        return await self.submit("write", put)

    async def delete(self, run_id: str) -> bool:
        def delete() -> bool:
            case = self._store.delete(run_id)
            self.window.forget(run_id, case)
            return case is not None

        return await self.submit("write", delete)

    async def get(self, run_id: str) -> bytes | None:
        return await self.submit("read", lambda: self._store.get(run_id))

    async def page(
        self, filters: Mapping[str, str], limit: int, offset: int
    ) -> tuple[list[bytes], int]:
        return await self.submit("read", lambda: self._store.page(filters, limit, offset))

    async def refresh(self) -> None:
        """Brings `window` up to date, unless the store is slow or broken."""
        wanted = self.window.is_stale or self._problems
        if wanted and (not self._refreshing or self._refreshing.done()):
            self._refreshing = self.submit("refresh", self._refresh)
            self._refreshing.add_done_callback(lambda done: done.cancelled() or done.exception())
        if self._refreshing and not self._refreshing.done() and not self._problems:
            await asyncio.wait([self._refreshing], timeout=_REFRESH_WAIT_SECONDS)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._database.close()

    def submit(self, activity: str, work: Callable[[], _T]) -> asyncio.Future[_T]:
        """Runs the work on the store's thread. `activity` is "read", "write" or "refresh"."""
        asked = time.monotonic()

        def watched() -> _T:
            # While the store is locked, queued requests fail at once and do not each wait in turn.
            if activity in self._problems and time.monotonic() - asked > _QUEUE_SECONDS:
                raise StoreError(self._problems[activity])
            try:
                result = work()
            except StoreError as error:
                if self._problems.get(activity) != str(error):
                    log.error("store: %s. %s", error, _FIX)  # noqa: TRY400 - no traceback needed
                self._problems[activity] = str(error)
                raise
            self._problems.pop(activity, None)
            return result

        return asyncio.wrap_future(self._thread.submit(watched))

    def _refresh(self) -> None:
        if self.window.is_stale or "read" in self._problems:
            if not self.deployments.is_loaded:
                self.deployments.load()
            self.window.refresh()
            self._problems.pop("read", None)
        if "write" in self._problems:  # so that the probe recovers without waiting for a push
            with suppress(StoreError):
                self._database.try_writing()
                del self._problems["write"]
                self.window.forget_all()  # the file may have been replaced
                self.deployments.is_loaded = False
