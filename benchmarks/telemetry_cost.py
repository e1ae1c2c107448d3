"""What a run's telemetry costs on 8 simulated GPUs and 8 HCAs.

    python -m benchmarks.telemetry_cost [--seconds 60] [--samples 86400]

It exits 1 if a target is missed. Run it on a quiet machine.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.rig import Rig, check
from benchmarks.scrape_cost import Family
from rigscope.telemetry.overall import Recording
from rigscope.telemetry.selection import GpuSelection
from rigscope.telemetry.session import Session
from rigscope_exporter.probes.base import ProbeSettings
from tests.rig.fleet import traffic

# Faster than any flag allows, so that a day's samples take minutes.
_SHORT_INTERVAL_SECONDS = 0.004


@contextmanager
def _recording(rig: Rig, name: str, interval_seconds: float) -> Iterator[tuple[Session, Family]]:
    """The real recorder, following a process that is on every GPU."""
    settings = ProbeSettings(sysfs=str(rig.sysfs), interval_seconds=interval_seconds)
    with subprocess.Popen(["sleep", "86400"]) as workload:
        os.environ.update(rig.env, FAKENVML_PIDS=f"all:{workload.pid}")
        try:
            with Session(rig.folder / name, settings) as session:
                session.follow([workload.pid])
                session.begin()
                (recorder,) = (p for p in psutil.Process().children() if p.pid != workload.pid)
                yield session, Family(recorder.pid)
        finally:
            workload.kill()


def cpu_share(rig: Rig, seconds: int) -> Iterator[bool]:
    with _recording(rig, "steady", 1) as (_, recorder):
        time.sleep(3)
        before = recorder.cpu_seconds()
        time.sleep(seconds)
        percent = 100 * (recorder.cpu_seconds() - before) / seconds
    yield check("CPU at one sample a second, % of a core", percent, 1)


def flat_memory(rig: Rig, samples: int) -> Iterator[bool]:
    sizes, count = [], 0
    with (
        _recording(rig, "day", _SHORT_INTERVAL_SECONDS) as (session, recorder),
        session.path.open("rb") as file,
    ):
        for tenth in range(1, 11):
            while count < samples * tenth / 10:
                time.sleep(0.5)
                count += file.read().count(b"\n")
            sizes.append(recorder.pss_mebibytes())
    print("PSS after each tenth, MiB:", *(f"{size:.1f}" for size in sizes))
    print(f"{count:,} samples, {session.path.stat().st_size / count / 1000:.1f} kB each")
    yield check("Growth of the recorder, MiB", sizes[-1] - sizes[0], 2)

    peak_before, started = _peak_mebibytes(), time.monotonic()
    Recording(session.path, _SHORT_INTERVAL_SECONDS, GpuSelection())
    print(f"Summarised in {time.monotonic() - started:.0f} s")
    yield check("Growth of the runner meanwhile, MiB", _peak_mebibytes() - peak_before, 2)


def _peak_mebibytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--samples", type=int, default=86_400, help="0 skips that part")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        with traffic(rig.sysfs):
            results = list(cpu_share(rig, options.seconds))
            results += flat_memory(rig, options.samples) if options.samples else ()
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
