import codecs
import json
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rigscope_exporter.records.record import parse_record
from rigscope_exporter.records.validation import RecordError
from tests.rig.exporter import a_record

JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def encoded(**changes):
    return json.dumps(a_record(**changes)).encode()


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_and_never_guessed(encoding):
    text = json.dumps(a_record(subject="modèle"), ensure_ascii=False)

    with pytest.raises(RecordError, match="save it as UTF-8"):
        parse_record(text.encode(encoding))


def test_unknown_fields_are_kept():
    record = a_record(future={"a": [1, None]}, metrics={"x": {"value": 1, "p999": 2}})

    assert json.loads(parse_record(json.dumps(record).encode()).json) == record


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: b"\r\n" + text.replace("\n", "\r\n").encode() + b"\r\n\r\n",
    ],
)
def test_a_file_saved_on_windows_reads_the_same(save):
    text = json.dumps(a_record(subject="modèle"), indent=2, ensure_ascii=False)

    assert parse_record(save(text)) == parse_record(text.encode())


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"", "not JSON"),
        (b"[]", "one JSON object"),
        (b"[" * 100_000, "nests deeper"),
        (b" " * (1 << 20) + b"{}", "over 1 MiB"),
        (encoded(params=json.loads('{"a":' * 40 + "1" + "}" * 40)), "nests deeper"),
        (encoded(value=float("nan")), "metrics.output_tokens_per_second.value"),
        (encoded(params={"x": [float("inf")]}), "params.x.0"),
        (encoded().replace(b"53.2", b"1e999"), "output_tokens_per_second.value"),
        (encoded().replace(b"53.2", b"9" * 400), "output_tokens_per_second.value"),
        (encoded(metrics={"speed": {"value": "fast"}}), "metrics.speed.value"),
        (encoded(metrics={"speed": {"value": True}}), "metrics.speed.value"),
        (encoded(metrics={"speed": 3}), "metrics.speed"),
        (encoded(metrics={"a b{": {"value": 1}}), "a b{"),
        (encoded(metrics={"a\n": {"value": 1}}), "metrics"),
        (encoded(metrics={f"m{i}": {"value": 1} for i in range(201)}), "200 metrics"),
        (encoded(run_id="../up"), "run_id"),
        (encoded(run_id="fine\n"), "run_id"),
        (encoded(status="great"), "status"),
        (encoded(subject=""), "subject"),
        (encoded(subject="x" * 257), "subject"),
        (encoded(subject="a\0b"), "subject"),
        (encoded(subject="\ud800"), "subject"),
        (encoded(schema_version=2), "schema_version"),
        (encoded(started_at="2026-12-25T10:15:00"), "started_at"),
        (encoded(ended_at="2026-12-25T09:00:00Z"), "ended_at"),
        (encoded(ended_at="9999-12-31T23:59:59-12:00"), "ended_at"),
        (encoded().replace(b'"kind"', b'"kynd"'), "kind"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_refused_by_name(data, named):
    with pytest.raises(RecordError, match=re.escape(named)):
        parse_record(data)


@given(st.sampled_from([*a_record(), "nodes", "findings", "tags", "other"]), JSON_VALUES)
def test_any_value_in_any_field_is_kept_or_refused(field, value):
    record = a_record() | {field: value}

    with suppress(RecordError):
        assert json.loads(parse_record(json.dumps(record).encode()).json) == record


@given(st.binary(max_size=200))
def test_noise_is_refused(data):
    with pytest.raises(RecordError):
        parse_record(data)
