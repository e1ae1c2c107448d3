"""How long `runs` and `export` take with 10,000 runs of a node with eight GPUs and eight HCAs.

python -m benchmarks.many_runs
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.rig import Rig, check
from tests.rig.processes import records_of, rigscope

_RUNS = 10_000


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, rig = Path(name), Rig(Path(name))
        os.environ["RIGSCOPE_DATA_DIR"] = name
        flags = ("--no-push", "--seconds=1", "--path.sysfs", rig.sysfs)
        (record,) = records_of("baseline", *flags, env=rig.env)
        for number in range(_RUNS):
            run_id = f"20260101T000000-{number:06x}"
            (folder / "runs" / run_id).mkdir()
            text = json.dumps(record | {"run_id": run_id}, indent=2)
            (folder / "runs" / run_id / "run.json").write_text(text)
        checks = []
        for suffix in ("", ".parquet", ".csv", ".jsonl"):
            started = time.monotonic()
            rigscope(*(("export", "--output", folder / f"all{suffix}") if suffix else ("runs",)))
            seconds = time.monotonic() - started
            checks.append(
                check(f"export {suffix}, s" if suffix else "runs, s", seconds, 20 if suffix else 1)
            )
    sys.exit(not all(checks))


if __name__ == "__main__":
    main()
