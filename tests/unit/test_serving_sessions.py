"""Conversations and data sets, as the server receives them."""

import itertools
import json
import tracemalloc

import pytest

from rigscope.workloads.serving.inputs import opening
from rigscope.workloads.serving.inputs.grouping import Amount
from rigscope.workloads.serving.load.processes import process_count
from rigscope.workloads.serving.load.schedule import Share, measured_schedule
from rigscope.workloads.serving.load.sessions import SessionList
from rigscope.workloads.serving.rows import Row
from rigscope.workloads.serving.settings import ServingSettings
from rigscope.workloads.serving.tally import Tally
from rigscope.workloads.serving.values import TokenRange, parse_think_time
from rigscope_exporter.common.errors import UsageError
from tests.rig.fake_openai import FakeOpenAI, event
from tests.rig.serving import codes, figures, measure, planned, rows_of


@pytest.fixture
def server():
    with FakeOpenAI() as fake:
        yield fake


def write(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def bodies(server):
    return [body for *_, body in server.seen]


def says(role, content):
    return {"role": role, "content": content}


def streamed(*deltas, prompt_tokens=9):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": len(deltas)}
    events = b"".join(event({"choices": [{"delta": delta}]}) for delta in deltas)
    return b"HTTP/1.1 200 OK\r\n\r\n" + events + event({"usage": usage}) + b"data: [DONE]\n\n"


def test_each_turn_carries_the_history_with_the_servers_own_replies(server):
    flags = "--turns 3 --requests 5 --prompt-tokens 30 --shared-prefix-tokens 10 --output-tokens 2"

    record = measure(server, flags)

    sent = [body["messages"] for body in bodies(server)]
    assert [len(messages) for messages in sent] == [1, 3, 5, 1, 3]
    assert sent[2][:4] == [*sent[1], says("assistant", " a a")]
    assert sent[1][:2] == [*sent[0], says("assistant", " a a")]
    words = [message["content"].split() for message in (sent[0][0], sent[3][0], sent[1][2])]
    assert [len(own) for own in words] == [30, 30, 30]
    assert words[0][:10] == words[1][:10] != words[2][:10]
    turns = [(row["session"], row["turn"]) for row in rows_of(record)]
    assert turns == [(0, 1), (0, 2), (0, 3), (3, 1), (3, 2)]


def test_a_file_of_conversations_is_sent_turn_by_turn(server, tmp_path):
    said = [says("system", "Be brief."), says("user", "One?"), says("assistant", "Recorded.")]
    turns = [{"from": m["role"], "value": m["content"]} for m in [*said, says("user", "Two?")]]
    path = write(tmp_path / "chats.jsonl", {"conversations": turns})

    measure(server, "--output-tokens 1 --dataset", path)
    measure(server, "--output-tokens 1 --turns 1 --dataset", path)

    second = [*said[:2], says("assistant", " a"), says("user", "Two?")]
    assert [body["messages"] for body in bodies(server)] == [said[:2], second, said[:2]]


def test_a_tools_result_follows_the_call_that_it_answers(server, tmp_path):
    function = {"name": "weather", "arguments": "{}"}
    call = {
        "role": "assistant",
        "tool_calls": [{"id": "c1", "type": "function", "function": function}],
    }
    result = {"role": "tool", "tool_call_id": "c1", "content": "Rain."}
    messages = [says("user", "Weather?"), call, result, says("assistant", "-"), says("user", "So?")]
    path = write(tmp_path / "tools.jsonl", {"messages": messages})

    measure(server, "--output-tokens 1 --dataset", path)

    *_, last = bodies(server)
    assert len(server.seen) == 3
    assert last["messages"] == [*messages[:3], says("assistant", " a"), messages[4]]


def test_a_history_that_the_server_cuts_is_reported(server):
    server.raw = streamed({"content": "a"}, prompt_tokens=100)

    record = measure(server, "--turns 3 --requests 3")

    assert "history_cut" in codes(record)
    assert record["params"]["cut_histories"] == 2


@pytest.mark.parametrize(
    ("listed", "flags", "expected"),
    [
        (["base", "a", "b"], "--model base", ["a", "b", "base"]),
        (["base"], "--model base", ["base"] * 3),
        (["base"], "", "does not list: a, b.*--model"),
        (["base", "a"], "--model base", r"does not list: b\. Load them on the server\."),
    ],
)
def test_a_rows_own_model(server, tmp_path, listed, flags, expected):
    rows = [{"prompt": "x", "model": "a"}, {"prompt": "y", "model": "b"}, {"prompt": "z"}]
    server.models, path = listed, write(tmp_path / "mix.jsonl", *rows)

    if isinstance(expected, str):
        with pytest.raises(UsageError, match=expected):
            measure(server, flags, "--dataset", path)
    else:
        measure(server, flags, "--dataset", path)
        assert [body["model"] for body in bodies(server)] == expected


def test_a_sweep_of_the_shared_prefix_may_start_at_0(server):
    runs = planned("--url", server.url, "--shared-prefix-tokens", 0, 64)

    assert [settings.load()["prefix"] for settings in runs] == [0, 64]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--think-time 1", "needs --turns"),
        ("--turns 2 --endpoint completions", "need --endpoint chat"),
        ("--turns 0", "from 1 to"),
        ("--turns 2 --think-time 5-1", "rising range"),
        ("--turns 2 --think-time 1parsec", "such as 2 or 500ms"),
    ],
)
def test_flags_that_make_no_conversation_are_refused(server, flags, words):
    with pytest.raises(UsageError, match=words):
        planned("--url", server.url, *flags.split())


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("0", "0"), ("1.5", "1.5"), ("1-5", "1-5"), ("200-800MS", "0.2-0.8"), ("500ms..2s", "0.5-2")],
)
def test_think_times(text, seconds):
    assert str(parse_think_time(text)) == seconds


