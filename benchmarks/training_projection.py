"""Projects each reference model from a short run, and then trains it ten times as long.

    python -m benchmarks.training_projection [MODEL...] [--trials N] [--shorten FACTOR]

One trial of the four models takes about twenty minutes on two cores. A busy machine tests the
range, and a quiet one tests the error.
"""

import argparse
import math
import os
import statistics
import sys
import tempfile
import timeit
from typing import Any

from benchmarks.rig import check
from rigscope import measure
from rigscope.workloads.train import probes
from rigscope.workloads.train.settings import MODELS
from tests.rig.workloads import records_in_process

_SHORT_EPOCHS, _LONG_EPOCHS = 5, 50


def train(model: str, epochs: int, shorten: float) -> dict[str, Any]:
    steps = math.ceil(MODELS[model].steps_per_epoch / shorten)
    flags = f"--epochs={epochs} --target-epochs={_LONG_EPOCHS} --steps-per-epoch={steps}"
    (record,) = records_in_process("train", f"--models={model}", *flags.split(), "--no-push")
    return dict(record)


def trial(model: str, shorten: float) -> tuple[float, bool, float]:
    """The projection's error, whether its range held the real time, and the range's factor."""
    projected = train(model, _SHORT_EPOCHS, shorten)["metrics"]["projected_training_seconds"]
    long = train(model, _LONG_EPOCHS, shorten)
    real = sum(long["params"]["epoch_times"])
    real += sum(long["metrics"][f"{part}_seconds"]["value"] for part in ("startup", "warmup"))
    value, low, high = (projected[key] for key in ("value", "ci_low", "ci_high"))
    print(
        f"{model}: projected {value:.1f} s ({low:.1f} to {high:.1f}), took {real:.1f} s", flush=True
    )
    return abs(value / real - 1), low <= real <= high, high / value


def step_cost_seconds() -> float:
    with measure("empty", push=False) as run:
        return timeit.timeit(lambda: run.step(samples=32), number=1_000_000) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--trials", type=int, default=1, help="For each model.")
    parser.add_argument("--shorten", type=float, default=1, help="Divides an epoch's steps.")
    options = parser.parse_args()
    probes._BUDGET_SECONDS = 0  # noqa: SLF001 - finding each run's limit would only add time
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["RIGSCOPE_DATA_DIR"] = folder
        for model in options.models:  # only a model's first run in a process pays for imports
            train(model, 1, 1000)
        models = options.trials * options.models
        trials = [trial(model, options.shorten) for model in models]
        errors, held, factors = zip(*trials, strict=True)
        print(f"The median range ends at {statistics.median(factors):.2f} times the projection.")
        passed = [
            check("Real times outside the range, %", 100 * held.count(False) / len(held), 10),
            check("Median error, %", 100 * statistics.median(errors), 10),
            check("measure's step(), µs", 1e6 * step_cost_seconds(), 5),
        ]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
