"""`rigscope export`, and reading its tables back."""

import gzip
import hashlib
import json
import re
from datetime import datetime

import pandas as pd
import pytest

from rigscope.results.tables import reading
from rigscope.results.tables.reading import read_table
from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import in_process
from tests.rig.processes import REPOSITORY
from tests.rig.runs import PLAIN, SPEED, a_machine, a_run, save


def export(path, *flags):
    in_process("export", "--output", path, *flags)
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
    assert (row["subject"], json.loads(row["record"])["params"]["size_bytes"]) == ("llama", 5)


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        ("sep=;\nMy results\n" + PLAIN.replace(",", ";").replace(".", ",")).encode(),
        PLAIN.replace(",", "\t").replace("model_id", "Model ID").replace("True", "TRUE").encode(),
        PLAIN.replace("5120.5", '"5,120.5"').replace("2026-09-01 09:00:00", "46266.375").encode(),
    ],
    ids=["windows", "german-excel", "tabs", "formatted"],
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
    with pytest.raises(UsageError, match="not a table of runs"):
        list(read_table(tmp_path / "b.csv", print))


def table(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    warnings = []
    return list(read_table(tmp_path / "t.csv", warnings.append)), warnings


def speeds(records):
    return [record.metrics[SPEED].value for record in records]


@pytest.mark.parametrize(
    "row",
    [
        *(f"a,{word},70" for word in ("Total", "SUM", "Average:", "mean", "Grand Total", "Max")),
        *("a,Total (2 models),70", "a,m:7b Total,70", "Total,,70", "Average,2,70"),
    ],
)
def test_a_summary_row_is_no_model(tmp_path, row):
    text = f"host_id,model_id,tokens_per_second\nmax,minimax,30\na,Qwen Max,40\n{row}\n"

    records, warnings = table(tmp_path, text)

    assert speeds(records) == [30, 40]
    assert "row 4: it sums up other rows" in warnings[0]


def test_a_note_under_the_table_is_no_model(tmp_path):
    records, _ = table(tmp_path, "model_id,tokens_per_second\nm,9\nMeasured in May\n")

    assert [record.subject for record in records] == ["m"]


def test_only_an_exact_copy_of_a_timed_row_is_the_same_run(tmp_path):
    rows = ["m,9,A,", "m,9,B,", "m,9,B,", *(f"m,9,{gpu},2026-01-02 03:04" for gpu in "ABB")]

    records, _ = table(tmp_path, "\n".join(["model_id,tokens_per_second,gpu,timestamp", *rows]))

    ids = [record.run_id for record in records]
    assert (len(set(ids)), ids[-1]) == (5, ids[-2])
    assert [record.hostname for record in records] == list("ABBABB")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["41,512", "9,5"], [41.512, 9.5]),
        (["1.250", "9,5"], [1250, 9.5]),
        (["1,250", "9.5"], [1250, 9.5]),
        (["1.250", "9"], [1.25, 9]),
        (["41,512", "9"], [9]),
        (["1.234,5", "1,234.5", "1,2,3"], [1234.5, 1234.5]),
    ],
)
def test_the_whole_table_says_what_a_comma_means(tmp_path, cells, expected):
    text = "model_id\ttokens_per_second\n" + "".join(f"m\t{cell}\n" for cell in cells)

    records, warnings = table(tmp_path, text)

    assert (speeds(records), len(warnings)) == (expected, len(cells) - len(expected))


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet", "t.csv.gz", "t.jsonl.gz"])
def test_a_table_past_the_limit_is_refused_before_any_row_is_used(tmp_path, monkeypatch, name):
    frame, path = pd.DataFrame({"model_id": "m", "tokens_per_second": [1, 2, 3]}), tmp_path / name
    data = frame.to_csv() if ".csv" in name else frame.to_json(orient="records", lines=True)
    data = frame.to_parquet() if ".parquet" in name else data.encode()
    path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)

    monkeypatch.setattr(reading, "MOST_ROWS", 3)
    assert speeds(read_table(path, pytest.fail)) == [1, 2, 3]
    monkeypatch.setattr(reading, "MOST_ROWS", 2)
    with pytest.raises(UsageError, match="over 2 rows"):
        next(read_table(path, pytest.fail))


