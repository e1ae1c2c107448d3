"""`rigscope analyze`, against experiments whose answers are known."""

import csv
import gzip
import json
import os
import re
import shutil
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.system import input_files
from rigscope.tools.analyze import limits
from rigscope.tools.analyze.common import Warnings
from rigscope.tools.analyze.logs import Logs
from rigscope_exporter.common.errors import UsageError
from tests.rig import pdrun
from tests.rig.commands import in_process
from tests.rig.experiments import analyze, experiment, records_of
from tests.rig.processes import REPOSITORY

CASES = REPOSITORY / "tests/data/pd"
LINE = (CASES / "grammar-0.5.12/logs/p_0.log").read_bytes().splitlines()[0]


def refusal(*arguments):
    with pytest.raises(UsageError) as caught:
        in_process("analyze", *arguments, "--no-push")
    return str(caught.value)


def assert_within(expected, found, path="$"):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{path}.{key}"
            assert_within(value, found[key], f"{path}.{key}")
    else:
        assert found == (pytest.approx(expected) if isinstance(expected, float) else expected), path


@pytest.mark.parametrize("name", sorted(case.name for case in CASES.iterdir() if case.is_dir()))
def test_an_awkward_case(name, tmp_path, data_dir):
    root = shutil.copytree(CASES / name, tmp_path / name)
    expected = json.loads((root / "expected.json").read_text())

    if expected["exit"]:
        assert refusal(root)
        assert not (root / "summary.json").exists()
        return

    done = in_process("analyze", "--result-root", root, "--no-push")

    summary = json.loads((root / "summary.json").read_text(), parse_constant=pytest.fail)
    assert_within(expected["summary"] | {"run_id": name}, summary)
    assert bool(summary["warnings"]) == expected["warning"]
    for *parents, last in expected["absent"]:
        found = summary
        for key in parents:
            found = found.get(key, {})
        assert last not in found
    files = [*root.glob("summary.*"), *data_dir.rglob("*.json")]
    for secret in expected.get("never", ()):
        assert secret not in done.stdout + done.stderr + "".join(f.read_text() for f in files)


@pytest.mark.parametrize(
    ("bottleneck", "grammar"),
    [
        *((name, "0.5.12") for name in pdrun.STAGES),
        ("kv_transfer", "0.5.3"),
        ("decode_admission", "0.5.9"),
    ],
)
def test_a_planted_bottleneck_is_named_and_every_figure_is_right(tmp_path, bottleneck, grammar):
    truth = experiment(tmp_path / "run", bottleneck, grammar)

    summary = analyze(tmp_path / "run")

    found = summary["attribution"]
    assert (found["bottleneck"], found["requests"]) == (truth["bottleneck_from_logs"], 200)
    assert_within(truth["request_stages"], summary["request_stages"])
    for name, node in truth["nodes"].items():
        for hca in ("mlx5_0", "mlx5_3"):
            assert_within(node["each_hca"], summary["nodes"][name]["hcas"][hca])
            assert_within(node["active"]["each_hca"], summary["nodes"][name]["active"]["hcas"][hca])
        assert_within(
            node["active"]["gpu_util_pct_mean"],
            summary["nodes"][name]["active"]["gpu_util_pct_mean"],
        )
    for part in (found["mean"], found["slowest_5_percent"]):
        assert sum(filter(None, part["stages_s"].values())) == pytest.approx(part["total_s"])
    assert found["mean"]["total_s"] == pytest.approx(
        summary["benchmarks"]["run.jsonl"]["mean_ttft_ms"] / 1000, rel=1e-4
    )
    assert (summary["warnings"], summary["findings"]) == ([], [])
    if truth["kv_separable"]:
        assert found["mean"]["stages_s"] == pytest.approx(
            truth["stage_means_s"] | {"other": 0.001}, rel=0.03
        )
        assert [found["kv"]["bytes"], found["kv"]["carried_ratio"]] == pytest.approx(
            [truth["kv_bytes"], 1], rel=1e-3
        )
    else:
        assert found["mean"]["stages_s"]["kv_transfer"] is None
        assert "cannot tell the KV transfer" in found["notes"][0]


