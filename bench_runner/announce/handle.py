"""`rigscope.announce`: the part that lives in the host program.

It only copies the host's data and pipes it to a helper process. Drivers, sockets and heavy imports
stay over there, where they cannot stall the host, crash it, or be caught half done by its fork.
"""

import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

from bench_runner.announce.facts import model_facts
from bench_runner.announce.objects import plain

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
            least, most = _FORWARD_SECONDS
            period = min(max(settings["interval_seconds"] / 2, least), most)
            copies = {"model": model_facts(config), "config": plain(config), "extra": plain(extra)}
            del config, extra  # or this thread would keep them alive
            with _start_helper() as helper:
                sent = plain(self._runtime.copy())
                _tell(helper, settings | copies | {"runtime": sent})
                while not self._closing.wait(period):
                    if (runtime := plain(self._runtime.copy())) != sent:
                        _tell(helper, {"runtime": (sent := runtime)})
                _tell(helper, {"runtime": plain(self._runtime.copy()), "closing": True})
        except Exception as error:  # noqa: BLE001 - the host must never see it
            log.warning("Announcing has stopped: %s", type(error).__name__)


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


def _start_helper() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "bench_runner.announce.helper", str(os.getpid())],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        stdin=subprocess.PIPE,
        # Not the host's own streams: whoever reads those would wait for the helper to end.
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )


def _tell(helper: subprocess.Popen[bytes], news: dict[str, Any]) -> None:
    assert helper.stdin  # noqa: S101 - for the type checker
    data = json.dumps(news).encode() + b"\n"
    while data:
        data = data[helper.stdin.write(data) :]
