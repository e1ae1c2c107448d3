import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.rig import exporter_thread
from tests.rig.exporter import a_record
from tests.rig.processes import http

start_exporter = exporter_thread.start_exporter

SPEED = "bench_output_tokens_per_second"


def test_a_pushed_run_comes_back_whole_and_becomes_series(exporter):
    finding = {"code": "noisy", "severity": "warning", "message": "m"}
    record = a_record(extra=[1], nodes=["a", "b", "a"], findings=[finding, finding], group_id="g")

    assert exporter.put(record).status_code == 201

    assert exporter.get("/api/v1/runs/run-1").json() == record
    scrape = exporter.scrape()
    case = {name: record[name] for name in ("hostname", "kind", "subject", "case")}
    ended = datetime(2026, 12, 25, 10, 15, 42, tzinfo=UTC).timestamp()
    assert scrape.by("stat", SPEED, **case) == {"value": 53.2, "ci_low": 52.2}
    assert scrape.by("stat", "run_value", run_id="run-1") == {"value": 53.2, "ci_low": 52.2}
    assert scrape.value("case_timestamp_seconds", **case) == ended
    assert scrape.value("case_change_ratio") is None
    assert scrape.value("run_info", run_id="run-1", status="ok", group_id="g", **case) == 1
    assert scrape.value("run_start_timestamp_seconds") == ended - 42
    assert scrape.value("run_end_timestamp_seconds") == ended
    assert scrape.by("code", "run_finding") == {"noisy": 1}
    assert [sample.labels["hostname"] for sample in scrape.find("run_node")] == ["a", "b"]


def test_a_case_shows_its_latest_ok_run_by_when_it_ended(exporter):
    exporter.put(a_record("newest", value=45, minute=30))
    for minute, value in ((1, 40), (2, 50), (3, 90)):
        exporter.put(a_record(f"late-{minute}", value=value, minute=minute))
    exporter.put(a_record("broken", value=1, minute=40, status="failed"))

    scrape = exporter.scrape()

    assert scrape.value(SPEED, stat="value") == 45
    assert scrape.value("case_change_ratio") == pytest.approx(45 / 50 - 1)
    assert scrape.value("case_last_ok") == 0


def test_replacing_and_deleting_leave_no_series_behind(exporter):
    exporter.put(a_record("first", value=10, minute=1))
    exporter.put(a_record("second", value=20, minute=2))
    assert exporter.scrape().by("subject", SPEED, stat="value") == {"llama3.2:3b": 20}

    assert exporter.put(a_record("second", value=30, subject="other")).status_code == 200
    assert exporter.scrape().by("subject", SPEED, stat="value") == {"llama3.2:3b": 10, "other": 30}

    assert http("DELETE", f"{exporter.url}/api/v1/runs/first").status_code == 204
    assert exporter.scrape().by("subject", SPEED, stat="value") == {"other": 30}
    assert exporter.scrape().names_with(run_id="first") == set()
    assert exporter.get("/api/v1/runs/first").status_code == 404
    assert http("DELETE", f"{exporter.url}/api/v1/runs/first").status_code == 404


def test_series_are_bounded_by_time_received(start_exporter):
    exporter = start_exporter(
        "--no-collector.nvidia", "--results.max-cases=2", "--results.max-runs=3"
    )
    for number in range(5):  # each ended earlier than the one before
        exporter.put(a_record(f"r{number}", minute=50 - number, subject=f"m{number}"))

    scrape = exporter.scrape()

    assert scrape.by("subject", SPEED, stat="value").keys() == {"m3", "m4"}
    assert scrape.by("run_id", "run_info").keys() == {"r2", "r3", "r4"}
    assert (scrape.value("store_omitted_cases"), scrape.value("store_omitted_runs")) == (3, 2)
    assert len(exporter.run_ids()) == 5


def test_the_list_is_filtered_and_paged(exporter):
    for number in range(5):
        exporter.put(a_record(f"r{number}", minute=number, kind="odd" if number % 2 else "even"))

    first = exporter.get("/api/v1/runs?kind=even&limit=2").json()
    rest = exporter.get(f"/api/v1/runs?kind=even&offset={first['next_offset']}").json()

    assert [run["run_id"] for run in first["runs"] + rest["runs"]] == ["r4", "r2", "r0"]
    assert (first["total"], rest["next_offset"]) == (3, None)
    assert exporter.get("/api/v1/runs", params={"kind": "' OR 1 --"}).json()["total"] == 0
    assert "Did you mean kind?" in exporter.get("/api/v1/runs?knd=x").json()["error"]
    assert exporter.get("/api/v1/runs?limit=-1").status_code == 400


def test_a_refused_push_changes_nothing(exporter):
    exporter.put(a_record())
    big = json.dumps(a_record(value=1, padding="x" * (1 << 20))).encode()
    bodies = [
        (b"{", 400),
        (json.dumps(a_record(value=float("inf"))), 400),
        (json.dumps(a_record("another-id")), 400),
        (big, 413),
        (iter([big]), 413),  # chunked, so with no length announced
    ]

    for body, status in bodies:
        response = http("PUT", f"{exporter.url}/api/v1/runs/run-1", data=body)
        assert (response.status_code, list(response.json())) == (status, ["error"])

    assert exporter.get("/api/v1/runs").json()["runs"] == [a_record()]


def test_a_metric_of_ones_own_is_a_gauge_whatever_its_name(exporter):
    exporter.put(a_record(metrics={"jobs": {"value": 1}, "jobs_total": {"value": 2}}))

    scrape = exporter.scrape()

    assert (scrape.value("bench_jobs"), scrape.value("bench_jobs_total")) == (1, 2)
    assert "# TYPE rigscope_bench_jobs_total gauge" in scrape.text


def test_a_web_page_can_neither_write_nor_read(exporter):
    assert exporter.put(a_record(), headers={"Origin": "https://example.com"}).status_code == 403
    assert exporter.get("/api/v1/runs", headers={"Host": "example.com"}).status_code == 403
    assert exporter.run_ids() == []


def test_a_store_from_a_later_release_is_left_alone(exporter):
    exporter.put(a_record())
    exporter.kill()
    with closing(sqlite3.connect(exporter.store / "runs.sqlite3")) as db:
        db.execute("PRAGMA user_version = 99")

    response = exporter.start().put(a_record("another"))

    assert response.status_code == 503
    assert "newer rigscope" in response.json()["error"]