@pytest.mark.parametrize("more", [{"concurrency": 5}, {"rate": 10}, {"rate": 10, "concurrency": 3}])
def test_the_shares_of_three_processes_are_the_whole_load(more):
    settings = ServingSettings(turns=TokenRange(1, 4), requests=101, **more)
    schedule = measured_schedule(settings)
    sessions, shares = SessionList(settings, schedule, 7), [Share(n, 3) for n in range(3)]

    whole = list(sessions.of(Share()))
    parts = itertools.chain(*map(sessions.of, shares))

    assert sorted(parts, key=lambda session: session.number) == whole
    assert sum(len(session.turns) for session in whole) == 101
    assert {len(session.turns) for session in whole} == {1, 2, 3, 4}
    assert sum(share.streams(schedule) or 0 for share in shares) == more.get("concurrency", 0)
    if settings.rate:
        assert whole[-1].due_seconds == pytest.approx((len(whole) - 1) / 10)


@pytest.mark.parametrize(
    ("more", "reply_seconds", "idle", "expected"),
    [
        ({"concurrency": 64}, 1.3, 32, 1),
        ({"concurrency": 1024}, 1.3, 32, 4),  # about 100,000 tokens a second
        ({"concurrency": 1024}, 1.3, 3, 2),
        ({"concurrency": 1024}, 1.3, 0.4, 1),
        ({"concurrency": 4000}, 100, 32, 4),  # few tokens, but many connections
        ({"rate": 1000}, None, 32, 4),
        ({"rate": 1000, "concurrency": 8}, None, 32, 1),
        ({"concurrency": 2, "processes": 8}, None, 0, 2),
    ],
)
def test_processes_are_added_for_a_high_load_on_idle_cores(more, reply_seconds, idle, expected):
    assert process_count(ServingSettings(**more), reply_seconds, lambda: idle) == expected


@pytest.mark.parametrize(("tokens", "expected"), [(10, 1), (1000, 3)])
def test_the_start_of_a_large_trace_decides_on_the_processes(
    tmp_path, monkeypatch, tokens, expected
):
    """At 100 requests a second, the long replies are 100,000 tokens a second."""
    monkeypatch.setattr(opening, "CHECKED_WHOLE", Amount(200, 1 << 20))
    lengths = {"input_length": 9, "output_length": tokens}
    path = write(tmp_path / "t.jsonl", *({"timestamp_ms": 10 * n} | lengths for n in range(300)))
    settings = ServingSettings(dataset=str(path))

    assert settings.open_dataset().description.totals is None
    assert process_count(settings, 1.3, lambda: 32) == expected


def test_the_tally_does_not_keep_the_rows():
    tally = Tally({})
    tracemalloc.start()
    for number in range(2000):
        times = {"due_at": number, "sent_at": number, "ended_at": number + 2}
        tally.add(Row(request=number, outcome="ok", asked_output_tokens=1, **times))
        tally.concurrency.settle(number)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert held_bytes / 2000 < 120  # the values for exact percentiles, up to their limit
    assert (tally.ok, tally.concurrency.peak()) == (2000, 2)


def test_a_session_whose_turn_fails_ends_and_its_other_turns_miss_the_objectives(server):
    server.capacity = 0

    record = measure(server, "--turns 3 --requests 6 --rate 1000 --slo e2e=9s", status="failed")

    assert (len(server.seen), record["params"]["abandoned_turns"]) == (2, 4)
    assert figures(record)["slo_attainment_ratio"] == 0
