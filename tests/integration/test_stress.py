"""Kills and soaks the real programs. `make stress` runs the long form of each."""

import itertools
import random
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
import requests

from tests.rig import fakesys
from tests.rig.exporter import a_record
from tests.rig.processes import (
    COMMANDS,
    eventually,
    is_gone,
    records_of,
    rigscope,
    running,
)

LONG = [pytest.mark.stress, pytest.mark.timeout(1800)]
FAULTS = ({"HANG": 3}, {"LOST": 5}, {"GPUS": 6}, {"HANG": "all"}, {"HANG": 1, "HANG_GLOBAL": 1})


@pytest.mark.parametrize("kills", [3, pytest.param(100, marks=LONG)])
def test_no_acknowledged_push_is_lost_to_kill_9(exporter, kills):
    acknowledged, stopping, numbers, rng = (
        {},
        threading.Event(),
        itertools.count(),
        random.Random(0),
    )

    def push():
        while not stopping.wait(0.02):
            number = next(numbers)
            with suppress(requests.RequestException):
                if exporter.put(a_record(f"run-{number}", value=number + 2)).ok:
                    acknowledged[f"run-{number}"] = number + 2

    with ThreadPoolExecutor(4) as pool:
        pushers = [pool.submit(push) for _ in range(4)]
        try:
            for _ in range(kills):
                before = len(acknowledged)
                eventually(lambda before=before: len(acknowledged) > before)
                time.sleep(rng.uniform(0, 0.1))
                exporter.kill()
                exporter.start()
        finally:
            stopping.set()

    assert [pusher.result() for pusher in pushers] == [None] * 4
    for run_id, value in acknowledged.items():
        record = exporter.get(f"/api/v1/runs/{run_id}").json()
        assert record["metrics"]["output_tokens_per_second"]["value"] == value


@pytest.mark.parametrize("kills", [2, pytest.param(50, marks=LONG)])
def test_a_killed_runner_loses_no_finished_run_and_leaves_nothing_running(
    exporter, fake_ollama, tmp_path, data_dir, kills
):
    lengths, rng = range(8, 60), random.Random(0)
    command = [COMMANDS / "rigscope", "ollama", "--repeats=1", f"--push={exporter.url}"]

    for _ in range(kills):
        with running([*command, "--output-tokens", *lengths], tmp_path / "log") as runner:
            before = len(exporter.run_ids())
            eventually(lambda before=before: len(exporter.run_ids()) > before)
            time.sleep(rng.uniform(0, 0.7))
            helpers = psutil.Process(runner.pid).children(recursive=True)
            runner.kill()
            eventually(lambda helpers=helpers: all(map(is_gone, helpers)))

    finished = {path.parent.name for path in data_dir.glob("runs/*/run.json")}
    assert set(exporter.run_ids()) <= finished
    assert {record["run_id"] for record in records_of("runs", "--limit=1000")} == finished
    assert "Skipped" not in rigscope("runs", "--limit=1000").stderr


@pytest.mark.stress
@pytest.mark.timeout(1800)
def test_twenty_minutes_of_faults_leave_the_exporter_no_larger(
    start_exporter, sysfs, record_property
):
    exporter = start_exporter("--results.max-runs=50", MOVING=1)
    faults = itertools.cycle(FAULTS)
    process, started, sizes = psutil.Process(exporter.process.pid), time.monotonic(), []

    for number in itertools.count():
        exporter.gpus(MOVING=1, **next(faults))
        for beat in range(8):
            fakesys.advance(sysfs, time.monotonic() - started)
            assert exporter.put(a_record(f"run-{number}-{beat}")).ok
            exporter.scrape()
            time.sleep(1)
        exporter.gpus(MOVING=1)
        exporter.until(lambda scrape: sum(s.value for s in scrape.find("gpu_up")) == 8)
        family = [process, *process.children(recursive=True)]
        with suppress(psutil.NoSuchProcess):
            each = [(p.memory_info().rss >> 10, p.num_threads(), p.num_fds(), 1) for p in family]
            sizes.append([sum(column) for column in zip(*each, strict=True)])
        if time.monotonic() - started > 1200:
            break

    quarter = len(sizes) // 4
    early, late = (
        [statistics.median(column) for column in zip(*part, strict=True)]
        for part in (sizes[quarter : 2 * quarter], sizes[-quarter:])
    )
    record_property("KiB, threads, descriptors, processes", f"{early} -> {late}")
    assert late[0] - early[0] < 2048
    assert all(now <= before + 1 for now, before in zip(late[1:], early[1:], strict=True))
