"""The memory that `rigscope analyze` needs for three million requests, and what it reads.

python -m benchmarks.analyze_memory
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.rig import check
from rigscope.cli.main import main as rigscope
from tests.rig import pdrun

_REQUESTS, _COPIES = 30_000, 100
_MOST_MIB = 300


def make_experiment(root: Path) -> None:
    """Each request is logged many times under new ids, so the true means stay the same."""
    pdrun.make(root, _REQUESTS, 0, 600, 2, "0.5.12", "kv_transfer", 0)
    for path in root.glob("logs/*"):
        text = path.read_bytes()
        with path.open("wb") as file:
            for copy in range(_COPIES):
                with_rids = text.replace(b"(rid=", b"(rid=%03d" % copy)
                file.write(with_rids.replace(b"_room=", b"_room=%03d" % copy))


def analyze(root: str) -> None:
    """Prints each file that is opened."""
    sys.addaudithook(lambda event, details: event == "open" and print(details[0]))
    sys.exit(rigscope(["analyze", root, "--no-push", "--data-dir", f"{root}/data"]))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        make_experiment(root := Path(folder, "run"))
        command = [sys.executable, "-m", __spec__.name, str(root)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            opened = list(map(str.strip, process.stdout or ()))
            _, process.returncode, usage = os.wait4(process.pid, 0)
        found, truth = (json.loads((root / f"{n}.json").read_text()) for n in ("summary", "truth"))
        inputs = [
            path for name in ("bench", "logs", "telemetry") for path in root.glob(f"{name}/*")
        ]
    attribution = found["attribution"]
    print(f"{attribution['requests']:,} requests, {usage.ru_utime + usage.ru_stime:.0f} s of CPU")
    errors = [
        abs(fields["mean_s"] / truth["request_stages"][role][name]["mean_s"] - 1)
        for role, durations in found["request_stages"].items()
        for name, fields in durations.items()
    ]
    checks = [
        check("Memory, MiB", usage.ru_maxrss / 1024, _MOST_MIB),
        check("Most times that an input is opened", max(opened.count(str(p)) for p in inputs), 1),
        check("Requests that were not joined", _REQUESTS * _COPIES - attribution["requests"], 0),
        check("Largest error of a mean, %", 100 * max(errors), 0.01),
    ]
    sys.exit(not all(checks))


if __name__ == "__main__":
    analyze(sys.argv[1]) if sys.argv[1:] else main()
