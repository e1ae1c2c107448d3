"""`rigscope runs` and `push`, on the data folder and on real exporters."""

import json
import os
import socket

import pytest

from rigscope.results import stored_runs
from rigscope_exporter.common.errors import UsageError
from tests.rig import exporter_thread
from tests.rig.commands import in_process
from tests.rig.exporter_thread import ExporterThread
from tests.rig.runs import a_run, save
from tests.rig.workloads import records_in_process

start_exporter = exporter_thread.start_exporter
HERE = socket.gethostname()


@pytest.fixture
def exporter(start_exporter, monkeypatch):
    """It is at the push address."""
    started = start_exporter("--no-collector.nvidia")
    monkeypatch.setenv("RIGSCOPE_PUSH_URL", started.url)
    monkeypatch.setattr(stored_runs, "_PAGE_RUNS", 2)
    return started


def on(day, run_id, hostname=HERE, **changes):
    moment = f"2026-09-{day:02}T12:00:00Z"
    return a_run(started_at=moment, ended_at=moment, hostname=hostname, **changes) | {
        "run_id": run_id
    }


def keep(data_dir, exporter, *runs):
    save(data_dir, runs)
    for run in runs:
        exporter.put(run).raise_for_status()


def local_ids(data_dir):
    return sorted(path.name for path in (data_dir / "runs").iterdir())


def test_rm_deletes_every_copy_and_only_what_is_named(data_dir, exporter, dead_url):
    keep(data_dir, exporter, on(1, "both-a1b2", error="leaked-words"), on(2, "kept-c3d4"))
    exporter.put(on(3, "stored-e5f6"))
    save(data_dir, [on(4, "waiting-0708")])
    in_process("push", "waiting-0708", f"--push={dead_url}", status=2)

    with pytest.raises(UsageError, match="no run 'missing'"):
        in_process("runs", "rm", "a1b2", "missing")
    assert len(exporter.run_ids()) == len(local_ids(data_dir)) == 3
    in_process("runs", "rm", "a1b2", "e5f6", "waiting-0708")

    assert local_ids(data_dir) == exporter.run_ids() == ["kept-c3d4"]
    assert list(exporter.scrape().by("run_id", "run_info")) == ["kept-c3d4"]
    assert b"leaked-words" not in (exporter.store / "runs.sqlite3").read_bytes()
    assert "No run is waiting" in in_process("push").stderr


def test_rm_can_be_kept_to_one_place(data_dir, exporter):
    keep(data_dir, exporter, on(1, "one"), on(2, "two"))

    in_process("runs", "rm", "one", "--no-push")
    in_process("runs", "rm", "two", "--from", exporter.url)

    assert (local_ids(data_dir), exporter.run_ids()) == (["two"], ["one"])


def test_a_group_is_deleted_only_with_yes_and_without_other_hosts_runs(data_dir, exporter):
    keep(data_dir, exporter, on(1, "a", group_id="nightly"), on(2, "b", group_id="nightly"))
    exporter.put(on(3, "theirs", "other", group_id="nightly"))

    assert "add --yes" in in_process("runs", "rm", "nightly").stderr
    assert len(exporter.run_ids()) == 3
    in_process("runs", "rm", "nightly", "--yes")

    assert (local_ids(data_dir), exporter.run_ids()) == ([], ["theirs"])


def test_a_killed_run_can_be_deleted_and_a_link_is_not_followed(data_dir, tmp_path):
    elsewhere = save(tmp_path / "elsewhere", [on(1, "linked")]) / "runs/linked"
    (data_dir / "runs/killed").mkdir(parents=True)
    (samples := data_dir / "runs/killed/samples.jsonl").touch()
    (data_dir / "runs/linked").symlink_to(elsewhere)

    with pytest.raises(UsageError, match="may still be running"):
        in_process("runs", "rm", "killed")
    os.utime(samples, (0, 0))
    done = in_process("runs", "rm", "killed", "linked")

    assert (local_ids(data_dir), (elsewhere / "run.json").exists()) == ([], True)
    assert "covers only the data folder" in done.stderr


def test_an_exporter_that_refuses_or_is_named_and_absent_changes_nothing(
    data_dir, start_exporter, dead_url, monkeypatch
):
    exporter = start_exporter("--no-collector.nvidia", env={"RIGSCOPE_TOKEN": "sesame-123"})
    monkeypatch.setenv("RIGSCOPE_PUSH_URL", exporter.url)
    monkeypatch.setenv("RIGSCOPE_TOKEN", "another-one")
    save(data_dir, [on(1, "mine")])

    with pytest.raises(UsageError, match="refuses access"):
        in_process("runs", "rm", "mine")
    with pytest.raises(UsageError, match="No exporter answers"):
        in_process("runs", "rm", "mine", "--push", dead_url)

    assert local_ids(data_dir) == ["mine"]