def test_a_log_that_is_added_through_a_link_replaces_the_earlier_record(tmp_path):
    experiment(tmp_path / "x")
    (tmp_path / "mount").mkdir()
    (tmp_path / "mount/loop").symlink_to(tmp_path / "mount")
    shutil.move(next((tmp_path / "x/logs").glob("d*")), tmp_path / "mount")
    assert analyze(tmp_path / "x")["attribution"]["bottleneck"] is None

    (tmp_path / "x/logs/node").symlink_to(tmp_path / "mount")

    assert analyze(tmp_path / "x")["attribution"]["bottleneck"] == "prefill_compute"
    assert sorted(record["kind"] for record in records_of("runs")) == ["pd", "serving"]


def test_recordings_that_end_early_are_not_blamed_on_the_network_or_called_idle(tmp_path):
    loaded = experiment(tmp_path)["loaded_window"]
    middle = (loaded["start_wall_time"] + loaded["end_wall_time"]) / 2
    for path in (tmp_path / "telemetry").iterdir():
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(x for x in lines if json.loads(x)["wall_time"] < middle))

    assert "recordings cover only" in analyze(tmp_path)["attribution"]["notes"][-1]
    assert "no sample between" in analyze(tmp_path, "--since", middle + 1)["warnings"][0]


def test_without_logs_it_is_dated_from_the_file_and_a_touch_makes_no_second_run(tmp_path):
    (tmp_path / "x/bench").mkdir(parents=True)
    path = shutil.copy(CASES / "several-runs/bench/sweep.jsonl", tmp_path / "x/bench/=cmd.jsonl")
    os.utime(path, (1.7e9, 1.7e9))

    first = records_of("analyze", "--result-root", tmp_path / "x", "--no-push")
    os.utime(path)
    analyze(tmp_path / "x")

    assert datetime.fromisoformat(first[0]["ended_at"]) == datetime.fromtimestamp(1.7e9, UTC)
    assert [record["status"] for record in first] == ["ok", "ok", "failed"]
    assert len(records_of("runs")) == 3
    row = next(csv.DictReader((tmp_path / "x/summary.csv").read_text().splitlines()))
    assert (row["file"], row["output_tps"], row["ttft_p95_ms"]) == ("'=cmd.jsonl", "400", "")


def test_several_loads_are_named_and_one_is_picked_by_the_logs_own_clock(tmp_path):
    def line(number, second, queue_ms):
        stamp = (
            f"[2026-09-01 17:{second // 60:02}:{second % 60:02} TP0]"  # eight hours ahead of UTC
        )
        fields = (
            f"queue_duration={queue_ms}.00ms, forward_duration=1.00ms, "
            f"entry_time={1788253200 + second}.000"
        )
        return f"{stamp} ReqTimeStats(rid={number}, input_len=1, type=unified): {fields}\n"

    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/all").write_text(
        "".join(line(n, n + 600 * (n > 9), 2 + 6 * (n > 9)) for n in range(20))
    )

    def queue(*flags):
        return analyze(tmp_path, *flags)["request_stages"]["unified"]["queue_duration"]["mean_s"]

    assert "2026-09-01 17:10:19 (10 requests)" in analyze(tmp_path)["warnings"][0]
    assert [queue("--since", "17:05"), queue("--until", "2026-09-01T09:05:00Z")] == pytest.approx(
        [0.008, 0.002]
    )
    for since in ("2026/09/01 17:05", "1 Sep 2026 5:05 pm", "2026-09-01 11:05 +02:00", 1788253500):
        assert queue("--since", since) == pytest.approx(0.008)
    (tmp_path / "bench").mkdir()
    for streams in (8, 64):
        result = {"max_concurrency": streams, "completed": 10, "duration": 9, "mean_ttft_ms": 1}
        (path := tmp_path / f"bench/{streams}.json").write_text(json.dumps(result))
        os.utime(path, (streams, streams))
        assert records_of("analyze", tmp_path, "--no-push")[0]["case"] == "requests=20"
    flags = ("--result-root", tmp_path, "--no-push", "--since", "17:05")
    assert [(r["case"], r["ended_at"][11:16]) for r in records_of("analyze", *flags)] == [
        ("concurrency=64", "09:10"),
        ("concurrency=64", "09:10"),
        ("concurrency=8", "09:00"),
    ]
    assert "logs run from 2026-09-01 17:00:00" in refusal(tmp_path, "--since", "18:00")


