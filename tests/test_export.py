"""`rigscope export`, and reading its tables back."""

import json

import pandas as pd
import pytest

from bench_runner.datasets.reading import read_table
from exporter.errors import UsageError
from tests.rig.processes import rigscope
from tests.rig.runs import SPEED, a_machine, a_run, save

PLAIN = """\
host_id,model_id,model_size,tokens_per_second,peak_ram_mb,success,timestamp,hw_total_ram_gb,hw_gpu_model
a1,café:7b,7B,41.5,5120.5,True,2026-09-01 09:00:00,31.2,
a1,big:70b,70B,0,0,False,2026-09-01 09:05:00,31.2,
"""


def export(path, *flags):
    rigscope("export", "--output", path, *flags)
    readers = {".csv": pd.read_csv, ".parquet": pd.read_parquet}
    return readers.get(path.suffix, lambda p: pd.read_json(p, lines=True))(path)


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_an_ollama_row_has_its_columns_and_merges_without_duplicates(tmp_path, data_dir, suffix):
    metrics = {SPEED: 53.2, "peak_ram_bytes": 3 << 30, "e2e_latency_seconds": 2.5}
    run = a_run(
        metrics={k: {"value": v} for k, v in metrics.items()},
        params={"parameter_count": 3.21e9},
        **a_machine("n7", "T4", 16),
    )
    save(data_dir, [run])
    other = save(tmp_path / "other", [run, a_run(status="failed", error="no")])

    (row,) = export(tmp_path / f"one{suffix}").to_dict("records")
    both = export(tmp_path / f"two{suffix}", "--from", tmp_path / f"one{suffix}", other)

    expected = {
        "host_id": "id-27",
        "model_id": "llama3.2:3b",
        "model_size": "3.21B",
        "success": True,
    }
    expected |= {
        "tokens_per_second": 53.2,
        "peak_ram_mb": 3072,
        "response_time": 2.5,
        "hw_cpu_cores": 8,
    }
    expected |= {
        "hw_cpu_freq_max": 4.2,
        "hw_total_ram_gb": 64,
        "hw_gpu_model": "T4",
        "hw_gpu_vram_gb": 16,
    }
    assert {name: row[name] for name in expected} == expected
    assert pd.isna(row["peak_vram_mb"])
    assert both["success"].tolist() == [True, False]


def test_filters_an_exporter_and_a_damaged_folder(tmp_path, data_dir, exporter):
    runs = [a_run(tags={"a": "1"}), a_run(kind="own"), a_run(hostname="other"), a_run()]
    save(data_dir, runs)
    (data_dir / "runs" / runs[3]["run_id"] / "run.json").write_text("{")
    exporter.put(late := a_run(started_at="2027-03-05T12:00:00Z", ended_at="2027-03-05T12:00:00Z"))

    def ids(*flags):
        return export(tmp_path / "x.jsonl", "--from", data_dir, exporter.url, *flags)[
            "run_id"
        ].tolist()

    found = [
        ids("--tag=a=1"),
        ids("--kind=own"),
        ids("--hostname=other"),
        ids("--since=2027-03-04"),
    ]
    assert found == [[run["run_id"]] for run in (*runs[:3], late)]
    assert "Skipped" in rigscope("export", "--output", tmp_path / "x.csv").stderr


def test_text_stays_text_in_a_spreadsheet_and_comes_back_as_it_was(tmp_path, data_dir):
    save(
        data_dir,
        [a_run(subject="=1+1", variant="@x", tags={"k": "-2"}, metrics={"loss": {"value": -2}})],
    )

    (row,) = export(tmp_path / "x.csv").to_dict("records")

    assert (row["subject"], row["variant"], row["tag_k"], row["loss"]) == (
        "'=1+1",
        "'@x",
        "'-2",
        -2,
    )
    assert next(read_table(tmp_path / "x.csv", pytest.fail)).subject == "=1+1"


def test_anonymous_leaves_no_name_path_or_address(tmp_path, data_dir):
    params = {
        "url": "http://10.1.2.3",
        "prompt": "my secret plan",
        "size_bytes": 5,
        "server": {"name": "/home/ann/m"},
    }
    finding = {
        "code": "slow_rank",
        "severity": "info",
        "message": "On gpubox",
        "evidence": {"a": "gpubox"},
    }
    named = {
        "subject": "/home/ann/models/llama",
        "variant": "gpubox-tp8 on 10.1.2.3",
        "case": "data=/home/ann/a.jsonl",
        "error": "at /home/ann on gpubox",
        "tags": {"owner": "ann"},
    }
    save(
        data_dir,
        [
            a_run(
                params=params,
                findings=[finding],
                nodes=["gpubox"],
                **named,
                **a_machine("gpubox", "T4", uuid="GPU-12"),
            )
        ],
    )

    (row,) = export(tmp_path / "x.jsonl", "--anonymous").to_dict("records")

    for private in ("gpubox", "ann", "10.1.2.3", "secret plan", "GPU-12"):
        assert private not in (tmp_path / "x.jsonl").read_text()
    assert (row["hostname"], row["subject"], json.loads(row["record"])["params"]["size_bytes"]) == (
        "id-6x",
        "llama",
        5,
    )


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        ("sep=;\nMy results\n" + PLAIN.replace(",", ";").replace(".", ",")).encode("cp1252"),
        PLAIN.replace(",", "\t")
        .replace("model_id", "Model ID")
        .replace("True", "TRUE")
        .encode("utf-16"),
        PLAIN.replace("5120.5", '"5,120.5"').replace("2026-09-01 09:00:00", "46266.375").encode(),
    ],
    ids=["windows", "german-excel", "unicode-text", "formatted"],
)
def test_plain_columns_read_the_same_however_they_were_saved(tmp_path, data):
    (tmp_path / "clean.csv").write_text(PLAIN)
    (tmp_path / "other.csv").write_bytes(data)
    pd.read_csv(tmp_path / "clean.csv", parse_dates=["timestamp"]).to_parquet(
        tmp_path / "same.parquet"
    )

    clean, *others = (
        list(read_table(tmp_path / n, pytest.fail))
        for n in ("clean.csv", "other.csv", "same.parquet")
    )

    assert others == [clean, clean]
    assert [(r.status, r.params["unverified"], len(r.metrics)) for r in clean] == [
        ("ok", True, 2),
        ("failed", True, 0),
    ]
    assert clean[0].metrics[SPEED].value == 41.5


def test_a_bad_row_costs_that_row_and_another_table_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text(PLAIN.replace("41.5", "fast"))
    (tmp_path / "b.csv").write_text("name,age\nx,3\n")
    warnings = []

    assert len(list(read_table(tmp_path / "a.csv", warnings.append))) == 1
    assert "row 2: tokens_per_second must be a number" in warnings[0]
    with pytest.raises(UsageError, match="no table of runs"):
        list(read_table(tmp_path / "b.csv", print))
