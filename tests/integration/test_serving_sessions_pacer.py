"""Conversations, and loads that several processes send, against pacer's own record."""

import itertools
import json
import os
import signal
import statistics
from collections import defaultdict
from contextlib import contextmanager

import psutil
import pytest

from tests.rig.delay_probe import DelayProbe
from tests.rig.pacer import pacer
from tests.rig.processes import COMMANDS, eventually, is_gone, running
from tests.rig.serving import figures, measure, rows_of


def sessions_in(requests):
    sessions = defaultdict(list)
    for request in requests:
        sessions[request["session"]].append(request)
    return list(sessions.values())


def waits_ms(turns):
    return [(b["arrived_ns"] - a["last_ns"]) / 1e6 for a, b in itertools.pairwise(turns)]


@pytest.mark.parametrize("processes", [1, 2])
def test_sessions_have_pacers_timing(tmp_path, processes):
    flags = "--concurrency 3 --turns 3 --think-time 50-100ms --requests 18 --output-tokens 5"
    with (
        DelayProbe() as probe,
        pacer(tmp_path, "--ttft-ms", 200, "--later-ttft-ms", 30, "--itl-ms", 2) as server,
    ):
        record = measure(server, flags, "--processes", processes)
        truth, sessions = server.truth(), sessions_in(server.requests())

    got, slack = figures(record), 25 + 3 * probe.most_ms + 2 * truth["late_max_ms"]
    histories = [[(turn["replies"], turn["reply_tokens"]) for turn in own] for own in sessions]
    assert histories == [[(0, 0), (1, 5), (2, 10)]] * 6
    assert all(50 <= wait < 100 + slack for turns in sessions for wait in waits_ms(turns))
    spans = [(turns[0]["arrived_ns"], turns[-1]["last_ns"]) for turns in sessions]
    assert max(sum(start <= at < end for start, end in spans) for at, _ in spans) == 3
    for name, places in (("first", slice(1)), ("later", slice(1, None))):
        own = [turn for turns in sessions for turn in turns[places]]
        true_ms = statistics.fmean((turn["first_ns"] - turn["arrived_ns"]) / 1e6 for turn in own)
        assert 0 <= 1000 * got[f"{name}_turn_ttft_seconds"] - true_ms < slack
    assert [row["request"] for row in rows_of(record)] == list(range(18))
    assert (got["output_tokens"], got["peak_concurrency"]) == (truth["tokens"], 3)
    counts = {name: stat.get("n") for name, stat in record["metrics"].items()}
    assert (counts["first_turn_ttft_seconds"], counts["later_turn_ttft_seconds"]) == (6, 12)
    assert counts["chunk_gap_seconds"] == 4 * counts["tpot_seconds"]
    assert record["params"]["processes"] == processes


def test_a_seed_gives_the_same_requests_in_any_number_of_processes(tmp_path):
    flags = "--seed 1 --rate 500 --requests 20 --prompt-tokens 30-90 --output-tokens 1-9"
    with pacer(tmp_path, "--ttft-ms", 1, "--itl-ms", 1) as server:
        records = [measure(server, flags, "--processes", count) for count in (1, 2)]
        seen = [(r["session"], r["prompt_tokens"], r["tokens"]) for r in server.requests()]

    assert sorted(seen[:20]) == sorted(seen[20:])
    assert len(set(seen)) == 20
    one, two = ([row["due_at"] for row in rows_of(record)] for record in records)
    assert one == pytest.approx(two, abs=1e-6)


def test_a_files_delays_and_times_are_kept(tmp_path):
    turns = [{"text": "a", "timestamp": 0}, {"text": "b", "delay": 120}]
    later = [{"text": "c", "timestamp": 100}, {"text": "d", "timestamp": 500}]
    rows = [{"session_id": "1", "turns": turns}, {"session_id": "2", "turns": later}]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with pacer(tmp_path, "--ttft-ms", 1) as server:
        record = measure(server, "--output-tokens 1 --dataset", tmp_path / "t.jsonl")
        first, _ = sessions_in(server.requests())

    a, b, c, d = rows_of(record)
    expected = [0, a["ended_at"] + 0.12, 0.1, max(0.5, c["ended_at"])]
    assert [row["due_at"] for row in (a, b, c, d)] == pytest.approx(expected, abs=1e-6)
    assert waits_ms(first)[0] >= 120


def test_a_failed_turn_ends_its_session_and_a_duration_ends_the_thinking(tmp_path):
    with pacer(tmp_path, "--ttft-ms", 1, "--itl-ms", 1, "--error-every", 6) as server:
        failing = measure(server, "--turns 4 --requests 8 --max-error-rate 0.5 --slo e2e=60s")
        thinking = measure(server, "--turns 4 --think-time 1h --duration 0.3 --output-tokens 1")

    assert [row["turn"] for row in rows_of(failing)] == [1, 2, 3, 4, 1, 2]
    assert figures(failing)["slo_attainment_ratio"] == 5 / 8
    assert len(rows_of(thinking)) == 1
    assert thinking["params"]["measured_seconds"] == pytest.approx(0.3, abs=0.002)


@contextmanager
def two_processes(folder, data_dir):
    """A run that has saved some samples, its two senders, and the file of its output."""
    with pacer(folder, "--ttft-ms", 20) as server, (folder / "out").open("w") as out:
        flags = f"--url={server.url} --concurrency=4 --duration=600 --output-tokens=2 --warmup=0"
        command = [COMMANDS / "rigscope", "serving", *flags.split(), "--processes=2"]
        with running([*command, "--no-push", "--json"], folder / "log", stdout=out) as process:
            eventually(lambda: any(p.stat().st_size for p in data_dir.glob("runs/*/samples.jsonl")))
            children = psutil.Process(process.pid).children()
            senders = [child for child in children if "load.worker" in " ".join(child.cmdline())]
            assert len(senders) == 2
            yield process, senders


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [
        ("parent", signal.SIGINT, "interrupted"),
        ("parent", signal.SIGKILL, None),
        ("child", signal.SIGKILL, "failed"),
    ],
)
def test_no_process_is_left_and_the_samples_are_kept(tmp_path, data_dir, victim, number, status):
    with two_processes(tmp_path, data_dir) as (process, senders):
        os.kill(process.pid if victim == "parent" else senders[0].pid, number)
        process.wait(60)
        eventually(lambda: all(map(is_gone, senders)))

    if status:
        (record,) = json.loads((tmp_path / "out").read_text())
        assert record["status"] == status
        assert figures(record)["requests_ok"] == len(rows_of(record)) > 0
    if victim == "child":
        assert "processes that send the load ended early" in record["error"]
