"""Makes prefill/decode experiments, and analyses them in the test's own process."""

import json

import pytest

from tests.rig import pdrun
from tests.rig.commands import in_process


def experiment(folder, bottleneck="prefill_compute", grammar="0.5.12", seed=0):
    pdrun.make(folder, 200, 2, 120, 2, grammar, bottleneck, seed)
    return json.loads((folder / "truth.json").read_text())


def analyze(folder, *flags):
    done = in_process("analyze", "--result-root", folder, "--no-push", "--print-summary", *flags)
    return json.loads(done.stdout, parse_constant=pytest.fail)


def records_of(command, *arguments):
    return json.loads(in_process(command, "--json", *arguments).stdout)
