"""`rigscope.announce`: the part that lives in the host program.

It only copies the host's data and pipes it to a helper process. Drivers, sockets and heavy imports
stay over there, where they cannot stall the host, crash it, or be caught half done by its fork.
"""

import logging
import os
import signal
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from rigscope.servers.configs.facts import model_facts
from rigscope.servers.configs.objects import plain
from rigscope.system.harmless_text import harmless_config
from rigscope.system.subprocesses import Inbox, start_helper, tell

DEFAULT_INTERVAL_SECONDS = 600.0

_MOST_KEYS = 199
_FORWARD_SECONDS = (0.05, 1.0)  # least, most

log = logging.getLogger("rigscope")


def do_not_track(environ: Mapping[str, str] = os.environ) -> bool:
    return environ.get("DO_NOT_TRACK", "").strip().lower() not in {"", "0", "false", "no", "off"}


class Handle:
    """A deployment that is being announced. No method raises."""

    def __init__(self) -> None:
        self._runtime: dict[Any, object] = {}
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._owner = os.getpid()

    def set(self, key: str, value: object) -> None:
        """Runtime data for the next heartbeat. Numbers become `deployment_value` series."""
        with suppress(Exception):
            if key in self._runtime or len(self._runtime) < _MOST_KEYS:
                self._runtime[key] = value

    def close(self, timeout: float = 2.0) -> None:
        """Says goodbye, and waits up to `timeout` seconds for that to be delivered."""
        with suppress(Exception):
            if self._thread and os.getpid() == self._owner:  # a forked worker's copy is inert
                self._closing.set()
                self._thread.join(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, settings: dict[str, Any], config: object, extra: object) -> None:
        self._thread = threading.Thread(
            target=self._run, args=(settings, config, extra), name="rigscope", daemon=True
        )
        self._thread.start()

    def _run(self, settings: dict[str, Any], config: object, extra: object) -> None:
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE})  # the host may let it kill
            least, most = _FORWARD_SECONDS
            period = min(max(settings["interval_seconds"] / 2, least), most)
            copies = {
                "model": model_facts(config),
                "config": harmless_config(plain(config)),
                "extra": plain(extra),
            }
            with start_helper("rigscope.tools.announce.helper") as helper:
                helper.wait()  # it leaves a grandchild, for whom the host's own wait() never waits
                if helper.stdin and helper.stdout:
                    orders, replies = helper.stdin.fileno(), Inbox(helper.stdout.fileno())
                    self._converse(orders, replies, settings | copies, period)
        except Exception as error:  # noqa: BLE001 - the host must never see it
            log.warning("Announcing has stopped: %s", type(error).__name__)

    def _converse(self, orders: int, replies: Inbox, first: dict[str, Any], period: float) -> None:
        """News goes out even when there is none: it shows that the host has not frozen."""
        tell(orders, first | {"runtime": plain(self._runtime.copy())})
        while not self._closing.wait(period):
            while problem := replies.next(0):
                log.warning("Not announced: %s", problem)
            tell(orders, {"runtime": plain(self._runtime.copy())})
        tell(orders, {"runtime": plain(self._runtime.copy()), "closing": True})
        with suppress(EOFError):  # the helper has ended
            while problem := replies.next():
                log.warning("Not announced: %s", problem)


def announce(  # noqa: PLR0913 - all but the name are optional
    name: str,
    config: object = None,
    extra: object = None,
    *,
    source: str = "python",
    interval: float = DEFAULT_INTERVAL_SECONDS,
    push: str | None = None,
) -> Handle:
    """Tells your own exporter that this model server runs, now and every `interval` seconds.

    It returns at once and never raises. `config` is any dict, dataclass or object. `push` is the
    exporter, by default RIGSCOPE_PUSH_URL or the local one. With DO_NOT_TRACK set it does nothing.
    """
    handle = Handle()
    try:
        if not do_not_track():
            names = {"name": plain(str(name)), "source": plain(str(source)), "push": push}
            handle._start(names | {"interval_seconds": float(interval)}, config, extra)  # noqa: SLF001
    except Exception as error:  # noqa: BLE001 - the host must never see it
        log.warning("Cannot announce: %s", type(error).__name__)
    return handle
