"""Projects each reference model from a short run, then trains it ten times as long.

    python -m benchmarks.training_projection [MODEL...]

It takes about twenty minutes on two cores, and needs a quiet machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import timeit
from typing import Any

from benchmarks.rig import check
from rigscope import measure
from rigscope.workloads.train.settings import MODELS
from tests.rig.processes import COMMANDS

_FACTOR = 10


def train(model: str, epochs: int, target_epochs: int) -> tuple[dict[str, Any], float]:
    """The run's record, and how long the whole command took by our own clock."""
    flags = f"--models={model} --epochs={epochs} --target-epochs={target_epochs} --no-push --json"
    with tempfile.TemporaryDirectory() as folder:
        command = [str(COMMANDS / "rigscope"), "train", *flags.split(), "--data-dir", folder]
        started = time.monotonic()
        output = subprocess.check_output(command, cwd=folder, stderr=subprocess.DEVNULL)
    return json.loads(output)[0], time.monotonic() - started


def step_cost_seconds() -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        measure("empty", data_dir=folder, push=False) as run,
    ):
        return timeit.timeit(lambda: run.step(samples=32), number=1_000_000) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--epochs", type=int, default=5, help="Epochs of the short run.")
    options = parser.parse_args()
    long_epochs, results = _FACTOR * options.epochs, []
    for model in options.models:
        short, _ = train(model, options.epochs, long_epochs)
        long, command_seconds = train(model, long_epochs, long_epochs)
        projected = short["metrics"]["projected_training_seconds"]
        real, epochs = long["metrics"]["duration_seconds"]["value"], long["params"]["epoch_times"]
        print(
            f"{model}: projected {projected['value']:.0f} s ({projected['ci_low']:.0f} to "
            f"{projected['ci_high']:.0f}), took {real:.0f} s; the command {command_seconds:.0f} s"
        )
        # A model that slows as it learns shows a trend here. An unsteady machine shows noise.
        tenths = (
            sum(epochs[at : at + options.epochs]) for at in range(0, long_epochs, options.epochs)
        )
        print(
            "  Seconds for each tenth of the long run:", *(f"{seconds:.1f}" for seconds in tenths)
        )
        results.append(check(f"{model} error, %", 100 * abs(projected["value"] / real - 1), 10))
    results.append(check("measure's step(), µs", 1e6 * step_cost_seconds(), 5))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
