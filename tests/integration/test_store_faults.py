"""The running exporter while its store or its clients misbehave."""

import resource
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from tests.rig.exporter import QUICK, Exporter, a_record
from tests.rig.exporter_thread import ExporterThread
from tests.rig.runs import in_the_future

SPEED = "bench_output_tokens_per_second"


@pytest.fixture
def exporter(request, tmp_path, sysfs):
    """Runs on a thread, unless the test asks for a process."""
    kind = getattr(request, "param", ExporterThread)
    flags = (f"--path.sysfs={sysfs}", "--no-collector.nvidia")
    waits = replace(QUICK, store_lock_seconds=0.1)
    with kind(tmp_path / "node", *flags, waits=waits) as exporter:
        yield exporter


as_a_process = pytest.mark.parametrize("exporter", [Exporter], indirect=True)


@contextmanager
def locked(_, path):
    with closing(sqlite3.connect(path, timeout=30)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def full(exporter, _):
    before = resource.prlimit(exporter.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(exporter.process.pid, resource.RLIMIT_FSIZE, (0, before[1]))
    yield
    resource.prlimit(exporter.process.pid, resource.RLIMIT_FSIZE, before)


@contextmanager
def _holding(path, change):
    def overwrite(data):  # never empty in between, or the exporter would make it a new store
        with path.open("r+b") as file:
            file.write(data)

    good = path.read_bytes()
    overwrite(change(good))
    yield
    assert path.read_bytes() == change(good)
    overwrite(good)


def corrupt(_, path):
    return _holding(path, lambda good: b"not a database! " * (len(good) // 16))


def read_only(_, path):
    """Marked so in its header, since root may write to any file. Byte 27 counts changes."""
    return _holding(path, lambda good: good[:18] + b"\3" + good[19:27] + b"\xff" + good[28:])


@pytest.mark.parametrize(
    ("exporter", "fault", "at_start"),
    [
        (ExporterThread, locked, False),
        (ExporterThread, locked, True),
        (Exporter, full, False),
        (ExporterThread, read_only, True),
        (ExporterThread, corrupt, False),
        (ExporterThread, corrupt, True),
    ],
    indirect=["exporter"],
)
def test_a_broken_store_refuses_pushes_and_nothing_else(exporter, fault, at_start):
    exporter.put(a_record("before"))
    exporter.scrape()
    if at_start:
        exporter.kill()

    with fault(exporter, exporter.store / "runs.sqlite3"):
        if at_start:
            exporter.start()
        assert exporter.put(a_record("during")).status_code == 503
        scrape = exporter.until(lambda s: s.find("hca_up") and s.find("host_memory_total_bytes"))
        assert scrape.reason("store") == "error"
        assert "runs.sqlite3" in exporter.get("/").text

    exporter.until(lambda s: s.reason("store") == "ok" and s.find("run_info", run_id="before"))
    assert exporter.put(a_record("after", minute=30)).ok
    assert exporter.run_ids() == ["after", "before"]


@as_a_process
def test_no_push_is_acknowledged_into_a_deleted_file(exporter):
    exporter.put(a_record("before"))
    (exporter.store / "runs.sqlite3").unlink()

    acknowledged = [name for name in ("c", "b", "a") if exporter.put(a_record(name)).ok]

    exporter.kill()
    assert acknowledged
    assert exporter.start().run_ids() == acknowledged[::-1]


@as_a_process
def test_crowds_keep_neither_scrapes_nor_pushes_out(exporter):
    host, port = exporter.address.split(":")
    openings = [
        b"",
        b"GET /metr",
        b"PUT /api/v1/runs/x HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{",
    ]
    run_ids = [f"run-{number}" for number in range(250)]

    with ExitStack() as idlers, ThreadPoolExecutor(50) as pushers:
        for number in range(200):
            idler = idlers.enter_context(socket.create_connection((host, port)))
            idler.sendall(openings[number % 3])
        pushes = [pushers.submit(exporter.put, a_record(run_id)) for run_id in run_ids]
        while not all(push.done() for push in pushes):
            assert exporter.scrape().find("probe_up")

    assert {push.result().status_code for push in pushes} == {201}
    exporter.kill()
    assert set(exporter.start().run_ids()) == set(run_ids)


def test_a_second_exporter_leaves_a_store_alone_until_the_first_has_gone(exporter, tmp_path):
    exporter.put(a_record("first"))
    flags = ("--no-collector.nvidia", f"--storage.path={exporter.store}")

    with ExporterThread(tmp_path / "second", *flags, waits=QUICK) as second:
        refused = second.put(a_record("second"))
        assert (refused.status_code, second.scrape().reason("store")) == (503, "error")
        assert "another exporter has it open" in refused.text
        assert exporter.put(a_record("third")).status_code == 201

        exporter.kill()

        assert second.put(a_record("second")).status_code == 201
        second.until(lambda scrape: len(scrape.find("run_info")) == 3)


def test_a_run_dated_in_the_future_does_not_pin_its_case(exporter):
    exporter.put(a_record("wrong-clock", 100, **in_the_future()))
    now = dict.fromkeys(("started_at", "ended_at"), datetime.now(UTC).isoformat())

    exporter.put(a_record("tonight", 50, **now))

    assert exporter.scrape().value("bench_output_tokens_per_second", stat="value") == 50


@as_a_process
def test_an_acknowledged_push_survives_kill_9(exporter):
    for number in range(3):
        assert exporter.put(a_record(f"r{number}", value=number + 1, minute=number)).ok
        exporter.kill()
        exporter.start()

    assert exporter.run_ids() == ["r2", "r1", "r0"]
    assert exporter.scrape().value(SPEED, stat="value") == 3


def test_with_a_token_only_the_runs_api_needs_it(start_exporter):
    exporter = start_exporter("--no-collector.nvidia", env={"RIGSCOPE_TOKEN": "sesame-123"})

    assert exporter.put(a_record()).status_code == 401
    assert exporter.get("/api/v1/runs").status_code == 401
    assert exporter.put(a_record(), headers={"Authorization": "Bearer sesame-123"}).ok
    for path in ("/", "/metrics", "/-/healthy", "/api/v1/snapshot"):
        response = exporter.get(path)
        assert response.ok
        assert "sesame" not in response.text + exporter.log.read_text()