@pytest.mark.parametrize(
    "save",
    [
        gzip.compress,
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"),
        bytes.rstrip,
    ],
    ids=["gzip", "windows", "no-last-newline"],
)
def test_files_read_the_same_however_they_were_saved(tmp_path, save):
    experiment(tmp_path / "run")
    clean = analyze(tmp_path / "run")
    for path in (tmp_path / "run").glob("*/*"):
        path.write_bytes(save(path.read_bytes()))

    assert analyze(tmp_path / "run") == clean


def test_damage_costs_its_line_and_is_placed(tmp_path):
    experiment(tmp_path / "run")
    for name, number in (("logs/p_0.log", 30), ("telemetry/d_0.jsonl", 7)):
        lines = (tmp_path / "run" / name).read_bytes().splitlines()
        lines[number - 1] = lines[number - 1][:250]
        (tmp_path / "run" / name).write_bytes(b"\n".join(lines))
    with (tmp_path / "run/bench/run.jsonl").open("a") as file:
        file.write('{"duration": 3, "compl\n{"completed": 5}\n')
    (tmp_path / "run/logs/old.gz").write_bytes(gzip.compress(os.urandom(9000))[:4000])

    summary = analyze(tmp_path / "run")

    assert (summary["attribution"]["requests"], summary["nodes"]["d_0"]["samples"]) == (199, 120)
    assert summary["benchmarks"]["run.jsonl#2"]["completed"] == 5
    for place in ("run.jsonl, line 2:", "p_0.log, line 30:", "d_0.jsonl, line 7:", "old.gz"):
        assert place in " ".join(summary["warnings"])


def test_a_log_with_no_timings_names_the_flag_and_only_allowed_arguments_are_kept(tmp_path):
    (tmp_path / "logs").mkdir()
    arguments = (
        "api_key='a, tp_size=99', tp_size=8, disaggregation_transfer_backend='nixl', host='h'"
    )
    (tmp_path / "logs/p.log").write_text(
        f"[2026-09-01 09:00:00] server_args=ServerArgs({arguments})\n"
    )

    refused = refusal(tmp_path)
    shutil.copytree(CASES / "vllm/bench", tmp_path / "bench")
    summary = analyze(tmp_path)

    assert "--enable-request-time-stats-logging" in refused
    assert "--enable-request-time-stats-logging" in summary["warnings"][0]
    assert summary["server_args"] == {
        "logs/p.log": {"tp_size": 8, "disaggregation_transfer_backend": "nixl"}
    }


def test_the_recordings_findings(tmp_path):
    experiment(tmp_path / "run")
    path = tmp_path / "run/telemetry/p_0.jsonl"
    samples = list(map(json.loads, path.read_text().splitlines()))
    for second, sample in enumerate(samples):
        sample["gpus"][3] |= {"pcie_width": 4, "power_w": "[N/A]"}
        sample["hcas"]["mlx5_1"]["port_rcv_errors"] = 5 * (second > 60)
    path.write_text("\n".join(map(json.dumps, samples)))

    summary = analyze(tmp_path / "run")

    assert [(f["code"], f["evidence"]["hostname"]) for f in summary["findings"]] == [
        ("pcie_downgraded", "p_0"),
        ("hca_errors", "p_0"),
    ]
    assert summary["nodes"]["p_0"]["hcas"]["mlx5_1"]["rcv_errors"] == 5
    assert summary["nodes"]["p_0"]["gpus"]["3"]["gpu_power_w_mean"] is None


