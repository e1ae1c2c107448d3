"""Each format gives the requests that its authors meant."""

import base64
import itertools

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rigscope_exporter.common.errors import UsageError
from tests.rig.datasets import load_of, opened, said, written

PNG = b"\x89PNG\r\n\x1a\nabc"
PNG_PART = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgphYmM="}}
TOOLS = [{"type": "function", "function": {"name": "add"}}]
CALL = {"id": "call00001", "type": "function", "function": {"name": "add", "arguments": '{"a":1}'}}
ALONE = {"carries_history": False}


def shared(*turns, **more):
    return {"conversations": [{"from": who, "value": text} for who, text in turns], **more}


def lengths(prompt, output, **more):
    return {"prompt_tokens": prompt, "output_tokens": output, **more}


def bailian(chat, parent, time, length, ids):
    row = {"chat_id": chat, "parent_chat_id": parent, "timestamp": time, "input_length": length}
    return row | {"output_length": 7, "type": "text", "turn": 1, "hash_ids": ids}


# fmt: off
# The file, its format, its sessions, and its unused fields.
FORMATS = {
    "plain": (
        [{"prompt": "a", "max_tokens": 9, "id": 1}, "b", {"question": "c", "temperature": 0}],
        "prompts",
        [[{"text": "a", "output_tokens": 9}], [{"text": "b"}],
         [{"text": "c", "extra_fields": {"temperature": 0}}]],
        ["id"],
    ),
    "context": (
        [{"context": "Ann came.", "question": "Who?", "answer": "Ann"},
         {"context": ["One.", "Two."], "input": "Sum?", "system_prompt": "Be brief."}],
        "prompts with context",
        [[{"text": "Ann came.\n\nWho?"}],
         [{"messages": [said("system", "Be brief."), said("user", "One.\n\nTwo.\n\nSum?")]}]],
        ["answer"],
    ),
    "alpaca": (
        [{"instruction": "Add", "input": "1, 2", "output": "3", "text": "Add 1, 2 ### 3"},
         {"instruction": "Greet", "input": "", "output": "Hi", "text": "Greet ### Hi"},
         {"instruction": "More", "output": "4", "history": [["Add", "3"]]}],
        "Alpaca instructions",
        [[{"text": "Add\n\n1, 2"}], [{"text": "Greet"}],
         [{"messages": [said("user", "Add"), said("assistant", "3"), said("user", "More")]}]],
        ["output", "text"],
    ),
    "dolly": (
        [{"instruction": "When?", "context": "In May.", "response": "May", "category": "qa"},
         {"instruction": "Why?", "context": "", "response": "So", "category": "qa"}],
        "instructions with context",
        [[{"text": "In May.\n\nWhen?"}], [{"text": "Why?"}]],
        ["response", "category"],
    ),
    "sharegpt": (
        [shared(("gpt", "hi"), ("human", "q"), ("gpt", "x" * 40), ("human", "more"), id="a"),
         shared(("gpt", "only a reply"))],
        "ShareGPT conversations",
        [[{"messages": [said("user", "q")], "output_tokens": 10},
          {"messages": [said("user", "more")]}]],
        ["id"],
    ),
    "sharegpt with tools": (
        [shared(("human", "q"), ("function_call", '{"name": "add", "arguments": {"a": 1}}'),
                ("observation", "2"), ("gpt", "It is 2."), system="s", tools='[{"name": "add"}]')],
        "ShareGPT conversations",
        [[{"messages": [said("system", "s"), said("user", "q")], "extra_fields": {"tools": TOOLS}},
          {"messages": [said("assistant", "", tool_calls=[CALL]),
                        said("tool", "2", tool_call_id="call00001")],
           "output_tokens": 2, "extra_fields": {"tools": TOOLS}}]],
        [],
    ),
    "messages": (
        [{"messages": [said("system", "s"), said("user", "q"),
                       said("assistant", None, tool_calls=[CALL]),
                       said("tool", "2", tool_call_id="call00001"),
                       said("assistant", "It is 2."), said("user", "Thanks")]}],
        "message lists",
        [[{"messages": [said("system", "s"), said("user", "q")]},
          {"messages": [{"role": "assistant", "tool_calls": [CALL]},
                        said("tool", "2", tool_call_id="call00001")], "output_tokens": 2},
          {"messages": [said("user", "Thanks")]}]],
        [],
    ),
    "batch": (
        [{"custom_id": "1", "method": "POST", "url": "/v1/chat/completions", "body": {
            "model": "m", "max_tokens": 5, "seed": 3, "n": 2,
            "messages": [said("user", "a"), said("assistant", "b"), said("user", "c")]}},
         {"custom_id": "2", "url": "/v1/embeddings", "body": {"input": ["a", "b"]}}],
        "an OpenAI batch file",
        [[{"messages": [said("user", "a"), said("assistant", "b"), said("user", "c")],
           "output_tokens": 5, "model": "m", "extra_fields": {"seed": 3}}],
         [{"text": "a\n\nb", "inputs": ["a", "b"]}]],
        ["custom_id", "method", "url", "n"],
    ),
    "single_turn": (
        [{"text": "a", "session_id": "s", "output_length": 4, "extra": {"top_k": 2}},
         {"texts": ["b"]}, {"text": "c", "session_id": "s", "delay": 250}],
        "aiperf's single_turn",
        [[{"text": "a", "output_tokens": 4, "extra_fields": {"top_k": 2}, **ALONE},
          {"text": "c", "delay_seconds": 0.25, **ALONE}], [{"text": "b"}]],
        [],
    ),
    "multi_turn": (
        [{"session_id": "s", "turns": [{"text": "a", "timestamp": 3000},
                                       {"text": "b", "delay": 1500, "output_length": 8}]},
         {"session_id": "t", "turns": [{"text": "c", "timestamp": 1000}]}],
        "aiperf's multi_turn",
        [[{"text": "c", "at_seconds": 0}],
         [{"text": "a", "at_seconds": 2}, {"text": "b", "delay_seconds": 1.5, "output_tokens": 8}]],
        [],
    ),
    "mooncake_trace": (
        [{"timestamp": 0, "session_id": "s", "input_length": 30, "output_length": 4},
         {"timestamp": 500, "text_input": "a"},
         {"timestamp": 750, "payload": {"prompt": "b", "max_tokens": 6}},
         {"session_id": "s", "delay": 20, "input_length": 10, "output_length": 2},
         {"timestamp": 900, "messages": [said("user", "c"), said("assistant", "d"),
                                         said("user", "e")]}],
        "aiperf's mooncake_trace",
        [[lengths(30, 4, at_seconds=0), lengths(10, 2, delay_seconds=0.02)],
         [{"text": "a", "at_seconds": 0.5}],
         [{"text": "b", "output_tokens": 6, "at_seconds": 0.75}],
         [{"messages": [said("user", "c"), said("assistant", "d"), said("user", "e")],
           "at_seconds": 0.9}]],
        [],
    ),
    "mooncake": (
        [{"timestamp": 100, "input_length": 600, "output_length": 5, "hash_ids": [0, 1]},
         {"timestamp": 3100, "input_length": 1025, "output_length": 6, "hash_ids": [0, 2, 3]}],
        "a Mooncake trace",
        [[lengths(600, 5, at_seconds=0, block_ids=[0, 1])],
         [lengths(1025, 6, at_seconds=3, block_ids=[0, 2, 3])]],
        [],
    ),
    "bailian": (
        [bailian(0, -1, 0.0, 20, [1, 2]), bailian(1, -1, 1.5, 9, [3]),
         bailian(2, 0, 61.114, 40, [1, 4, 5])],
        "a Bailian trace",
        [[lengths(20, 7, at_seconds=0, block_ids=[1, 2], block_tokens=16, **ALONE),
          lengths(40, 7, at_seconds=61.114, block_ids=[1, 4, 5], block_tokens=16, **ALONE)],
         [lengths(9, 7, at_seconds=1.5, block_ids=[3], block_tokens=16, **ALONE)]],
        ["type", "turn"],
    ),
    "azure": (
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:00:00.2500000,300,40\n"
        "2023-11-16 18:10:04.7500010+00:00,500,0\n",
        "an Azure trace",
        [[lengths(300, 40, at_seconds=0)], [lengths(500, 1, at_seconds=604.500001)]],
        [],
    ),
    "burstgpt": (
        "Timestamp,Session ID,Elapsed time,Model,Request tokens,Response tokens,Total tokens,"
        "Log Type\n5,s,2,GPT-4,100,10,110,Conversation log\n6,,0,ChatGPT,8,0,8,API log\n"
        "7,,1,ChatGPT,9,4,13,API log\n45.0,s,3,GPT-4,150,20,170,Conversation log\n",
        "a BurstGPT trace",
        [[lengths(100, 10, at_seconds=0, **ALONE), lengths(150, 20, at_seconds=40, **ALONE)],
         [lengths(9, 4, at_seconds=2)]],
        ["Elapsed time", "Model", "Total tokens", "Log Type"],
    ),
    "adapters": (
        [{"prompt": "a", "model": "sql"}, {"prompt": "b"}],
        "prompts", [[{"text": "a", "model": "sql"}], [{"text": "b"}]], [],
    ),
    "rerank": (
        [{"query": "q", "documents": ["a", {"text": "b"}]},
         {"texts": [{"name": "query", "contents": ["r"]},
                    {"name": "passages", "contents": ["c"]}]}],
        "queries with documents",
        [[{"text": "q", "documents": ["a", "b"]}], [{"text": "r", "documents": ["c"]}]], [],
    ),
    "list of questions": (
        [{"turns": ["a", "b"]}, {"prompt": ["c", "d"]}, {"prompt": [said("user", "e")]}],
        "prompts",
        [[{"text": "a"}, {"text": "b"}], [{"text": "c"}, {"text": "d"}],
         [{"messages": [said("user", "e")]}]],
        [],
    ),
    "chat log": (
        [{"timestamp": f"2024-03-01T10:00:0{second}Z", "model": "gpt-4",
          "conversation": [said("user", "q", ip="10.0.0.1"), said("assistant", "four")]}
         for second in (1, 2)],
        "message lists",
        [[{"messages": [said("user", "q")], "output_tokens": 1}]] * 2,
        ["timestamp", "model"],
    ),
}
# fmt: on


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_is_known_by_its_fields(tmp_path, name):
    content, title, sessions, unused = FORMATS[name]

    dataset = opened(written(tmp_path, content))

    assert load_of(dataset) == sessions
    found = dataset.description
    assert (found.format, list(found.unused_fields)) == (title, unused)
    assert found.is_trace == ("at_seconds" in sessions[0][0])
    assert found.has_sessions == any(len(turns) > 1 for turns in sessions)
    assert (found.totals.sessions, found.totals.requests) == (
        len(sessions),
        sum(map(len, sessions)),
    )


