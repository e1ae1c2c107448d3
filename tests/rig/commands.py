"""Runs commands in the test's own process, which saves starting Python each time."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from rigscope.cli.main import parse_arguments

STEADY = (49.5, 50, 50.5, 50.2, 49.8)


class Output(NamedTuple):
    stdout: str
    stderr: str


def in_process(*arguments, status=0):
    """Checks the exit status. Bad usage raises UsageError."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        options = parse_arguments(list(map(str, arguments)))
        returned = options.run(options)
    output = Output(*(stream.buffer.getvalue().decode() for stream in (out, err)))
    assert returned == status, output.stdout + output.stderr
    return output


def compare(*arguments, status=0):
    return json.loads(in_process("compare", *arguments, "--json", status=status).stdout)


def recommend(*arguments):
    """The answer, and its rows by model."""
    answer = json.loads(in_process("recommend", "--json", *arguments).stdout)
    return answer, {row["model"]: row for row in answer["models"]}


def verdicts(result):
    changes = (change for case in result["cases"] for change in case["metrics"])
    return {change["metric"]: change["verdict"] for change in changes if change["stat"] == "value"}
