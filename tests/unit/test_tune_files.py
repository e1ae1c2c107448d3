"""A tuning's file, and the causes of a server's end."""

import signal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigscope.tools.tune.causes import why_it_ended
from rigscope.tools.tune.messages import Ended
from rigscope.tools.tune.reading import read_spec
from rigscope.tools.tune.spec import arguments
from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import in_process
from tests.rig.processes import REPOSITORY

FILE = """\
server:
  command: env --port {port} -np {slots}
settings: {slots: [1, 2]}
serving: {concurrency: 8, slo: ttft=2s}
maximize: goodput_requests_per_second
"""


@pytest.fixture
def read(tmp_path):
    def read_changed(*changes):
        text = FILE
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new)
        (path := tmp_path / "tune.yaml").write_text(text)
        return read_spec(path, 0.05)

    return read_changed


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{slots}\n", "{slot}\n", r"line 2: \{slot\} is not .* Did you mean slots"),
        (" -np {slots}", "", "slots would change nothing"),
        ("--port {port}", "", "not told its port"),
        ("env ", "no-such-server ", "no program 'no-such-server'"),
        ("env ", "A=1 env ", "under `env:`"),
        ("env ", "env && env ", "no shell"),
        ("env ", "env 'a ", "quote is not closed"),
        ("[1, 2]", "[]", "no values"),
        ("[1, 2]", "1 2", r"as \[1, 2\]"),
        ("{slots: [1, 2]}", "{port: [1, 2]}", "cannot name a setting"),
        ("concurrency: 8", "concurrency: [1, 8]", "line 4: a trial has one load"),
        ("concurrency: 8", "concurency: 8", "Did you mean concurrency"),
        ("concurrency: 8", "url: x", "under `server:`"),
        (", slo: ttft=2s", "", "needs slo"),
        ("goodput_requests_per_second", "goodput", "Did you mean goodput_requests_per_second"),
        ("maximize", "minimize: ttft_seconds\nmaximize", "only one"),
        ("settings:", "  ready: started\nsettings:", "a path such as /health"),
        ("serving: {concurrency: 8, slo: ttft=2s}\nmaximize: goodput_requests_per_second",
         "ollama: {option: 'num_thread=1,2'}", "one load"),
    ],
)  # fmt: skip
def test_a_mistake_names_its_line_and_fix(read, old, new, message):
    with pytest.raises(UsageError, match=message):
        read(old, new)


def test_too_many_combinations_are_refused(read):
    many = ", ".join(f"s{number}: [1, 2]" for number in range(200))

    with pytest.raises(UsageError, match="100,000 combinations"):
        read("slots: [1, 2]", many)


@settings(max_examples=50)
@given(st.lists(st.sampled_from([*" '\";$\\\n{}é", "{x}", "{port}"]), min_size=1).map("".join))
def test_any_value_stays_one_argument(text):
    values = {"x": text, "port": "1"}

    assert arguments(["a", "{x}", "--b={x}"], values) == ["a", text, f"--b={text}"]


def test_a_value_that_a_shell_would_interpret_is_refused(read):
    script = ("env --port {port} -np {slots}", "sh -c 'env {port} {slots}'")
    assert read(*script).space.size == 2

    with pytest.raises(UsageError, match="a shell would interpret"):
        read(*script, "[1, 2]", "[1, '2; touch x']")


def test_json_keeps_its_braces_and_an_empty_value_leaves_its_argument_out(read):
    command = """'{"n":{slots}}' {{slots}} {slots} ~/m"""
    spec = read("-np {slots}", command, "[1, 2]", "[1.10, '']")

    first, second = (spec.server.launch(spec.values(c, 5), Path()) for c in ((0,), (1,)))

    home = f"{Path.home()}/m"
    assert first.command[2:] == ["5", '{"n":1.10}', "{slots}", "1.10", home]
    assert second.command[2:] == ["5", '{"n":}', "{slots}", home]


def test_a_setting_may_be_a_part_of_the_load_even_without_quotes(read):
    spec = read("concurrency: 8", "concurrency: {slots}")

    assert spec.step(spec.values((1,))).settings()[0].concurrency == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("minimize: ttft_seconds:p99", ("ttft_seconds", "p99", "lower")),
        ("Minimise: TTFT_seconds_p90", ("ttft_seconds", "p90", "lower")),
        ("", ("goodput_requests_per_second", "value", "higher")),
    ],
)
def test_the_goal(read, text, expected):
    assert read("maximize: goodput_requests_per_second", text).goal[:3] == expected


def test_the_recorded_command_has_the_tuned_values_and_no_secret(read):
    more = "-ctk {slots} --host 127.0.0.1 --whatever hunter2\n  env: {X: hunter2, N: {slots}}"
    spec = read("-np {slots}", more, "[1, 2]", "[q8_0, f16]")

    recorded = spec.server.recorded(spec.values((0,)))

    assert recorded == "X='***' N=q8_0 env --port 8000 -ctk q8_0 --host 127.0.0.1 --whatever '***'"


@pytest.mark.parametrize(
    "path", sorted((REPOSITORY / "examples/tune").iterdir()), ids=lambda p: p.name
)
def test_the_examples_are_valid(path, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name: name)
    for name in ("MODEL", "PRICE", "OLD", "NEW"):
        monkeypatch.setenv(name, "2" if name == "PRICE" else f"my {name}")

    lines = in_process("tune", path, "--dry-run").stdout.splitlines()

    assert len(set(lines)) == len(lines) > 1
    assert all("8000" in line and "{" not in line for line in lines)


@pytest.mark.parametrize(
    ("status", "log", "expected"),
    [
        (1, "cudaMalloc failed: out of memory\nbye", "ran out of memory. Its log says: cudaMalloc"),
        (
            1,
            "loading\nerror: invalid argument: -x\nusage: ...",
            "status 1. Its log says: error: inv",
        ),
        (1, "error: bad api_key=hunter2hunter2", "api_key=***"),
        (-signal.SIGKILL, "loading", "killed (SIGKILL)"),
        (-signal.SIGSEGV, "", "crashed (Segmentation fault"),
    ],
)
def test_the_cause_of_a_servers_end(tmp_path, status, log, expected):
    (path := tmp_path / "log").write_text(log)

    assert expected in why_it_ended(Ended(status), path)
