"""A probe in a process of its own. A driver can crash, or hang beyond the reach of signals."""

import os
import pkgutil
import sys
import threading
from typing import NoReturn

import msgspec

from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.readings import Report
from rigscope_exporter.sampling.poller import Poller
from rigscope_exporter.sampling.wire import REFRESH_ALL, Encoder

# A process keeps the library that it first loaded, so only a new one can get past these.
NEEDS_NEW_PROCESS = {"version_mismatch", "error"}


def _obey_parent(poller: Poller) -> NoReturn:
    while order := os.read(sys.stdin.fileno(), 1):  # until the parent is gone, even by kill -9
        poller.refresh(slow=order == REFRESH_ALL)
    os._exit(0)


def main(probe_class: str, settings_json: str) -> None:
    """Writes each report to standard output."""
    reports = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # in case the driver prints

    encoder = Encoder()

    def publish(report: Report) -> None:
        try:
            reports.write(encoder.encode(report))
            reports.flush()
        except BrokenPipeError:
            os._exit(0)
        if report.reason in NEEDS_NEW_PROCESS:
            os._exit(0)

    settings = msgspec.json.decode(settings_json, type=ProbeSettings)
    poller = Poller(pkgutil.resolve_name(probe_class)(settings), publish)
    threading.Thread(target=_obey_parent, args=[poller], daemon=True).start()
    poller.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
