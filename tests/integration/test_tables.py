"""What a real terminal and a pipe are sent."""

import os
import pty
import re
import shutil
import subprocess
from contextlib import suppress

import pytest

from tests.rig.processes import COMMANDS, REPOSITORY, rigscope


def on_a_terminal(*words):
    """What an 80-column terminal is sent under NO_COLOR."""
    ours, theirs = pty.openpty()
    env, data = os.environ | {"COLUMNS": "80", "TERM": "xterm", "NO_COLOR": "1"}, b""
    with subprocess.Popen(
        [COMMANDS / "rigscope", *words], stdout=theirs, stderr=subprocess.DEVNULL, env=env
    ):
        os.close(theirs)
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as screen:
            while more := screen.read(4096):
                data += more
    return data.decode()


@pytest.mark.parametrize(
    ("words", "whole"),
    [
        ("--help", "compare"),
        ("runs", "concurrency="),
        ("runs show --kind serving", "p99"),
        ("compare kind=serving kind=serving", "Passed"),
        ("recommend --params 8B --cpu-bandwidth 50", "predicted"),
        ("inventory", "Memory"),
    ],
)
def test_output_fits_80_columns_and_is_plain_where_it_should_be(words, whole, data_dir):
    shutil.copytree(REPOSITORY / "tests/data/released/runs", data_dir / "runs")

    shown, piped = on_a_terminal(*words.split()), rigscope(*words.split()).stdout

    assert set(re.findall(r"\x1b\[([\d;]*)m", shown)) <= {"0", "1", "2"}  # bold and dim
    assert max(map(len, re.sub(r"\x1b\[\d*m", "", shown).splitlines())) <= 80
    assert (whole in shown, whole in piped) == (True, True)
    assert "…" not in shown
    assert not re.search(r"\x1b| \n", piped)
