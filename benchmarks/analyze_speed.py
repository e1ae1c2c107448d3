"""`rigscope analyze` beside a plain script that reads each file whole.

    python -m benchmarks.analyze_speed [--repeats 3] [--scale 10]

With a scale, only the growth is shown: the plain script would need gigabytes.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

_LOADS = (  # the arguments of tests.rig.pdrun, which of them a scale multiplies, and the target
    ({"requests": 290_000, "noise-lines": 0}, "requests", 1),
    ({"requests": 52_000, "noise-lines": 19}, "requests", 1),
    ({"requests": 2000, "seconds": 86_400, "nodes": 1}, "seconds", 0.5),
)
_MOST_MIB = 250


def plain(root: Path) -> None:
    """The least work that gives the means: it ignores joins, ranks and counter resets."""
    header, field = re.compile(r"Stats\(.*type=(\w+)\): (.*)"), re.compile(r"(\w+)=([\d.]+)ms")
    columns = defaultdict(list)
    for path in root.glob("logs/*"):
        for line in path.read_text().splitlines():
            if match := header.search(line):
                for name, value in field.findall(match[2]):
                    columns[match[1], name].append(float(value) / 1000)
    for path in root.glob("telemetry/*"):
        samples = [json.loads(line) for line in path.read_text().splitlines()]
        columns[path.stem, "busy"] = [gpu["gpu_util_pct"] for s in samples for gpu in s["gpus"]]
    print({key: (statistics.fmean(v), sorted(v)[len(v) // 2]) for key, v in columns.items()})


def timed(command: list[str], repeats: int) -> tuple[float, float]:
    """Median seconds of CPU, and peak MiB."""
    results = []
    for _ in range(repeats):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            raise SystemExit(f"This failed: {command}")
        results.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return statistics.median(seconds for seconds, _ in results), max(mib for _, mib in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--plain", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.plain:
        plain(options.plain)
        return
    from benchmarks.rig import check  # noqa: PLC0415 - the plain script must not pay for it

    checks = []
    for load, scaled, target in _LOADS:
        flags = [f"--{k}={v * options.scale if k == scaled else v}" for k, v in load.items()]
        with tempfile.TemporaryDirectory() as folder:
            root = f"{folder}/run"
            subprocess.run([sys.executable, "-m", "tests.rig.pdrun", root, *flags], check=True)
            ours = ["analyze", "--result-root", root, "--no-push", "--data-dir", folder]
            command = [str(Path(sys.executable).with_name("rigscope")), *ours]
            seconds, mib = timed(command, options.repeats)
            print(f"{' '.join(flags)}: {seconds:.2f} s, {mib:.0f} MiB")
            if options.scale == 1:
                plain_seconds, plain_mib = timed(
                    [sys.executable, __file__, "--plain", root], options.repeats
                )
                print(f"The plain script: {plain_seconds:.2f} s, {plain_mib:.0f} MiB")
                checks += [
                    check("Time, against the plain script's", seconds / plain_seconds, target)
                ]
                checks += [check("Memory, MiB", mib, _MOST_MIB)]
    sys.exit(not all(checks))


if __name__ == "__main__":
    main()
