"""A workload is one file and a line in the registry. This one is the example in the manual."""

import json
import re
import sys
import types

import pytest

from rigscope.cli import main
from rigscope.run.context import RunContext
from rigscope.run.options import RunOptions
from rigscope.system.errors import RunFailedError
from rigscope.tools.suite.reading import read_suite
from rigscope.workloads import registry
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.catalogue import CATALOGUE
from tests.rig.commands import compare, in_process
from tests.rig.processes import REPOSITORY


@pytest.fixture
def example(monkeypatch):
    manual = (REPOSITORY / "docs/development.md").read_text()
    module = types.ModuleType("rigscope.workloads.checksum")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(re.search(r"(?s)### A workload.*?```python\n(.*?)```", manual)[1], vars(module))
    monkeypatch.setitem(registry.WORKLOADS, "checksum", ("checksum", "Hash a buffer."))
    monkeypatch.setitem(main.COMMANDS, "checksum", "Hash a buffer.")
    monkeypatch.setattr("rigscope.telemetry.session.Session.__enter__", lambda self: self)


def test_it_gets_a_command_a_case_gates_and_a_comparison(example):
    flags = ("--mebibytes", 1, 2, "--no-push", "--tag=b=x")

    records = json.loads(in_process("checksum", *flags, "--json").stdout)
    shown = in_process("checksum", "--no-push", "--assert=duration_seconds_max=0", status=1).stdout

    assert [(run["kind"], run["case"]) for run in records] == [
        ("checksum", "size=1"),
        ("checksum", "size=2"),
    ]
    assert "hashed_bytes_per_second" in shown
    tested = compare("b=x", "b=x")["cases"][0]["metrics"]
    assert [(c["metric"], c["is_headline"]) for c in tested] == [("hashed_bytes_per_second", True)]


def test_it_can_be_a_step_of_a_suite(example, tmp_path):
    (path := tmp_path / "s.yaml").write_text(
        "benchmarks: [{kind: checksum, matrix: {mebibytes: [1, 2]}}]"
    )

    assert [step.settings()[0].mebibytes for step in read_suite(path).steps] == [1, 2]


@pytest.mark.parametrize(
    ("stop", "status"),
    [(KeyboardInterrupt, "interrupted"), (RunFailedError, "failed"), (KeyError, "failed")],
)
def test_what_was_measured_outlasts_whatever_stops_a_run(stop, status):
    with RunContext.unrecorded(RunOptions()).measuring() as results:
        results.add({"ttft_seconds": 1})
        raise stop

    assert (results.status, results.value("ttft_seconds")) == (status, 1)


@pytest.mark.parametrize("kind", registry.WORKLOADS)
def test_every_declared_figure_is_in_the_catalogue(kind):
    workload = registry.load_workload(kind)

    assert workload.kind == kind
    assert {name for names in workload.figures for name in names} <= CATALOGUE.keys()


def test_another_workloads_finding_is_refused_before_the_run():
    with pytest.raises(UsageError, match="no finding 'client_saturated' for baseline"):
        in_process("baseline", "--fail-on=client_saturated")