@pytest.mark.parametrize("words", [("export", "x.jsonl"), ("report", "x.html")])
def test_nothing_anonymous_quotes_the_user_or_confirms_a_guess(tmp_path, data_dir, words):
    digest = hashlib.sha256(b"gpubox").hexdigest()
    machine = a_machine("gpubox", "T4", asset="acme-1")
    machine["inventory"] |= {"owner": "acme", "kernel": "6.1-acme", "environment": {"A": "acme"}}
    runs = [
        a_run(hostname="gpubox", inventory=None, group_id="gpubox", variant="acme-demo"),
        a_run(status="failed", error="HTTP 400: cannot take 'buy acme now'", **machine),
        a_run(case=f"text={digest[:8]}") | {"run_id": f"20260901T090009-{digest[:12]}"},
        a_run(kind="watch", subject="acme.py", case="command=12345678"),
        a_run(hostname=digest[:16], inventory=None, params={"anonymous": True}, error="acme"),
        a_run(subject="acme demo", params={"model": "acme/m:7b"}, sources={SPEED: "/acme"}),
    ]
    (tmp_path / "t.csv").write_text(PLAIN.replace("a1,", f"{digest[:16]},"))
    flags = (words[0], save(data_dir, runs), tmp_path / "t.csv", "--anonymous")

    in_process(*flags, "--output", tmp_path / words[1])

    text = (tmp_path / words[1]).read_text()
    assert not re.findall(f"gpubox|acme|{digest[:8]}|12345678", text)
    assert "HTTP 400, details left out" in text


