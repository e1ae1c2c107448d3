"""The table of results, and the notes under it."""

import json

from rigscope.run.notes import notes
from rigscope.workloads.results_table import results_table
from rigscope_exporter.records.record import parse_record
from tests.rig.exporter import a_record

METRICS = {
    "output_tokens_per_second": {"value": 150, "ci_low": 147, "ci_high": 153},
    "prompt_tokens_per_second": {"value": 12345},
    "ttft_seconds": {"value": 0.0415},
    "e2e_latency_seconds": {"value": 0.9},
    "load_seconds": {"value": 2},
    "peak_ram_bytes": {"value": 900 << 20},
    "peak_vram_bytes": {"value": 11 << 30},
    "model_on_gpu_ratio": {"value": 1},
}
RECORDS = [
    parse_record(json.dumps(record).encode()).record
    for record in (
        a_record(metrics=METRICS, sources={"peak_vram_bytes": "api"}),
        a_record(subject="big:70b", status="failed", error="HTTP 500: out of memory"),
    )
]
NOTES = [
    "± is the 95% interval of the mean over the repeats.",
    "~ is the server's own estimate, where its processes could not be measured.",
    "big:70b (output=128,prompt=512) failed: HTTP 500: out of memory",
]


def lines(width):
    return [str(line).rstrip() for line in results_table(RECORDS, width)]


def test_results_at_80_columns():
    assert lines(80) == [
        "   Output      Prompt First token Response   Load     RAM      VRAM On GPU",
        "─" * 74,
        "output=128,prompt=512",
        "llama3.2:3b",
        "150 tok/s 12345 tok/s     41.5 ms   900 ms 2.00 s 900 MiB ~11.0 GiB   100%",
        "    ±2.0%",
        *NOTES,
    ]


def test_on_a_wide_terminal_the_name_stands_beside_its_figures():
    assert lines(120)[3].split()[:3] == ["llama3.2:3b", "150", "tok/s"]


def test_a_wait_in_the_server_is_pointed_out():
    def remarks(wait_seconds):
        metrics = {"ttft_seconds": {"value": 0.7}, "server_wait_seconds": {"value": wait_seconds}}
        record = parse_record(json.dumps(a_record(metrics=metrics)).encode()).record
        return "".join(map(str, results_table([record], 80)))

    assert "400 ms of the first token was a wait" in remarks(0.4)
    assert "wait" not in remarks(0.015)


def test_a_warning_that_many_runs_share_stands_once_and_an_error_always():
    findings = [
        {"code": "noisy", "severity": "warning"},
        {"code": "gpu_error", "severity": "error"},
    ]
    records = [
        parse_record(json.dumps(a_record(findings=findings)).encode()).record for _ in range(5)
    ]

    text = "\n".join(map(str, notes(records)))

    assert (text.count("[noisy]"), text.count("[gpu_error]")) == (1, 5)
    assert "5 runs, the last being" in text
