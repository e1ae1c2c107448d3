"""A load pauses in real time after refusals, and a killed run keeps its samples."""

import itertools
import json
import subprocess

import pytest

from tests.rig.fake_openai import FakeOpenAI, event
from tests.rig.pacer import pacer
from tests.rig.processes import COMMANDS, eventually, running
from tests.rig.serving import figures, measure, rows_of


@pytest.fixture
def server():
    with FakeOpenAI() as fake:
        yield fake


def test_a_refused_stream_waits_as_told_even_after_the_warm_up(tmp_path):
    with pacer(tmp_path, "--fail-every", 1, "--fail-status", 429) as server:
        record = measure(server, "--warmup 1 --duration 1.5", status="failed")

        arrivals = [row["arrived_ns"] / 1e9 for row in server.requests()]
    assert min(later - earlier for earlier, later in itertools.pairwise(arrivals)) >= 0.99
    assert figures(record)["requests_failed"] == len(arrivals) - 1


def test_a_rate_keeps_its_schedule_through_refusals(tmp_path):
    with pacer(tmp_path, "--fail-every", 1, "--fail-status", 429) as server:
        record = measure(server, "--rate 100 --requests 40 --arrival constant", status="failed")

        assert figures(record)["requests_failed"] == server.truth()["failed"] == 40
    assert [row["due_at"] for row in rows_of(record)] == pytest.approx([n / 100 for n in range(40)])


@pytest.mark.parametrize(
    "raw",
    [b"HTTP/1.1 503 No\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n" + event({"error": "queue is full"})],
    ids=["status", "in the stream"],
)
def test_with_no_retry_after_it_backs_off_and_then_stops(server, raw):
    server.raw = raw

    record = measure(server, "--duration 600", status="failed")

    pauses = [b["due_at"] - a["ended_at"] for a, b in itertools.pairwise(rows_of(record))]
    assert pauses == pytest.approx([0.1, 0.2, 0.4, 0.8])
    assert figures(record)["requests_failed"] == len(server.seen) == 5
    assert "so the run was stopped" in record["error"]


def test_a_killed_run_keeps_its_samples(tmp_path, data_dir):
    def kept():
        return b"".join(path.read_bytes() for path in data_dir.glob("runs/*/samples.jsonl"))

    with pacer(tmp_path, "--ttft-ms", 5) as server:
        flags = f"--url={server.url} --concurrency=32 --duration=600 --output-tokens=1 --no-push"
        command = [COMMANDS / "rigscope", "serving", *flags.split()]
        with running(command, tmp_path / "log", stdout=subprocess.DEVNULL) as process:
            eventually(lambda: kept().count(b"\n") > 1200)
            process.kill()
        served = server.truth()["ok"]

    rows = [json.loads(line) for line in kept().split(b"\n")[:-1]]
    assert 1200 < len({(row["phase"], row["request"]) for row in rows}) == len(rows) <= served
    assert all(row["ttft_seconds"] >= 0.005 for row in rows)
