"""What a server receives for each format, and the case that the run gets."""

import csv
import gzip
import io
import json
import re
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rigscope.run.context import RunContext
from rigscope.run.options import RunOptions
from rigscope.workloads.serving.inputs import opening
from rigscope.workloads.serving.inputs.grouping import Amount
from rigscope.workloads.serving.workload import WORKLOAD
from rigscope_exporter.common.errors import UsageError
from tests.rig.datasets import load_of, opened, said, written
from tests.rig.routed_server import RoutedServer, listing
from tests.rig.serving import measure, planned, rows_of
from tests.unit.test_dataset_formats import CALL, FORMATS, PNG, PNG_PART, TOOLS, shared

OK = said("assistant", "ok")  # the server's own reply


@pytest.fixture
def server():
    with RoutedServer() as routed:
        yield routed


def user(text):
    return said("user", text)


# fmt: off
RECEIVED = {
    "context": [[user("Ann came.\n\nWho?")],
                [said("system", "Be brief."), user("One.\n\nTwo.\n\nSum?")]],
    "alpaca": [[user("Add\n\n1, 2")], [user("Greet")],
               [user("Add"), said("assistant", "3"), user("More")]],
    "sharegpt": [[user("q")], [user("q"), OK, user("more")]],
    "messages": [
        start := [said("system", "s"), user("q")],
        answered := [*start, {"role": "assistant", "tool_calls": [CALL]},
                     said("tool", "2", tool_call_id="call00001")],
        [*answered, OK, user("Thanks")],
    ],
    "chat log": [[user("q")], [user("q")]],
}
# fmt: on


@pytest.mark.parametrize("name", RECEIVED)
def test_the_server_receives_the_messages_that_the_file_means(server, tmp_path, name):
    measure(server, "--dataset", written(tmp_path, FORMATS[name][0]))

    assert [(b["model"], b["messages"]) for b in server.bodies()] == [
        ("m", messages) for messages in RECEIVED[name]
    ]


def test_aiperfs_sessions_build_a_history_and_wait_in_milliseconds(server, tmp_path):
    turns = [{"text": "a"}, {"text": "b", "delay": 50, "output_length": 8}]
    path = written(tmp_path, [{"session_id": "s", "turns": turns}])

    first, second = rows_of(measure(server, "--dataset", path))

    last = server.bodies()[-1]
    assert (last["messages"], last["max_tokens"]) == ([user("a"), OK, user("b")], 8)
    replied_at = first["sent_at"] + first["e2e_latency_seconds"]
    assert 0.05 <= second["due_at"] - replied_at < 5


@pytest.mark.parametrize(
    ("name", "seconds", "lengths"),
    [
        ("mooncake", [0, 3], [(600, 5), (1025, 6)]),
        ("bailian", [0, 1.5], [(20, 7), (9, 7), (40, 7)]),
        ("azure", [0, 604.5], [(300, 40), (500, 1)]),
        ("burstgpt", [0, 2], [(100, 10), (9, 4), (150, 20)]),
    ],
)
def test_a_trace_arrives_with_its_times_and_lengths(server, tmp_path, name, seconds, lengths):
    record = measure(server, "--trace-speed 10000 --dataset", written(tmp_path, FORMATS[name][0]))

    sent = [
        (len(m["content"].split()), b["max_tokens"]) for b in server.bodies() for m in b["messages"]
    ]
    assert sorted(sent) == sorted(lengths)
    starts = [row["due_at"] for row in rows_of(record) if (row.get("turn") or 1) == 1]
    assert starts == pytest.approx([second / 10_000 for second in seconds], abs=2e-6)


@pytest.mark.parametrize(("name", "block"), [("mooncake", 512), ("bailian", 16)])
def test_equal_hash_ids_arrive_as_equal_blocks(server, tmp_path, name, block):
    measure(server, "--trace-speed 10000 --dataset", written(tmp_path, FORMATS[name][0]))

    *_, one, other = sorted((b["messages"][0]["content"].split() for b in server.bodies()), key=len)
    assert one[:block] == other[:block]
    assert one[block : block + 4] != other[block : block + 4]