def test_the_notes_say_what_was_recognised_and_left_out(tmp_path):
    (path := tmp_path / "burst.csv").write_text(FORMATS["burstgpt"][0])

    assert opened(path).description.notes == (
        "Reading burst.csv as a BurstGPT trace: 3 requests in 2 sessions over 40.0 s.",
        "Requests are sent at the file's times. To ignore those, add --column timestamp=.",
        "The times in the file are read as seconds.",
        "These fields are not used: Elapsed time, Model, Total tokens, Log Type.",
        "Skipping requests that failed when the trace was recorded: 1.",
    )


@pytest.mark.parametrize(
    ("field", "times", "flags", "seconds"),
    [
        ("timestamp", (5, 2005), "--time-unit ms", 2),
        ("timestamp", (5, 2005), "--time-unit Seconds", 2000),
        ("timestamp_ms", (5, 2005), "", 2),
        ("timestamp_ms", (999_999_000, 1_000_001_000), "", 2),
        ("timestamp_ms", (1_500_000_000, 1_500_002_000), "", 2),
        ("sent", (0, 2_000_000), "--column timestamp=sent --time-unit us", 2),
        *(("timestamp", (1_790_000_000 * u, 1_790_000_002 * u), "", 2) for u in (1, 10**3, 10**9)),
        ("timestamp", ("2026-09-01T11:00:00+02:00", "1 Sep 2026 09:00:02"), "", 2),
        ("timestamp", ("2026-09-01", "2026-09-02"), "", None),
        ("timestamp", (1_790_000_000, 1_790_086_400), "", None),
        ("timestamp", ("2026-09-01", "2026-09-02"), "--column timestamp=timestamp", 86_400),
        ("timestamp", ("2026-09-01", "2026-09-02"), "--trace-speed 1000", 86_400),
        ("timestamp", (5, 2005), "--column timestamp=", None),
    ],
)
def test_the_length_of_a_trace(tmp_path, field, times, flags, seconds):
    path = written(tmp_path, [{"prompt": "a", field: time} for time in times])

    assert opened(path, flags).description.totals.seconds == seconds