def test_prune_lists_this_hosts_old_runs_and_deletes_them_only_with_yes(data_dir, exporter):
    keep(data_dir, exporter, on(1, "old"), on(2, "theirs", "other"), on(20, "recent"))
    save(data_dir, [on(3, "local"), on(4, "long") | {"ended_at": "2026-09-21T12:00:00Z"}])
    exporter.put(on(5, "stored"))
    prune = ("runs", "prune", "--before", "10 Sep 2026")

    listed = in_process(*prune)
    assert [line.split()[0] for line in listed.stdout.splitlines()] == ["local", "old", "stored"]
    assert (len(local_ids(data_dir)), len(exporter.run_ids())) == (5, 4)
    assert "1 run of hosts other than" in listed.stderr

    deleted = records_in_process(*prune, "--yes")
    assert {run["run_id"] for run in deleted} == {"local", "old", "stored"}
    assert local_ids(data_dir) == ["long", "recent", "theirs"]
    assert exporter.run_ids() == ["recent", "theirs"]

    in_process(*prune, "--yes", "--all-hosts", "--status=failed")
    assert exporter.run_ids() == ["recent", "theirs"]
    in_process(*prune, "--yes", "--hostname=other")
    assert (local_ids(data_dir), exporter.run_ids()) == (["long", "recent"], ["recent"])


def test_tags_change_in_every_copy_and_push_nothing_new(data_dir, exporter):
    run = on(1, "both", tags={"build": "old", "gone": "1", "kept": "2"}, later_field=[1])
    keep(data_dir, exporter, run)
    save(data_dir, [on(2, "private")])

    in_process("runs", "tag", "both", "private", "build=a=b", "api_key=hunter2", "--remove=gone")
    in_process("runs", "accept", "both")

    (stored,) = exporter.get("/api/v1/runs").json()["runs"]
    assert stored == json.loads((data_dir / "runs/both/run.json").read_text())
    assert stored["tags"].pop("api_key") != "hunter2"
    assert stored == run | {"tags": {"build": "a=b", "kept": "2"}, "accepted_as_base": True}
    assert len(records_in_process("runs", "--tag=build=a=b")) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rm", "Name a run"),
        ("rm run", "at least 4"),
        ("rm run-", "2 runs match"),
        ("rm ../runs/run-1", "no run"),
        ("rm run-1 --before=2026-01-01", "Only `rigscope runs prune`"),
        ("rm run-1 --status=failed", "filters"),
        ("prune --yes", "--before"),
        ("prune --yes --before=01/02/2027", "must be a date"),
        ("tag run-1", "Give a tag"),
        ("tag run-1 =x", "KEY=VALUE"),
        ("tag a=b", "Name a run"),
        ("prnue", "prune"),
    ],
)
def test_bad_usage_changes_nothing(data_dir, words, message):
    save(data_dir, runs := [on(2, "run-2"), on(1, "run-1")])

    with pytest.raises(UsageError, match=message):
        in_process("runs", *words.split())

    assert records_in_process("runs") == runs


def test_an_exporters_runs_are_listed_and_shown(data_dir, exporter):
    runs = [on(day, f"run-{day}000", kind="own" if day < 3 else "ollama") for day in range(1, 6)]
    for run in runs:
        exporter.put(run)
    save(data_dir, [on(9, "local")])

    assert records_in_process("runs", "--from", exporter.url) == runs[::-1]
    assert records_in_process("runs", exporter.address, "--kind=own", "--limit=1") == [runs[1]]
    assert records_in_process("runs", "show", "3000", exporter.url) == [runs[2]]
    assert "run-5000" in in_process("runs", "show", "--from", exporter.url).stdout


def test_push_copies_an_exporters_runs_whole_and_oldest_first(tmp_path, exporter):
    runs = [on(day, f"run-{day}", later_field=day) for day in (3, 1, 4, 2)]
    flags = ("--no-collector.nvidia", "--results.max-runs=1", f"--path.sysfs={tmp_path}")
    with ExporterThread(tmp_path / "central", *flags, waits=exporter_thread.QUICK) as central:
        for run in runs:
            exporter.put(run)

        in_process("push", exporter.url, "--push", central.url, "--since=2026-09-02")

        assert central.get("/api/v1/runs").json()["runs"] == [runs[2], runs[0], runs[3]]
        assert list(central.scrape().by("run_id", "run_info")) == ["run-4"]
    with pytest.raises(UsageError, match="both the source and the destination"):
        in_process("push", "--from", exporter.url)