def test_a_rows_model_image_and_tools_arrive(server, tmp_path):
    server.routes["/v1/models"] = listing("base", "sql")
    (tmp_path / "a.png").write_bytes(PNG)
    rows = [{"prompt": "a", "model": "sql", "tools": TOOLS}, {"prompt": "b", "image": "a.png"}]

    measure(server, "--model base --dataset", written(tmp_path, rows))

    first, second = server.bodies()
    assert (first["model"], first["tools"], second["model"]) == ("sql", TOOLS, "base")
    assert second["messages"] == [user([{"type": "text", "text": "b"}, PNG_PART])]


def test_a_row_without_a_model_is_not_sent_to_another_rows_adapter(server, tmp_path):
    server.routes["/v1/models"] = listing("base", "sql")

    with pytest.raises(UsageError, match=r"name no model.*--model, from base, sql"):
        measure(server, "--dataset", written(tmp_path, FORMATS["adapters"][0]))


def test_a_chat_log_fills_every_stream(server, tmp_path):
    rows = [{"timestamp": f"2024-03-{day:02}T10:00:00", "prompt": "q"} for day in range(1, 9)]

    record = measure(server, "--concurrency 8 --duration 0.1 --dataset", written(tmp_path, rows))

    assert len(rows_of(record)) >= 8


def test_json_csv_and_parquet_give_one_load_and_one_case(tmp_path):
    rows = [{"system": "s", "prompt": 'a, "b"\nc', "max_tokens": 9}]
    rows.append({"system": None, "prompt": "é", "max_tokens": 1200})
    writer = csv.DictWriter(table := io.StringIO(), rows[0], delimiter=";")
    writer.writeheader()
    writer.writerows(rows)
    pq.write_table(pa.Table.from_pylist(rows), parquet := tmp_path / "a.parquet")
    files = [json.dumps(rows, indent=1), f"\ufeffMy prompts\r\n\r\n{table.getvalue()}"]
    files += [gzip.compress(table.getvalue().encode()), parquet.read_bytes()]

    first, *others = [opened(written(tmp_path, content)) for content in (rows, *files)]

    assert [(load_of(d), d.description.identity) for d in others] == 4 * [
        (load_of(first), first.description.identity)
    ]


# The digests are those that the first release computed for these files.
@pytest.mark.parametrize(
    ("rows", "flags", "digest", "is_same_load"),
    [
        (FORMATS["plain"][0], "", "be800a52", True),
        (FORMATS["mooncake"][0], "", "15182e8f", True),
        ([{"prompt": "é a", "max_tokens": 9, "temperature": 0, "tools": TOOLS}, "b"], "",
         "70dd4acf", True),
        ([{"instruction": "Add", "input": "1, 2", "output": "3"}], "", "fb9910ff", True),
        ([{"prompt": "a", "system": "s"}], "", "35b96fc4", True),
        ([shared(("human", "q"), ("gpt", "x" * 40))], "", "ec75e873", True),
        ([{"messages": [user("a"), said("assistant", "b"), user("c")]}],
         "--column request=messages", "7a8bd6b6", True),
        ([{"input_length": 9, "output_length": 2}], "", "718d829a", True),
        ([{"prompt": "a", "timestamp": 7}, {"prompt": "b", "timestamp": 5.5}], "--time-unit s",
         "bff9a960", True),
        ([{"prompt": "a", "timestamp_ms": 5}, {"prompt": "b", "timestamp_ms": 2005}], "",
         "1e1aab08", True),
        ([{"context": "Ann came.", "question": "Who?"}], "", "5263edc5", False),
        ([{"prompt": "a", "system_prompt": "s"}], "", "001ade3d", False),
        ([{"instruction": "Add", "output": "3", "text": "Add ### 3"}], "", "e5268718", False),
        (FORMATS["sharegpt"][0], "", "ec75e873", False),
        (FORMATS["messages"][0], "", "24e55163", False),
        (FORMATS["bailian"][0], "", "d6ebd180", False),
        (FORMATS["adapters"][0], "", "35824f5f", False),
        (FORMATS["chat log"][0], "", "0dcdf96a", False),
    ],
)  # fmt: skip
def test_a_file_keeps_its_released_case_only_if_its_load_is_the_same(
    tmp_path, rows, flags, digest, is_same_load
):
    assert (opened(written(tmp_path, rows), flags).description.identity == digest) == is_same_load


