"""How often `rigscope tune` finds the best of 24 settings of a noisy server, and how quickly.

    python -m benchmarks.tune_search              # 20 seeds, with real server starts
    python -m benchmarks.tune_search --simulate   # 1000 seeds, with no server

The stand-in's best setting is 10% ahead of the next. Between starts its speed has 3% of noise and
drifts by 5% each way, and one start in 20 runs at half speed.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.rig import check
from rigscope.terminal.console import Terminal
from rigscope.tools.tune.reading import read_spec
from rigscope.tools.tune.search import Pick
from rigscope.tools.tune.space import Candidate
from rigscope.tools.tune.state import open_state
from rigscope.tools.tune.trials import Trials
from tests.rig import tunable, tuning
from tests.rig.processes import COMMANDS

_BEST_MS = 1000
_MOST_STARTS = 1000
_GRID = 3 * tuning.GRID.candidates()


class Result(NamedTuple):
    is_right: bool
    trials: int
    seconds: float
    grid_seconds: float


def reply_ms(seed: int, candidate: Candidate) -> float:
    return float(_BEST_MS / tuning.true_speed(seed, candidate))


def reply_seconds(seed: int, candidate: Candidate, start: int) -> float:
    return float(reply_ms(seed, candidate) / tuning.Machine().factor(seed, start) / 1000)


def write_tuning(folder: Path, seed: int) -> Path:
    plan = {
        "ms": {
            f"{tuning.SLOTS[c[0]]}x{tuning.THREADS[c[1]]}": reply_ms(seed, c)
            for c in tuning.GRID.candidates()
        },
        "speeds": [tuning.Machine().factor(seed, start) for start in range(_MOST_STARTS)],
    }
    (folder / "plan.json").write_text(json.dumps(plan))
    (folder / "starts.jsonl").write_text("")
    flags = ["--port={port}", "--setting={slots}x{threads}", f"--notes={folder}"]
    content = {
        "server": {"command": [sys.executable, "-S", tunable.__file__, *flags]},
        "settings": {"slots": tuning.SLOTS, "threads": tuning.THREADS},
        "serving": {"requests": 1, "warmup": 0, "prompt-tokens": 16, "output-tokens": 4},
    }
    (path := folder / "tune.yaml").write_text(json.dumps(content))
    return path


def tune(folder: Path, seed: int) -> Result:
    """The grid's time is its known reply times, plus this tuning's mean cost of a start."""
    flags = ["--json", "--no-push", f"--data-dir={folder}"]
    command = [str(COMMANDS / "rigscope"), "tune", str(write_tuning(folder, seed)), *flags]
    started = time.monotonic()
    answer = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    seconds = time.monotonic() - started
    (state,) = folder.glob("tunings/*.json")
    start_seconds = statistics.fmean(
        trial["seconds"] - reply_seconds(seed, trial["candidate"], start)
        for start, trial in enumerate(json.loads(state.read_text())["trials"])
        if start  # the first trial also loads Python's modules
    )
    grid = sum(start_seconds + reply_seconds(seed, c, start) for start, c in enumerate(_GRID))
    slots, threads = tuning.known_best(seed)
    best = {"slots": tuning.SLOTS[slots], "threads": tuning.THREADS[threads]}
    return Result(answer["settled"] and answer["best"] == best, answer["trials"], seconds, grid)


def run_grid(folder: Path, seed: int) -> float:
    """Three repeats of every setting, for real, as a check of the calculated time."""
    spec = read_spec(write_tuning(folder, seed), tuning.GOAL.threshold)
    shared = (("no-push", "true"), ("data-dir", str(folder)))
    with open_state(spec, folder, "grid", None, resume=False) as state:
        trials = Trials(spec, state, shared, 60, Terminal())
        for candidate in _GRID:
            state.add(trials.run(Pick(candidate, 0)))
    return sum(trial.seconds for trial in state.trials)


def simulate(seed: int) -> Result:
    machine = tuning.Machine()
    search, trials = tuning.simulate(lambda c: tuning.true_speed(seed, c), machine, seed)
    is_right = search.standings.order[0] == tuning.known_best(seed)
    seconds = tuning.seconds_of(trials), tuning.grid_seconds(machine, seed)
    return Result(is_right, len(trials), *seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+")
    parser.add_argument("--simulate", action="store_true")
    parser.add_argument("--grid", action="store_true", help="Also run each seed's grid for real.")
    options = parser.parse_args()
    results = []
    for seed in options.seeds or range(1000 if options.simulate else 20):
        if options.simulate:
            results.append(simulate(seed))
            continue
        with tempfile.TemporaryDirectory() as folder:
            results.append(result := tune(Path(folder), seed))
            real = f", {run_grid(Path(folder), seed):.1f} s for real" if options.grid else ""
        print(
            f"seed {seed}: {'right' if result.is_right else 'WRONG'} after {result.trials} trials "
            f"in {result.seconds:.1f} s; the grid takes {result.grid_seconds:.1f} s{real}",
            flush=True,
        )
    share = sum(r.seconds for r in results) / sum(r.grid_seconds for r in results)
    wrong = statistics.fmean(not result.is_right for result in results)
    print(f"{statistics.fmean(result.trials for result in results):.1f} trials on average")
    checks = [
        check("Wrong winners, in 20", 20 * wrong, 1),
        check("Time, of the grid's", share, 0.5),
    ]
    return 0 if all(checks) else 1


if __name__ == "__main__":
    sys.exit(main())