def test_the_block_size_follows_from_the_number_of_ids(tmp_path):
    path = written(tmp_path, [{"timestamp": 1, "input_length": 130, "hash_ids": [1, 2, 3]}])

    assert load_of(opened(path, "--time-unit s"))[0][0]["block_tokens"] == 64
    with pytest.raises(UsageError, match="--time-unit"):
        opened(path)


def test_columns_settle_what_the_names_do_not(tmp_path):
    row = {"Ask": "q", "text": "passage", "model": "m", "messages": [said("user", "no")]}
    talk = [said("user", "a"), said("assistant", "b"), said("user", "c")]

    named = opened(
        written(tmp_path, [row]), "--column prompt=ask --column context=text --column model="
    )
    whole = opened(written(tmp_path, [{"messages": talk}]), "--column request=messages")

    assert load_of(named) == [[{"text": "passage\n\nq"}]]
    assert named.description.unused_fields == ("model", "messages")
    assert load_of(whole) == [[{"messages": talk}]]


@pytest.mark.parametrize(
    ("content", "turn"),
    [
        ("```csv\nprompt\na\n```\n", {"text": "a"}),
        ("My prompts\n\nPrompt;Top P\r\na;0,5\r\n;\r\n",
         {"text": "a", "extra_fields": {"top_p": 0.5}}),
        ([{"prompt": "a", "top_p": "0.5"}], {"text": "a", "extra_fields": {"top_p": 0.5}}),
        ([{"input_length": 600.0, "hash_ids": [4.0, "5"]}],
         {"prompt_tokens": 600, "block_ids": [4, 5]}),
    ],
    ids=itertools.count(),
)  # fmt: skip
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content, turn):
    assert load_of(opened(written(tmp_path, content))) == [[turn]]


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        ("", "", "holds no prompt"),
        ("prompt\n", "", "holds no prompt"),
        ('{"prompt": "a"}\n\n{"prompt": "b\n', "", "line 3: it is not JSON"),
        ("[" * 100_000, "", "not JSON"),
        ([{"prompt": "a"}, {"promt": "b"}], "", "line 2: it has no `prompt`.*promt.*--column"),
        ([{"prompt": " "}], "", "not empty"),
        ([{"prompt": 5}], "", "must be text"),
        ([{"prompt": "a", "max_tokens": -1}], "", "line 1: a length must be"),
        ([{"prompt": "a", "timestamp": 1500}], "", "seconds or milliseconds. Add --time-unit"),
        ([{"input_length": 9, "timestamp": 34 * 10**12}], "", "--time-unit"),
        ([{"input_length": 9, "timestamp": 1500}], "", "seconds or milliseconds"),
        ([{"prompt": "a", "session_id": 1, "delay": 2}], "", "`delay` may be seconds or milli"),
        ([{"turns": [{"text": "a", "delay": -1}]}], "", "delay must be 0 or more"),
        ([{"prompt": "a", "timestamp_ms": 1}, "b"], "", "line 2: give every request a timestamp"),
        ([{"prompt": "a", "timestamp": "01/02/2026"}], "", "ambiguous"),
        ([{"question": "a", "text": "b"}], "", "may be in `question` or in `text`.*--column"),
        ([{"messages": [said("client", "a")]}], "", "role 'client' is unknown"),
        ([shared(("humam", "a"), ("gpt", "b"), ("human", "c"))], "", "role 'humam' is unknown"),
        ([{"prompt": "a", "temperature": "n/a"}], "", "`temperature` must be a number"),
        ("prompt,id\n,1\n", "", "line 2: it has no `prompt`.*is empty"),
        ([{"question": "a"}], "--column prompt=qestion", "no field 'qestion'.*mean question"),
        (["a"], "--column promt=a", "no part 'promt'. Did you mean prompt"),
        (["a"], "--column prompt", "such as prompt=question"),
        (["a"], "--column model= --column model=m", "model twice"),
        (["a"], "--time-unit h", "must be s, ms, us or ns"),
        (["a"], "--trace-speed 2", "needs a --dataset with timestamps"),
        ("ask,id\na,1\n", "", "no CSV header.*'ask,id'.*--column prompt=NAME"),
        ("prompt\nHello, world\n", "", "line 2: it has more values"),
        ('prompt,id\na,1\n"b,2\nc,3\n', "", "line 3: it is not CSV"),
        ("prompt,Prompt\na,b\n", "", "twice"),
        (b"PAR1 and no more", "", "Cannot read .* as Parquet"),
    ],
    ids=itertools.count(),
)
def test_bad_or_doubtful_input_is_refused_with_its_fix(tmp_path, content, flags, words):
    with pytest.raises(UsageError, match=words):
        opened(written(tmp_path, content), flags)


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "q", "image": "pictures/a.png"},
        {"prompt": "q", "images": [PNG_PART["image_url"]["url"]]},
        {"prompt": "q", "image": base64.b64encode(PNG).decode()},
        shared(("human", "<image>\nq"), image="pictures/a.png"),
        [said("user", [{"type": "text", "text": "q"}, {"type": "image", "url": "pictures/a.png"}])],
        {"question": "q", "image": {"bytes": PNG, "path": "elsewhere.png"}},
    ],
    ids=["path", "data URL", "base64", "LLaVA", "in a message", "Parquet"],
)
def test_a_rows_image_is_sent_with_its_text(tmp_path, row):
    (tmp_path / "pictures").mkdir()
    (tmp_path / "pictures/a.png").write_bytes(PNG)
    if "question" in row:
        pq.write_table(pa.Table.from_pylist([row]), path := tmp_path / "a.parquet")
    else:
        path = written(tmp_path, [row, row], ".jsonl")

    dataset = opened(path)

    content = [{"type": "text", "text": "q"}, PNG_PART]
    assert load_of(dataset)[0] == [{"messages": [said("user", content)]}]
    assert dataset.description.has_images


def test_an_images_url_is_left_for_the_server(tmp_path):
    path = written(tmp_path, [{"prompt": "q", "image": "https://example.invalid/a.png"}])

    (message,) = load_of(opened(path))[0][0]["messages"]

    assert message["content"][1]["image_url"] == {"url": "https://example.invalid/a.png"}


@pytest.mark.parametrize(
    ("name", "words"),
    [("secret.png", "is not a PNG, JPEG"), ("gone.png", "is not a file"), (".", "is not a file")],
)
def test_a_file_that_is_no_image_is_never_sent(tmp_path, name, words):
    (tmp_path / "secret.png").write_text("password")
    part = {"type": "image_url", "image_url": {"url": f"file://{tmp_path / name}"}}

    for row in ({"prompt": "q", "image": name}, {"messages": [said("user", [part])]}):
        with pytest.raises(UsageError, match=f"line 1: the image .* {words}"):
            opened(written(tmp_path, [row]))