@pytest.fixture
def _small_windows(monkeypatch):
    monkeypatch.setattr(opening, "CHECKED_WHOLE", Amount(200, 1 << 20))
    monkeypatch.setattr(opening, "WINDOW", Amount(50, 1 << 20))


def trace(count):
    return [{"timestamp_ms": row ^ 1, "input_length": 9} for row in range(count)]


@pytest.mark.usefixtures("_small_windows")
def test_a_long_trace_is_read_whole_and_in_order_without_more_memory(tmp_path):
    def peak_bytes(count):
        dataset = opened(written(tmp_path, trace(count)))
        tracemalloc.start()
        in_order = sum(s.at_seconds == n / 1000 for n, s in enumerate(dataset.sessions()))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert in_order == count
        return peak

    assert peak_bytes(8000) < peak_bytes(4000) + 50_000


@pytest.mark.usefixtures("_small_windows")
def test_the_end_of_a_long_file_counts_for_its_case_and_is_checked(server, tmp_path):
    good, bad = (written(tmp_path, ["a"] * 300 + [last]) for last in ("b", {"promt": "b"}))

    record = measure(server, "--dataset", bad, status="failed")

    assert "line 301: it has no `prompt`" in record["error"]
    assert opened(good).description.identity != opened(bad).description.identity


def test_a_file_that_changes_during_the_run_is_an_error(tmp_path):
    dataset = opened(path := written(tmp_path, ["a"] * 1001))
    path.write_text('"b"\n')

    with pytest.raises(UsageError, match="changed during the run"):
        load_of(dataset)


def test_no_run_of_a_sweep_can_use_the_cache_of_another(server, tmp_path):
    path = written(tmp_path, [shared(("human", "q"), ("gpt", "a"), ("human", "r"), system="s")] * 2)
    flags = f"--url {server.url} --warmup 0 --concurrency 1 2 3 --seed 1 --dataset {path}"

    for settings in planned(*flags.split()):
        WORKLOAD.measure(settings, RunContext.unrecorded(RunOptions()))

    requests = [body["messages"] for body in server.bodies()]
    starts = [{m[0]["content"] for m in requests[run : run + 4]} for run in (0, 4, 8)]
    (first,), (second,), (third,) = starts  # within a run, the prompts still share their start
    assert first == "s"
    assert second != third
    assert all(re.fullmatch(r"\[\d{5}\] s", start) for start in (second, third))
    assert {json.dumps(m[1:]) for m in requests} == {
        json.dumps(rest) for rest in ([user("q")], [user("q"), OK, user("r")])
    }


@pytest.mark.parametrize(
    ("rows", "flags", "marked"),
    [
        (["a"], "--model m --rate 1 2 --exact-prompts", [None, None]),
        (["a"], "--model m n", [None, None]),
        (["a"], "--model m --find-max --slo e2e=1s", [True]),
        ([{"input_length": 9}], "--model m --concurrency 1 2", [None, None]),
    ],
)
def test_prompts_are_marked_only_where_a_cache_could_have_them(
    server, tmp_path, rows, flags, marked
):
    runs = planned("--url", server.url, "--dataset", written(tmp_path, rows), *flags.split())

    assert [run.marks_prompts for run in runs] == marked
