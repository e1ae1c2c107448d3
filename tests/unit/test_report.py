"""`rigscope report`, without a browser."""

import json

import pytest

from rigscope_exporter.common.errors import UsageError
from tests.rig.commands import in_process
from tests.rig.pages import Page
from tests.rig.runs import a_machine, a_run


@pytest.mark.parametrize("count", [1, 2])
def test_two_files_of_one_case_are_not_averaged_and_names_can_be_left_out(tmp_path, count):
    for name, value in (("base", 100), ("new", 50)):
        runs = [a_run(value, **a_machine("secret-host")) for _ in range(count)]
        (tmp_path / f"{name}.json").write_text(json.dumps(runs))
    sides, page = sorted(tmp_path.glob("*.json")), tmp_path / "r.html"

    in_process("report", *sides, "--output", page)
    named = page.read_text()
    in_process("report", *sides, "--output", page, "--anonymous")

    for text in (named, page.read_text()):
        assert {"100 tok/s", "50.0 tok/s"} <= set(Page(text).texts["b"])
    assert ("secret-host" in named, "secret-host" in page.read_text()) == (True, False)
    assert str(tmp_path) not in page.read_text()


@pytest.mark.parametrize(("output", "words"), [("r.html", "no runs"), ("run.json", "end in .html")])
def test_bad_usage(tmp_path, output, words):
    with pytest.raises(UsageError, match=words):
        in_process("report", "--output", tmp_path / output)
