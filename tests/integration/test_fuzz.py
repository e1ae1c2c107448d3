"""Damaged copies of good files: each is read or refused, and never gives a traceback."""

import re
import shutil
from contextlib import suppress

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rigscope.findings import find, rule_inputs
from rigscope.results.folders import read_records
from rigscope.results.tables.reading import read_table
from rigscope.telemetry.lines import measured_lines
from rigscope.telemetry.summarise import summarise_nodes
from rigscope.tools.analyze.experiment import read_experiment
from rigscope.tools.analyze.records import records_of
from rigscope.tools.analyze.summary import summarise_experiment
from rigscope.tools.suite.reading import read_suite
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import parse_record
from tests.rig import pdrun
from tests.rig.processes import REPOSITORY

RUNS = REPOSITORY / "tests/data/released/runs"
ODD = rb'0 -1 0.0 1e308 1e-320 1e999 NaN null true "" "x" [] {} [[[ *a &a ! : , " \ud800'.split()
PIECES = st.sampled_from([*ODD, b"", b"\n", b"\0", b"\xff", b"9" * 30]) | st.binary(max_size=4)
EDITS = st.lists(st.tuples(st.integers(0, 1 << 20), PIECES), min_size=1, max_size=4)
LONG = [pytest.mark.stress, pytest.mark.timeout(1800)]
BOTH = pytest.mark.parametrize("form", ["quick", pytest.param("long", marks=LONG)])


def damaged(data, edits):
    """Whole words and numbers are replaced, which gets further into a parser than noise does."""
    parts = re.split(rb"([\w.+-]+)", data)
    for place, piece in edits:
        parts[place * 7919 % len(parts)] = piece
    return b"".join(parts)


def read_telemetry(path):
    msgspec.json.encode(find(rule_inputs(summarise_nodes(measured_lines(path), 0.5), {})))


def good_files():
    table = b"model_id,tokens_per_second,hostname,timestamp\nm:3b,41.5,a,2026-01-02T03:04:05Z\n"
    return {
        "run.json": (min(RUNS.glob("*/run.json")).read_bytes(), read_records),
        "telemetry.jsonl": (min(RUNS.glob("*/telemetry.jsonl")).read_bytes(), read_telemetry),
        "suite.yml": (min((REPOSITORY / "examples").glob("laptop*")).read_bytes(), read_suite),
        "table.csv": (table, lambda path: list(read_table(path, lambda _: None))),
    }


@BOTH
@pytest.mark.parametrize("name", good_files())
def test_a_damaged_file(tmp_path, name, form):
    (good, read), path = good_files()[name], tmp_path / name
    path.write_bytes(good)
    read(path)

    @given(EDITS)
    def check(edits):
        path.write_bytes(damaged(good, edits))
        with suppress(UsageError):
            read(path)

    check()


@BOTH
@pytest.mark.parametrize("folder", ["bench", "logs", "telemetry"])
def test_a_damaged_experiment_still_gives_valid_records(tmp_path, folder, form):
    pdrun.make(tmp_path / "good", 5, 0, 8, 1, "0.5.12", "kv_transfer", 0)
    root = shutil.copytree(tmp_path / "good", tmp_path / "bad")
    path = min((root / folder).iterdir())
    good = path.read_bytes()

    @given(EDITS)
    @example([(39, b"1e308")])
    def check(edits):
        path.write_bytes(damaged(good, edits))
        found = read_experiment(root, (None, None), lambda *_: None)
        for record in records_of(found, summarise_experiment(found)):
            parse_record(msgspec.json.encode(record))

    check()
