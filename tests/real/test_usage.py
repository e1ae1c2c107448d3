"""`rigscope usage` on a real Prometheus that holds a day of known history."""

import csv
import json
from datetime import UTC, datetime

import pytest

from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import in_process
from tests.rig.servers import promtool, real_prometheus

START = datetime(2026, 9, 1, 6, tzinfo=UTC).timestamp()
PERIOD = ("--since=2026-09-01T06:00Z", "--until=2026-09-01T07:00Z")
FORMULA = "=1+1"
# For each node and user: the minute at which its counters started, and its GPU seconds by minute.
HISTORY = {
    ("a", "steady"): (-600, {minute: 36_000 + 120 * minute for minute in range(-20, 80)}),
    ("a", "finished"): (-600, dict.fromkeys(range(-20, 80), 500)),
    ("a", FORMULA): (30, dict.fromkeys(range(31, 80), 36)),  # a job between two scrapes
    ("b", "steady"): (-600, {minute: 90_000 + 60 * minute for minute in range(30, 80)}),
    ("c", "restarted"): (
        20,
        {m: 60 * (m - 20) if m > 20 else 9000 + 60 * m for m in range(-9, 80)},
    ),
}
GPU_HOURS = {"steady": 2.5, "restarted": 1, FORMULA: 0.01}


def history_text():
    rows = {
        "usage_gpu_seconds_total": lambda _, seconds: seconds,
        "usage_idle_gpu_seconds_total": lambda _, seconds: seconds / 4,
        "usage_energy_joules_total": lambda _, seconds: seconds * 400,
        "usage_start_timestamp_seconds": lambda started, _: START + 60 * started,
        "allocation_files_unreadable": lambda *_: 0,
    }
    lines = [
        f'rigscope_{name}{{instance="{node}",user="{user}",account="lab"}} '
        f"{value(started, seconds)} {START + 60 * minute}"
        for name, value in rows.items()
        for (node, user), (started, counts) in HISTORY.items()
        for minute, seconds in counts.items()
        if not (user == FORMULA and "energy" in name)
    ]
    return "\n".join([*lines, "# EOF\n"])


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("usage")
    (folder / "history").write_text(history_text())
    promtool("tsdb", "create-blocks-from", "openmetrics", folder / "history", folder / "data")
    with real_prometheus(folder) as prometheus:
        yield f"--prometheus={prometheus.url}"


def test_only_the_period_counts_whenever_a_series_began_or_was_reset(url):
    said = in_process("usage", url, *PERIOD, "--by=user", "--json", "--price=2")

    found = json.loads(said.stdout)
    assert {row["user"]: row["gpu_hours"] for row in found["rows"]} == pytest.approx(GPU_HOURS)
    expected = {"gpu_hours": 3.51, "idle_gpu_hours": 3.51 / 4, "idle_ratio": 0.25}
    assert found["total"] == pytest.approx(expected | {"energy_kwh": 1.4, "cost": 7.02})
    assert said.stderr.startswith("Energy is unknown for 0.01 GPU hours")


def test_csv_keeps_text_as_text_and_leaves_an_unknown_cost_empty(url):
    prices = ("--price-per-gpu-hour=2", "--price-per-kwh=0.5")

    said = in_process("usage", url, *PERIOD, "--by", "User,node", "--csv", *prices).stdout

    assert list(csv.reader(said.splitlines())) == [
        ["user", "instance", "gpu_hours", "idle_gpu_hours", "idle_ratio", "energy_kwh", "cost"],
        ["steady", "a", "2", "0.5", "0.25", "0.8", "4.4"],
        ["restarted", "c", "1", "0.25", "0.25", "0.4", "2.2"],
        ["steady", "b", "0.5", "0.125", "0.25", "0.2", "1.1"],
        [f"'{FORMULA}", "a", "0.01", "0.0025", "0.25", "", ""],
    ]


def test_the_table_opens_with_the_sum_and_says_when_history_is_missing(url):
    said = in_process("usage", url, *PERIOD, "--by=account")
    assert said.stdout.startswith("GPUs were held for 3.51 GPU hours, and were idle for 25%")
    assert said.stdout.split()[-5:] == ["lab", "3.51", "0.88", "25%", "1.40"]

    said = in_process("usage", url, "--since=1 Aug 2026", "--until=2026-08-02")
    assert said.stdout.startswith("No GPU was held from 2026-08-01 00:00 to 2026-08-02 23:59")
    assert "no usage data from the start of this period" in said.stderr


def test_mistakes_are_named(url, dead_url):
    mistakes = {
        ("--by=usr",): "Did you mean user",
        ("--since=7",): "like 7d",
        ("--since=1h", "--until=2 days"): "is empty",
        (f"{url}/graph",): "HTTP 404",
        (f"--prometheus={dead_url.replace('//', '//me:secret@')}",): f"{dead_url}: Connection ref",
    }
    for arguments, message in mistakes.items():
        with pytest.raises(UsageError, match=message):
            in_process("usage", url, *arguments)
