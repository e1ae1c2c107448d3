"""Records this node at a fixed interval, in the format of a run's telemetry."""

import math
import os
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import BinaryIO, Protocol

import msgspec

from rigscope.telemetry.lines import LOCAL, Line, UnchangedCounters, add_plain_fields, fill
from rigscope.telemetry.machine import FIRST_READING_SECONDS
from rigscope_exporter.probes.base import ProbeSettings
from rigscope_exporter.probes.readings import Snapshot
from rigscope_exporter.probes.registry import PROBES
from rigscope_exporter.sampling.sampler import Sampler

_LONGEST_WAIT_SECONDS = 1.5
_THOROUGH_FROM_SECONDS = 0.5  # reading every error counter takes too long for a shorter interval


class Clock(Protocol):
    """The part of the `time` module that sampling uses."""

    def time(self) -> float: ...
    def monotonic(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


def open_for_appending(path: Path) -> BinaryIO:
    """Unbuffered, and on a new line even if the last sampler was killed in the middle of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_cut = False
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as earlier:
            earlier.seek(-1, os.SEEK_END)
            is_cut = earlier.read() != b"\n"
    file = path.open("ab", buffering=0)
    if is_cut:
        file.write(b"\n")
    return file


def samples(
    settings: ProbeSettings,
    interval_seconds: float,
    seconds: float,
    on_start: Callable[[Snapshot], None],
    clock: Clock = time,
) -> Generator[tuple[int, bytes], None, None]:
    """Each line with its tick number. A missed tick is skipped, so later ones stay on time."""
    background = msgspec.structs.replace(
        settings, interval_seconds=max(1, interval_seconds), brief=True
    )
    with Sampler(background, PROBES) as sampler:
        on_start(sampler.first_snapshot(FIRST_READING_SECONDS))
        start, tick, unchanged = clock.monotonic(), 0, UnchangedCounters()
        last = ticks_in(seconds, interval_seconds)
        while tick <= last:
            clock.sleep(max(0.0, start + tick * interval_seconds - clock.monotonic()))
            line = Line(LOCAL, settings.hostname, clock.time(), clock.monotonic())
            line.mark = "begin" if tick == 0 else "end" if tick == last else None
            thorough = interval_seconds >= _THOROUGH_FROM_SECONDS or tick == last
            sampler.refresh(min(0.8 * interval_seconds, _LONGEST_WAIT_SECONDS), slow=thorough)
            line = unchanged.drop(add_plain_fields(fill(line, sampler.snapshot())))
            yield tick, _encode(line)
            tick = max(tick + 1, round((clock.monotonic() - start) / interval_seconds))


def ticks_in(seconds: float, interval_seconds: float) -> int:
    return math.floor(seconds / interval_seconds + 1e-9)


def _encode(line: Line) -> bytes:
    """Always writes `gpus` and `hcas`, even if empty, because users' scripts read them."""
    fields = (
        line if line.gpus and line.hcas else {"hcas": {}, "gpus": []} | msgspec.to_builtins(line)
    )
    return msgspec.json.encode(fields) + b"\n"
