"""The cost of a million output tokens, worked out again from the raw samples."""

import msgspec
import pytest

from rigscope.run.notes import cost_notes
from rigscope_exporter.records.record import Record
from tests.rig import fake_ollama as truth
from tests.rig.commands import in_process
from tests.rig.pacer import pacer
from tests.rig.runs import a_run
from tests.rig.serving import figures, rows_of, serve
from tests.rig.workloads import records_in_process, set_variables

COST = "cost_per_million_output_tokens"


@pytest.fixture
def server(tmp_path):
    with pacer(tmp_path, "--ttft-ms", 5, "--itl-ms", 5) as started:
        yield started


def test_only_the_tokens_that_met_the_objective_count(server):
    """A reply of over 60 tokens takes over 300 ms."""
    flags = "--requests 12 --concurrency 12 --output-tokens 2-120 --seed 1 --slo e2e=300ms"
    record = serve(server, f"{flags} --price-per-hour 36 --fail-on never")

    rows = rows_of(record)
    met = [r for r in rows if r["client_queue_seconds"] + r["e2e_latency_seconds"] <= 0.3]
    assert 0 < len(met) < len(rows)
    paid = 0.01 * record["params"]["measured_seconds"]
    assert figures(record)[COST] == pytest.approx(1e6 * paid / sum(r["output_tokens"] for r in met))
    assert "price" not in record["case"]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--slo ttft=1ms --fail-on never", "No reply met --slo."),
        ("--price-per-kwh 0.3", "The CPU's energy was not measured."),
    ],
)
def test_an_unknown_cost_is_absent_with_the_reason(server, tmp_path, flags, reason):
    usual = f"--requests 1 --output-tokens 2 --price-per-hour 1 --path.sysfs {tmp_path}"

    record = serve(server, f"{usual} {flags}")

    assert COST not in record["metrics"]
    assert record["params"]["withheld"][COST].startswith(reason)


def test_the_lowest_cost_is_that_of_a_load_that_met_the_objective():
    missed = [{"code": "slo_missed", "severity": "warning"}]
    runs = [
        a_run(case=f"concurrency={load}", metrics={COST: {"value": cost}}, findings=findings)
        for load, cost, findings in ((1, 9, []), (4, 3, []), (8, 2, missed))
    ]

    (note,) = cost_notes(msgspec.convert(runs, list[Record]))

    assert note.plain.startswith("Lowest cost: 3 per million output tokens")


def test_ollama_pays_for_time_and_energy(fake_ollama, fake_gpus, monkeypatch, tmp_path):
    fake_ollama.models, fake_ollama.size_vram = ["paced:1b"], truth.SIZE
    set_variables(monkeypatch, fake_gpus | {"FAKENVML_GPUS": "1", "FAKENVML_UTIL": "0:90"})
    flags = ("--output-tokens=35", "--repeats=2", "--interval=0.2", f"--path.sysfs={tmp_path}")

    shown = in_process("ollama", "--no-push", *flags, "--price-per-hour=0.1", "--price-per-kwh=2")

    (record,) = records_in_process("runs")
    found, (node,) = figures(record), record["telemetry"]["nodes"]
    kilowatts = found["gpu_energy_joules"] / node["seconds"] / 1000
    hours = 1e6 / 35 * found["e2e_latency_seconds"] / 3600
    assert found[COST] == pytest.approx(hours * (0.1 + 2 * kilowatts))
    assert "The energy is that of the GPUs, not of the whole machine." in shown.stdout
