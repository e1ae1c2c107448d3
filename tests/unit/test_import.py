"""The files here are made up, in each tool's layout. Expected values are worked out by hand."""

import json
import os
from copy import deepcopy

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigscope.tools.importing.reading import MOST_FILE_BYTES, read_runs
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import parse_record
from tests.rig.commands import in_process

END = 1_780_000_000  # 2026-05-28 20:26:40 UTC

# fmt: off
VLLM = {
    "date": "20260528-202640", "backend": "openai", "model_id": "org/model", "num_prompts": 102,
    "request_rate": "inf", "burstiness": 1.0, "max_concurrency": 8, "duration": 20.0,
    "completed": 100, "total_input_tokens": 50_000, "total_output_tokens": 10_000,
    "request_throughput": 5.0, "output_throughput": 500.0, "mean_ttft_ms": 250.0,
    "p99_ttft_ms": 400.0, "mean_tpot_ms": 12.0, "mean_itl_ms": 24.0, "mean_e2el_ms": 1438.0,
}
SGLANG = {key.replace("e2el", "e2e_latency"): value for key, value in VLLM.items()
          if key not in {"date", "model_id", "request_throughput"}} | {
    "dataset_name": "random", "total_output_tokens_retokenized": 9_900,
    "server_info": {"model_path": "org/model", "api_key": "hunter2-secret"},
}
AIPERF = {
    "request_throughput": {"unit": "requests/sec", "avg": 5.0},
    "output_token_throughput": {"unit": "tokens/sec", "avg": 500.0},
    "output_token_throughput_per_user": {"unit": "tokens/sec/user", "avg": 83.3},
    "request_count": {"unit": "requests", "avg": 100.0},
    "error_request_count": {"unit": "requests", "avg": 2.0},
    "time_to_first_token": {"unit": "ms", "avg": 250.0, "p99": 400.0},
    "inter_token_latency": {"unit": "us", "avg": 12_000.0},
    "inter_chunk_latency": {"unit": "ms", "avg": 24.0},
    "request_latency": {"unit": "sec", "avg": 1.438},
    "input_sequence_length": {"unit": "tokens", "avg": 500.0},
    "output_sequence_length": {"unit": "tokens", "avg": 99.98},
    "total_isl": {"unit": "tokens", "avg": 50_000.0},
    "benchmark_duration": {"unit": "sec", "avg": 20.0},
    "max_response_timestamp": {"unit": "ns", "avg": END * 1e9},
    "end_time": "2026-05-28T12:26:41", "goodput": None,
    "input_config": {"endpoint": {"model_names": ["org/model"], "type": "chat"},
                     "loadgen": {"concurrency": 8}, "cli_command": "--api-key hunter2-secret"},
}
LATER_AIPERF = AIPERF | {"aiperf_version": "0.13.0", "input_config": {
    "models": {"items": [{"name": "org/model"}]}, "endpoint": {"api_key": "hunter2-secret"},
    "phases": [{"name": "warmup", "concurrency": 1},
               {"name": "profiling", "type": "concurrency", "concurrency": 8}],
}}
GUIDELLM_METRICS = {
    name: {"successful": {"mean": mean, "count": 100, "percentiles": {"p99": mean * 1.6}},
           "total": {"mean": mean / 2}}
    for name, mean in {
        "requests_per_second": 5.0, "output_tokens_per_second": 500.0, "request_latency": 1.438,
        "prompt_tokens_per_second": 2500.0, "time_to_first_token_ms": 250.0,
        "inter_token_latency_ms": 12.0, "time_per_output_token_ms": 14.38,
        "prompt_token_count": 501.2, "output_token_count": 99.99,
    }.items()
}
TOTALS = {"successful": 100, "errored": 2, "incomplete": 8}
STRATEGY = {"strategy": {"type_": "concurrent", "streams": 8}}
GUIDELLM = {"benchmarks": [{
    "args": STRATEGY, "worker": {"backend_model": "org/model"}, "metrics": GUIDELLM_METRICS,
    "request_totals": TOTALS, "run_stats": {"end_time": END}, "duration": 20.0,
}]}
LATER_GUIDELLM = {"metadata": {"guidellm_version": "0.8.1"}, "benchmarks": [{
    "config": STRATEGY | {"backend": {"model": "org/model", "api_key": "hunter2-secret"}},
    "metrics": GUIDELLM_METRICS | {"request_totals": TOTALS}, "end_time": END, "duration": 20.0,
}]}
LLAMA_BENCH = {
    "build_commit": "abc1234", "cpu_info": "A CPU", "gpu_info": "A GPU, A GPU", "n_threads": 4,
    "model_filename": "/home/someone/model.Q8_0.gguf", "model_size": 1000, "n_batch": 2048,
    "use_mmap": True, "flash_attn": False, "n_prompt": 0, "n_gen": 100, "n_depth": 0,
    "test_time": "2026-05-28T20:26:34Z", "avg_ns": 3e9, "avg_ts": 37.5,
    "samples_ns": [2e9, 4e9], "samples_ts": [50, 25],
}
# fmt: on
SERVING = {
    "vllm": [VLLM],
    "sglang": [SGLANG],
    "aiperf": [AIPERF, LATER_AIPERF],
    "guidellm": [GUIDELLM, LATER_GUIDELLM],
}


