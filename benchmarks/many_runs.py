"""The time and memory of `runs` and `export`, with runs of a node with eight GPUs and eight HCAs.

python -m benchmarks.many_runs [WORD]    # only the commands that have this word
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.rig import Rig, check
from tests.rig.processes import COMMANDS, records_of

_FEW, _MANY = 2_000, 10_000
_MOST_GROWTH_MIB = 10
_COMMANDS = (  # and the most seconds of CPU for each
    ("runs", 1),
    ("export --output all.jsonl", 20),
    ("export --output all.csv", 20),
    ("export --output all.parquet", 20),
    ("export all.parquet --output all.parquet", 30),
    ("export kind=baseline --anonymous --output shared.csv", 40),
)


def measured(command: str, folder: Path) -> tuple[float, float]:
    """Seconds of CPU, and peak MiB."""
    words = [str(COMMANDS / "rigscope"), *command.split()]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(words, cwd=folder, stdout=quiet, stderr=quiet) as process:
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit(f"This failed: rigscope {command}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    commands = [own for own in _COMMANDS if all(word in own[0] for word in sys.argv[1:])]
    with tempfile.TemporaryDirectory() as name:
        folder, rig = Path(name), Rig(Path(name))
        os.environ["RIGSCOPE_DATA_DIR"] = name
        flags = ("--no-push", "--seconds=1", "--path.sysfs", rig.sysfs)
        record = records_of("baseline", *flags, env=rig.env)[0]
        figures = []
        for numbers in (range(_FEW), range(_FEW, _MANY)):
            for number in numbers:
                run_id = f"20260101T000000-{number:06x}"
                (folder / "runs" / run_id).mkdir()
                text = json.dumps(record | {"run_id": run_id}, indent=2)
                (folder / "runs" / run_id / "run.json").write_text(text)
            figures.append([measured(command, folder) for command, _ in commands])
            for output in (*folder.glob("all.*"), *folder.glob("shared.*")):
                output.unlink()
    checks = []
    for (command, most), (_, few_mib), (seconds, mib) in zip(commands, *figures, strict=True):
        print(f"{command}: {few_mib:.0f} MiB for {_FEW:,} runs, {mib:.0f} MiB for {_MANY:,}")
        checks += [
            check("  Growth, MiB", mib - few_mib, _MOST_GROWTH_MIB),
            check("  Seconds of CPU", seconds, most),
        ]
    sys.exit(not all(checks))


if __name__ == "__main__":
    main()
