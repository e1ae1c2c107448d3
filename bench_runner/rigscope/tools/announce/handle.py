"""`rigscope.announce`: the part that runs in the host, which is the user's own program.

It only copies the host's data and sends it to a helper process. Drivers, HTTP and large imports
stay in the helper, where they cannot stall the host, crash it, or be disturbed when it forks.
"""

import json
import logging
import os
import signal
import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any, Self

from rigscope.servers.configs.facts import model_facts
from rigscope.servers.configs.objects import plain
from rigscope.system.harmless_text import harmless_config
from rigscope.tools.announce.messages import Start, Subject, Update
from rigscope_exporter.common.children import Child

DEFAULT_INTERVAL_SECONDS = 600.0

_MOST_KEYS = 199
_UPDATE_SECONDS = (0.05, 1.0)  # the shortest and longest time between updates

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
        """Sends the closing message, and waits up to `timeout` seconds for its delivery."""
        with suppress(Exception):
            if self._thread and os.getpid() == self._owner:  # not in a forked worker
                self._closing.set()
                self._thread.join(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self, start: Start) -> None:
        self._thread = threading.Thread(
            target=self._run, args=[start], name="rigscope", daemon=True
        )
        self._thread.start()

    def _run(self, start: Start) -> None:
        """The subject in `start` still holds the host's own objects. They are copied here."""
        try:
            # The host may have restored SIGPIPE's default action, which ends the process.
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE})
            name, source, _, config, extra, *_ = start.subject
            parts = [
                name,
                source,
                model_facts(config),
                harmless_config(plain(config)),
                plain(extra),
            ]
            subject = Subject(*_builtin_types(parts))
            helper: Child[Start | Update, str] = Child("rigscope.tools.announce.helper")
            with closing(helper):
                helper.process.wait()  # it forks and exits at once, and the fork does the work
                helper.send(start._replace(subject=subject, runtime=self._runtime_copy()))
                self._send_updates(helper, start.interval_seconds)
        except Exception as error:  # noqa: BLE001 - the host must never see it
            log.warning("Announcing has stopped: %s", type(error).__name__)

    def _send_updates(self, helper: Child[Start | Update, str], interval_seconds: float) -> None:
        least, most = _UPDATE_SECONDS
        while not self._closing.wait(min(max(interval_seconds / 2, least), most)):
            while problem := helper.receive(0):
                log.warning("Not announced: %s", problem)
            helper.send(Update(self._runtime_copy()))
        helper.send(Update(self._runtime_copy(), is_closing=True))
        with suppress(EOFError):  # the helper has ended
            while problem := helper.receive():
                log.warning("Not announced: %s", problem)

    def _runtime_copy(self) -> Any:
        return _builtin_types(plain(self._runtime.copy()))


def _builtin_types(data: object) -> Any:
    """The host's subclass of `str` or `float` would make the helper import the host's modules."""
    return json.loads(json.dumps(data))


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
            subject = Subject(plain(str(name)), plain(str(source)), {}, config, extra)
            url = None if push is None else _builtin_types(push)
            handle._start(Start(subject, float(interval), url, {}))  # noqa: SLF001
    except Exception as error:  # noqa: BLE001 - the host must never see it
        log.warning("Cannot announce: %s", type(error).__name__)
    return handle
