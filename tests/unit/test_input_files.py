"""Reading users' text, JSON and dates, and replacing their files."""

import gzip
import json
import math
import os
import stat
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope.results.tables.reading import read_table
from rigscope.system import files, json_stream
from rigscope.system.dates import parse_moment
from rigscope.system.input_files import json_items, line_blocks
from rigscope.workloads.serving.inputs.settings import DatasetSettings
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.config.file import read_config_file, read_document, read_yaml_nodes

TEXTS = st.text('aN"\\,[}é😀\n') | st.sampled_from(["NaN", "a Infinity", "\\ud800"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXTS
OBJECTS = st.dictionaries(TEXTS, SCALARS | st.lists(SCALARS, max_size=3), max_size=3)
FORMS = {
    "lines": lambda items: "\n".join(map(json.dumps, items)),
    "joined": lambda items: "".join(map(json.dumps, items)),
    "pretty": lambda items: "\n".join(json.dumps(item, indent=1) for item in items),
    "array": json.dumps,
    "pretty array": lambda items: json.dumps(items, indent=1, ensure_ascii=False),
}


@given(st.lists(OBJECTS, max_size=4), st.sampled_from(list(FORMS)), st.integers(1, 40))
def test_json_items_are_what_json_wrote_wherever_a_line_is_cut(tmp_path_factory, items, form, size):
    path = tmp_path_factory.getbasetemp() / "items.json"
    path.write_text(FORMS[form](items))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_PIECE_CHARACTERS", size)
        assert [item for _, item in json_items(path)] == items


@pytest.mark.parametrize("form", FORMS)
def test_what_python_writes_beyond_json_is_read(tmp_path, form):
    item = {"std": math.nan, "rate": math.inf, "text": "NaN", "id": 2**70}
    (tmp_path / "a").write_bytes(gzip.compress(FORMS[form]([item, item]).encode()))

    assert [found for _, found in json_items(tmp_path / "a")] == [item | {"std": None}] * 2


@pytest.mark.parametrize(
    ("text", "items", "bad_lines"),
    [
        ('{"a": [1,\n{"b": 2}\n\n{"c": 3},\nnonsense', [(2, {"b": 2}), (4, {"c": 3})], [1, 5]),
        ('[\n{"a":\n1},\n\n"x\\udc00\\ud83d\\ude00"]', [(2, {"a": 1}), (5, "x?😀")], []),
        ('[{"a": 1},\n{"b": ?},\n{"c": 3}', [(1, {"a": 1}), (3, {"c": 3})], [2]),
        ('[{"a": 1},\n{"b": 2}', [(1, {"a": 1}), (2, {"b": 2})], [2]),
        ("[1]\n[2, 3]", [(1, [1]), (2, [2, 3])], []),
        ("[" * 100_000, [], [1]),
        (f"[{'9' * 5000}]", [], [1]),
    ],
    ids=["cut line", "halves", "bad item", "cut array", "lists", "deep", "long number"],
)
def test_items_and_damage_have_their_lines(tmp_path, text, items, bad_lines):
    (tmp_path / "a").write_text(text)
    lines = []

    assert list(json_items(tmp_path / "a", lambda line, _: lines.append(line))) == items
    assert lines == bad_lines


@pytest.mark.parametrize("start", ['"', '["', '{"a": [', '[{"a": [\n'])
def test_a_value_past_the_limit_is_refused(tmp_path, monkeypatch, start):
    monkeypatch.setattr(json_stream, "_PIECE_CHARACTERS", 10)
    monkeypatch.setattr(json_stream, "_MOST_ITEM_CHARACTERS", 100)
    (tmp_path / "a").write_text(start + "1," * 200)

    with pytest.raises(UsageError, match="line 1 is over"):
        list(json_items(tmp_path / "a"))


@pytest.mark.parametrize("encoding", ["gbk", "cp1252", "utf-16"])
@pytest.mark.parametrize(
    "read",
    [
        lambda path: DatasetSettings(dataset=str(path)).open_dataset(),
        lambda path: list(read_table(path, pytest.fail)),
        read_config_file,
        read_document,
        read_yaml_nodes,
    ],
)
def test_no_encoding_is_guessed(tmp_path, read, encoding):
    (tmp_path / "mine.csv").write_bytes('{"prompt": "café"}'.encode(encoding))

    with pytest.raises(UsageError, match=r"mine\.csv is not UTF-8 text\. Save it as UTF-8"):
        read(tmp_path / "mine.csv")


def test_a_log_may_hold_stray_bytes_but_not_utf16(tmp_path):
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbfone\xff\ntwo")
    (tmp_path / "b").write_bytes("one".encode("utf-16"))

    assert b"".join(line_blocks(tmp_path / "a")) == b"one\xff\ntwo"
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        list(line_blocks(tmp_path / "b"))


@pytest.mark.parametrize(
    "text",
    [
        *("2026-09-01T11:00+02:00", "2026/09/01 9:00", "2026.09.01 09:00", "01.09.2026 09:00"),
        *("1 Sep 2026 09:00 utc", "September 1, 2026 9:00 AM", "Tue Sep 01 2026 11:00 GMT+0200"),
        "2026-09-01t09:00z",
    ],
)
def test_a_date_in_any_clear_spelling(text):
    assert parse_moment(text) == datetime(2026, 9, 1, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        *("01/02/2026", "01/02/2026 09:00", "1-2-2026 10 am", "13/01/26", "09:00", "Sep 2026"),
        *("1 Sep", "2026-09-01 09:00 CST", "soon"),
    ],
)
def test_a_date_that_could_be_several_is_refused(text):
    with pytest.raises(ValueError, match="2026-09-01 09:00:00"):
        parse_moment(text)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_a_rewrite_keeps_mode_and_group_and_its_draft_is_never_more_open(
    tmp_path, monkeypatch, mode
):
    path, drafts, fchown = tmp_path / "a", [], os.fchown
    group = 12345 if os.geteuid() == 0 else max([os.getegid(), *os.getgroups()])
    path.write_bytes(b"old")
    os.chown(path, -1, group)
    path.chmod(mode)
    monkeypatch.setattr(
        os, "fchown", lambda fd, *ids: (drafts.append(os.fstat(fd).st_mode), fchown(fd, *ids))
    )

    files.write_output(path, b"new")

    assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_gid) == (mode, group)
    assert (path.read_bytes(), stat.S_IMODE(drafts[0])) == (b"new", 0o600)
