"""`rigscope serving`, as its tests call it."""

import json
import os
from pathlib import Path

from tests.rig.processes import records_of


def serve(server, flags="", *more, **how):
    """One run, with no warm-up unless the flags ask for one."""
    (record,) = serve_all(server, flags, *more, **how)
    return record


def serve_all(server, flags="", *more, **how):
    usual = ("--url", server.url, "--no-push", "--warmup=0")
    return records_of("serving", *usual, *flags.split(), *more, **how)


def figures(record):
    return {name: stat["value"] for name, stat in record["metrics"].items()}


def codes(record):
    return {finding["code"] for finding in record["findings"]}


def rows_of(record):
    path = Path(os.environ["RIGSCOPE_DATA_DIR"], "runs", record["run_id"], "samples.jsonl")
    rows = map(json.loads, path.read_text().splitlines())
    return sorted(rows, key=lambda row: (row["phase"] != "warmup", row["request"]))