def only_benchmark(folder, **result):
    (folder / "bench").mkdir(parents=True, exist_ok=True)
    (folder / "bench/a.json").write_text(json.dumps(result))
    return folder


def test_a_median_is_shown_and_recorded_and_never_as_a_mean(tmp_path):
    only_benchmark(
        tmp_path,
        median_ttft_ms=85,
        p99_ttft_ms=300,
        p99_tpot_ms=20,
        mean_e2el_ms=900,
        p50_e2el_ms=800,
    )

    shown = in_process("analyze", tmp_path, "--no-push").stdout

    assert re.search(r"median 85\S* ms +p99 20\S* ms +900 ms", shown)
    (record,) = json.loads((tmp_path / "records.json").read_text())
    assert record["metrics"] == {
        "ttft_p50_seconds": {"value": 0.085},
        "ttft_p99_seconds": {"value": 0.3},
        "tpot_p99_seconds": {"value": 0.02},
        "e2e_latency_seconds": {"value": 0.9, "p50": 0.8},
    }
    (row,) = csv.DictReader((tmp_path / "summary.csv").read_text().splitlines())
    assert (row["ttft_mean_ms"], row["ttft_median_ms"]) == ("", "85")


RELEASED_HEADER = (
    "file,input_tps,output_tps,ttft_mean_ms,ttft_p95_ms,tpot_mean_ms,e2e_mean_ms,accept_length\n"
)
USERS_FILES = {
    "summary.json": '{\n  "run_id": "mine",\n  "benchmarks": {}\n}\n',
    "summary.csv": RELEASED_HEADER + "a.json,,1,,,,,\n",
    "records.json": '[{"schema_version":1,"mine":true}]',
}


def outputs_in(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def test_the_users_own_files_are_never_replaced(tmp_path):
    root = only_benchmark(tmp_path / "x", output_throughput=100)
    for name, text in USERS_FILES.items():
        (root / name).write_text(text)

    assert "rigscope-summary.json" in in_process("analyze", root, "--no-push").stderr
    analyze(only_benchmark(root, output_throughput=200))

    found = outputs_in(root)
    assert {name: found.pop(name) for name in USERS_FILES} == USERS_FILES
    assert found.keys() == {f"rigscope-{name}" for name in USERS_FILES}
    assert all("200" in text for text in found.values())

    (root / "rigscope-records.json").write_text("mine too")
    before = outputs_in(only_benchmark(root, output_throughput=300))
    assert "--output-dir" in refusal(root)
    assert outputs_in(root) == before


def test_its_own_files_are_replaced_until_the_user_edits_them(tmp_path):
    root = only_benchmark(tmp_path / "x", output_throughput=100)
    analyze(root)
    (root / "summary.csv").write_text(RELEASED_HEADER + "a.json,,100,,,,,\n")

    analyze(only_benchmark(root, output_throughput=200))

    found = outputs_in(root)
    assert found.keys() == USERS_FILES.keys()
    assert all("200" in text for text in found.values())

    (root / "summary.csv").write_text(edited := found["summary.csv"] + "my own row\n")
    analyze(root)
    assert (root / "summary.csv").read_text() == edited


def rewrite(path, pattern, replacement, count=0):
    path.write_text(re.sub(pattern, replacement, path.read_text(), count=count))


def test_transfers_that_were_not_timed_are_not_blamed_on_compute(tmp_path):
    experiment(tmp_path, "kv_transfer")
    rewrite(tmp_path / "logs/p_0.log", r"transfer_speed=[\d.]+", "transfer_speed=0.00", count=150)

    found = analyze(tmp_path)["attribution"]

    assert (found["kv_separable"], found["mean"]["stages_s"]["kv_transfer"]) == (False, None)
    assert found["advice"].startswith("Either reading the prompts or sending the KV cache")


def test_a_wait_in_no_logged_stage_can_be_the_bottleneck(tmp_path):
    experiment(tmp_path)
    rewrite(tmp_path / "logs/d_0.log", r"transfer_duration=[\d.]+", "transfer_duration=5000.00")

    assert "Bottleneck: other" in in_process("analyze", tmp_path, "--no-push").stdout


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("MOST_FILES", 1, "logs/ has over 1 files"),
        ("MOST_BENCHMARKS", 0, "bench/ has over 0 results"),
        ("MOST_REQUEST_LINES", 199, "over 199 requests in its decode lines"),
        ("MOST_FIELDS", 5, "over 5 fields"),
        ("MOST_DEVICES", 7, "d_0.jsonl has over 7 GPUs or ports"),
        ("MOST_FILE_BYTES", limits.MOST_FILE_BYTES | {"logs": 999}, "logs/d_0.log is over"),
    ],
)
def test_a_folder_past_a_limit_is_refused_and_not_read_in_part(
    tmp_path, monkeypatch, limit, value, words
):
    experiment(tmp_path)
    monkeypatch.setattr(limits, limit, value)

    with pytest.raises(UsageError, match=words):
        analyze(tmp_path)

    assert not (tmp_path / "summary.json").exists()


