import json
import subprocess
from pathlib import Path

import pytest

from tests.rig.commands import in_process
from tests.rig.processes import real_program
from tests.rig.servers import MODEL

pytestmark = pytest.mark.xdist_group("ollama")


def test_the_real_llama_benchs_speeds_are_imported(ollama, tmp_path):
    program = Path(real_program("llama-server")).resolve().with_name("llama-bench")
    flags = "-p 8 -n 4 -r 2 -t 1 -o json".split()
    printed = subprocess.check_output([program, "-m", ollama.weights(MODEL), *flags], text=True)
    (tmp_path / "bench.json").write_text(printed)

    output = in_process("import", tmp_path / "bench.json", "--no-push", "--json").stdout

    prefill, decode = json.loads(output)
    speeds = [
        prefill["metrics"]["prompt_tokens_per_second"]["value"],
        decode["metrics"]["output_tokens_per_second"]["value"],
    ]
    assert speeds == pytest.approx([test["avg_ts"] for test in json.loads(printed)], rel=1e-4)
    assert (prefill["case"], decode["case"]) == ("prompt=8", "output=4")
    assert "threads=1" in decode["variant"]