def saved(folder, *items, name="result.json"):
    (folder / name).write_text("\n".join(map(json.dumps, items)))
    os.utime(folder / name, (END, END))
    return folder / name


def imported(*arguments):
    return json.loads(in_process("import", *arguments, "--no-push", "--json").stdout)


@pytest.mark.parametrize(("source", "item"), [(s, i) for s in SERVING for i in SERVING[s]])
def test_one_load_gives_the_same_figures_whichever_tool_measured_it(source, item, tmp_path):
    (record,) = imported(saved(tmp_path, item))

    expected = {
        "output_tokens_per_second": 500,
        "input_tokens_per_second": 2500,
        "requests_per_second": 5,
        "ttft_seconds": 0.25,
        "tpot_seconds": 0.012,
        "e2e_latency_seconds": 1.438,
        "requests_ok": 100,
        "requests_failed": 2,
        "offered_concurrency": 8,
    }
    metrics = record["metrics"]
    assert {name: metrics[name]["value"] for name in expected} == pytest.approx(expected)
    assert metrics["ttft_seconds"]["p99"] == pytest.approx(0.4)
    assert "itl_seconds" not in metrics  # no tool measures the time between tokens, only chunks
    assert {"concurrency=8", "output=100", "prompt=500"} <= set(record["case"].split(","))
    assert (record["subject"], record["hostname"]) == ("org/model", "unknown")
    assert (record["variant"], record["tags"]) == (source, {"source": source})
    assert record["started_at"] == "2026-05-28T20:26:20Z"
    assert "hunter2" not in json.dumps(record)


def test_llama_benchs_tests_keep_prefill_decode_and_settings_apart(tmp_path):
    changes = [{}, {"n_prompt": 9, "n_gen": 0}, {"n_prompt": 9}, {"a_new_one": 2}, {"use_mmap": 0}]

    records = imported(saved(tmp_path, [LLAMA_BENCH | change for change in changes]))

    decode, prefill, both = ({k: s["value"] for k, s in r["metrics"].items()} for r in records[:3])
    assert decode == {"output_tokens_per_second": 37.5, "duration_seconds": 6}
    assert prefill == {"prompt_tokens_per_second": 37.5, "duration_seconds": 6}
    assert both == {"e2e_latency_seconds": 3, "duration_seconds": 6}
    assert len({(r["case"], r["variant"]) for r in records}) == len(changes)
    assert (records[0]["subject"], records[0]["variant"]) == ("model.Q8_0", "threads=4")
    assert records[0]["hostname"] == "unknown (2 x A GPU)"
    assert "someone" not in json.dumps(records)


def test_importing_twice_adds_nothing_even_from_a_copy_that_has_grown(tmp_path, data_dir):
    first = imported(saved(tmp_path, SGLANG), "--tag", "build=old", "--hostname", "node-1")
    copy = saved(tmp_path, SGLANG, SGLANG | {"output_throughput": 501}, name="copy.jsonl")
    os.utime(copy, (END + 999, END + 999))

    second = imported(copy, copy)

    assert second[0] == first[0]
    assert first[0]["tags"] == {"source": "sglang", "build": "old"}
    assert len(second) == len(list((data_dir / "runs").iterdir())) == 2


def test_a_run_that_measured_nothing_or_was_cancelled_is_no_result(tmp_path):
    nothing = VLLM | dict.fromkeys(("completed", "output_throughput", "mean_ttft_ms"), 0)

    failed, cancelled = imported(saved(tmp_path, nothing, AIPERF | {"was_cancelled": True}))

    assert (failed["status"], cancelled["status"]) == ("failed", "interrupted")
    assert not {"output_tokens_per_second", "ttft_seconds"} & set(failed["metrics"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("| model | t/s |\n| a | 1 |", "line 1: it is not JSON.*llama-bench -o json"),
        (json.dumps(VLLM) + '\n{"completed": 1', "line 2.*remove that line"),
        ('{"name": "x"}', "no benchmark result"),
        ("", "has no results"),
        (json.dumps(AIPERF | {"request_latency": {"unit": "min", "avg": 1}}), "unknown unit 'min'"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_imported(content, message, tmp_path, data_dir):
    (tmp_path / "bad.json").write_text(content)

    with pytest.raises(UsageError, match=f"bad.json.*{message}"):
        imported(saved(tmp_path, VLLM), tmp_path / "bad.json")

    assert not data_dir.exists()


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    os.truncate(path := saved(tmp_path, GUIDELLM), MOST_FILE_BYTES + 1)

    with pytest.raises(UsageError, match="over 64 MiB"):
        imported(path)


NONSENSE = st.sampled_from(
    [None, -1, 0, 1e300, 1e18, True, "", "x\0" * 200, [], [[]], {}, {"a": 1}]
)


@settings(max_examples=150)
@given(st.sampled_from([LLAMA_BENCH, *sum(SERVING.values(), [])]), st.data())  # noqa: RUF017
def test_nonsense_in_any_field_gives_valid_records_or_a_clear_error(tmp_path, item, data):
    parent = item = deepcopy(item)
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else [0]))
        if not (isinstance(parent[key], dict | list) and data.draw(st.integers(0, 5))):
            break
        parent = parent[key]
    parent[key] = data.draw(NONSENSE)

    try:
        records = read_runs(saved(tmp_path, item))
    except UsageError:
        return
    for record in records:
        assert parse_record(msgspec.json.encode(record)).record.run_id == record.run_id