def test_an_archive_counts_with_its_unpacked_size(tmp_path, monkeypatch):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/p.log.gz").write_bytes(gzip.compress((LINE + b"\n") * 100))
    monkeypatch.setitem(limits.MOST_FILE_BYTES, "logs", 50 * len(LINE))

    with pytest.raises(UsageError, match=r"p\.log\.gz is over"):
        analyze(tmp_path)


def test_each_file_is_opened_once_and_the_size_of_a_piece_changes_nothing(tmp_path, monkeypatch):
    experiment(tmp_path)
    usual, opened, open_bytes = analyze(tmp_path), [], input_files.open_bytes
    monkeypatch.setattr(input_files, "open_bytes", lambda p: opened.append(p) or open_bytes(p))
    monkeypatch.setattr(input_files, "_BLOCK_BYTES", 5000)
    monkeypatch.setattr("rigscope.tools.analyze.table._CHUNK_ROWS", 7)

    assert analyze(tmp_path) == usual
    assert sorted(opened) == sorted(tmp_path.glob("[blt]*/*"))


def read_log(tmp_path_factory, data):
    path, logs = tmp_path_factory.getbasetemp() / "one.log", Logs(Warnings())
    path.write_bytes(data)
    logs.read(path, "one.log", lambda _: None)
    table = logs.tables().get("prefill", {})
    return {name: table[name] for name in table}


@pytest.mark.parametrize(
    "line",
    [
        LINE.replace(b"type=prefill", b"type=Prefill") + b' {"trace": "a=1ms"}',
        LINE.replace(
            b"queue_d", b"prefill_compute_duration=5.00ms, ttft_ms=7.5, mode=fast, queue_d"
        ),
        b'{"log":"' + LINE + b'\\n","stream":"stderr"}',
        LINE[:200] + LINE,
        LINE.partition(b"] ")[2].replace(b"rid=p1", b"rid=a,b (c)"),
    ],
    ids=["fork", "more-fields", "docker", "glued", "no-prefix"],
)
def test_other_forms_of_a_line(tmp_path_factory, line):
    assert read_log(tmp_path_factory, line)["forward_duration"].tolist() == [0.58]


@given(st.integers(0, len(LINE)), st.binary(max_size=3), st.integers(0, len(LINE)))
def test_a_cut_line_never_gives_a_wrong_figure_and_a_garbled_one_no_error(
    tmp_path_factory, cut, junk, resume
):
    table = read_log(tmp_path_factory, LINE[:cut])
    whole = read_log(tmp_path_factory, LINE)

    assert all(column == whole[name] for name, column in table.items())
    read_log(tmp_path_factory, b"\n".join([LINE, LINE[:cut] + junk + LINE[resume:], LINE]))