def test_pseudonyms_are_stable_but_only_for_one_data_folder(tmp_path, data_dir):
    runs = [a_run(subject=f"/{n}/final", hostname=n, inventory=None, variant="tp8") for n in "gh"]
    save(data_dir, runs)

    def exported(name, *flags):
        in_process("export", *flags, "--anonymous", "--output", tmp_path / name)
        return list(read_table(tmp_path / name, pytest.fail))

    first, other = exported("a.csv"), exported("b.csv", data_dir, "--data-dir", tmp_path / "other")

    assert first == exported("c.csv") == exported("d.csv", tmp_path / "a.csv")
    assert len({record.hostname for record in first + other}) == 4
    assert len({record.subject for record in first}) == 2
    assert {record.variant for record in first} == {"tp8"}
    assert (data_dir / "anonymous.key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".jsonl"])
def test_an_export_is_replaced_only_if_nothing_is_lost(tmp_path, data_dir, suffix):
    path, released = tmp_path / f"x{suffix}", REPOSITORY / "tests/data/released"
    save(data_dir, [a_run(subject="=é\nx", tags={"a": "1"})])
    in_process("export", released, "--output", path)
    path.chmod(0o600)
    in_process("export", path, data_dir, "--output", path)
    before = path.read_bytes()

    for source in (path, tmp_path):
        for loss in ("--kind=ollama", "--anonymous"):
            with pytest.raises(UsageError, match="is one of the inputs"):
                in_process("export", source, "--output", path, loss, "--overwrite")

    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (before, 0o600)
    assert len(list(read_table(path, pytest.fail))) == len(list(released.glob("runs/*"))) + 1
    in_process("export", "--output", path)
    assert len(list(read_table(path, pytest.fail))) == 1


@pytest.mark.parametrize(
    "edit",
    [lambda f: f.assign(notes="mine"), lambda f: f.assign(variant="mine"), lambda f: f[["kind"]]],
)
def test_a_users_table_is_never_replaced_unasked(tmp_path, data_dir, edit):
    path, _ = tmp_path / "t.csv", save(data_dir, [a_run()])
    in_process("export", "--output", path)
    edit(pd.read_csv(path, dtype=str)).to_csv(path, index=False)
    (tmp_path / "plain.csv").write_text(PLAIN)
    before = path.read_bytes()

    with pytest.raises(UsageError, match="add --overwrite"):
        in_process("export", "--output", path)
    with pytest.raises(UsageError, match="is one of the inputs"):
        in_process("export", "--from", tmp_path / "plain.csv", "--output", tmp_path / "plain.csv")

    assert (path.read_bytes(), (tmp_path / "plain.csv").read_text()) == (before, PLAIN)
    in_process("export", "--output", path, "--overwrite")
    assert path.read_bytes() != before


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_a_column_that_only_a_late_run_has_is_there(tmp_path, data_dir, monkeypatch, suffix):
    monkeypatch.setattr("rigscope.results.tables.parquet._BATCH_ROWS", 2)
    monkeypatch.setattr("rigscope.results.tables.parquet._ROW_GROUP_BYTES", 1)
    save(data_dir, [a_run(metrics={SPEED: {"value": n, "n": n}}) for n in range(4)])
    save(data_dir, [a_run(tags={"é": "x"}, metrics={"own": {"value": 1.5, "n": 10**30}})])
    runs = [a_run(n) for n in (7, 8)]

    frame = export(tmp_path / f"x{suffix}", save(tmp_path / "more", runs), data_dir)

    assert frame[SPEED].fillna(-1).tolist() == [0, 1, 2, 3, -1, 7, 8]
    assert frame.loc[4, ["tag_é", "own", "own_n"]].tolist() == ["x", 1.5, 1e30]


def test_too_many_runs_or_columns_leave_the_old_export(tmp_path, data_dir, monkeypatch):
    save(data_dir, [a_run(tags={str(number): "x"}) for number in range(3)])
    columns = len(export(path := tmp_path / "x.csv").columns)
    before = path.read_bytes()

    monkeypatch.setattr("rigscope.tools.export.writing.MOST_COLUMNS", columns - 1)
    with pytest.raises(UsageError, match=r"write a \.jsonl file"):
        export(path)
    monkeypatch.setattr("rigscope.results.spool.MOST_RUNS", 2)
    with pytest.raises(UsageError, match="over 2 runs"):
        export(path)

    assert (path.read_bytes(), list(tmp_path.glob(".x.csv*"))) == (before, [])


def test_a_report_replaces_only_a_report_and_names_only_chosen_hosts(tmp_path, data_dir):
    save(data_dir, [a_run(hostname=name) for name in ("chosen", "private") * 3])
    (page := tmp_path / "index.html").write_text("<h1>Mine</h1>")

    with pytest.raises(UsageError, match="add --overwrite"):
        in_process("report", "--output", page)
    assert page.read_text() == "<h1>Mine</h1>"
    in_process("report", "--output", page, "--overwrite")
    in_process("report", "--output", page, "--hostname=chosen")

    assert ("chosen" in page.read_text(), "private" in page.read_text()) == (True, False)


@pytest.mark.parametrize(
    ("flag", "count"),
    [
        ("--until=2026-09-01", 1),
        ("--until=1 Sep 2026", 1),
        ("--until=2026-09-01T00:00", 0),
        ("--since=2026/09/01", 1),
        ("--since=01.09.2026 12:01", 0),
    ],
)
def test_a_date_filter_is_in_local_time_and_a_bare_date_is_the_whole_day(data_dir, flag, count):
    noon = datetime(2026, 9, 1, 12).astimezone().isoformat()
    save(data_dir, [a_run(started_at=noon, ended_at=noon)])

    assert len(json.loads(in_process("runs", "--json", flag).stdout)) == count


def test_a_report_stops_reading_at_its_limit(tmp_path):
    rows = "".join(f"m{number},1\n" for number in range(2001))
    (tmp_path / "t.csv").write_text(f"model_id,tokens_per_second\n{rows}")
    (tmp_path / "never-read.json").write_text("{")
    sources = (tmp_path / "t.csv", tmp_path / "never-read.json")

    with pytest.raises(UsageError, match="2,000 runs at most"):
        in_process("report", *sources, "--output", tmp_path / "r.html")
