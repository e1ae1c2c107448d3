"""Shows how far `recommend` is from real speeds.

    python -m benchmarks.recommend_accuracy [TABLE.csv]   # against published GPU speeds
    python -m benchmarks.recommend_accuracy --ollama      # against the real Ollama on this CPU

A table has the columns gpu, bandwidth_gb_s, params_b, quant and decode_tok_s, and may have
active_params_b and context_tokens. For each GPU, its class is fitted again to
`published_speeds.csv` without that GPU's rows. The fits on all rows of that file are the figures
for `rigscope/speed/delivery.py`.
"""

import argparse
import csv
import json
import math
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from benchmarks.rig import check
from rigscope.speed.delivery import ANY_GPU, DeviceClass, gpu_class
from rigscope.speed.peaks import matching_devices
from rigscope.tools.recommend.models import from_parameter_count
from tests.rig.processes import records_of, rigscope
from tests.rig.servers import MODEL, real_ollama

TABLE = Path(__file__).with_name("published_speeds.csv")

_OTHERS = {"smol:q4": "q4_K_M", "smol:f16": None}
_USUAL_CONTEXT_TOKENS = 512


class Row(NamedTuple):
    gpu: str
    bytes_per_second: float
    read_bytes: float
    has_experts: bool
    tokens_per_second: float

    @property
    def chip(self) -> str:
        """All variants of a chip are left out together, such as the A100 for PCIe and for SXM."""
        return next((device.name for device in matching_devices(self.gpu)), self.gpu)

    def ratio(self, device_class: DeviceClass) -> float:
        """Predicted speed over published speed."""
        seconds = device_class.cost(self.bytes_per_second).seconds(self.read_bytes)
        return 1 / seconds / self.tokens_per_second


def read_row(cells: dict[str, str]) -> Row:
    """The model is described as a user would: by its parameters and its quantisation."""
    active = 1e9 * float(cells.get("active_params_b") or 0)
    model = from_parameter_count("", 1e9 * float(cells["params_b"]), cells["quant"].lower(), active)
    read_bytes = model.read_bytes(float(cells.get("context_tokens") or _USUAL_CONTEXT_TOKENS))
    bandwidth, speed = 1e9 * float(cells["bandwidth_gb_s"]), float(cells["decode_tok_s"])
    return Row(cells["gpu"], bandwidth, read_bytes, bool(active), speed)


def fit(rows: Sequence[Row], start: DeviceClass) -> DeviceClass:
    def changed(figures: Sequence[float]) -> DeviceClass:
        return start._replace(efficiency=figures[0], fixed_seconds=figures[1] / 1000)

    def errors(figures: Sequence[float]) -> list[float]:
        return [math.log(row.ratio(changed(figures))) for row in rows]

    bounds = ([0.1, 0], [0.95, 20])
    return changed(least_squares(errors, [0.8, 1], bounds=bounds, loss="soft_l1", f_scale=0.1).x)


def ratios_left_out(
    rows: Sequence[Row], class_of: Callable[[Row], DeviceClass], known: Sequence[Row]
) -> list[float]:
    """Fits to `known`. A class that has no other GPU there gets a fit on all the other rows."""
    fits = {}
    for chip, own in {(row.chip, class_of(row)) for row in rows}:
        others = [row for row in known if row.chip != chip]
        fits[chip, own] = fit([row for row in others if class_of(row) == own] or others, own)
    return [row.ratio(fits[row.chip, class_of(row)]) for row in rows]


def summary(ratios: Sequence[float]) -> str:
    median, high = np.percentile(np.abs(np.subtract(ratios, 1)), (50, 90))
    return (
        f"{len(ratios):3} rows, median {median:4.0%}, nine in ten {high:4.0%}, "
        f"from {min(ratios) - 1:+.0%} to {max(ratios) - 1:+.0%}"
    )


def judge(rows: Sequence[Row], class_of: Callable[[Row], DeviceClass], least: float = 1) -> float:
    """Prints the errors, and returns their median in percent."""
    known = read_table(TABLE)
    pairs = list(zip(rows, ratios_left_out(rows, class_of, known), strict=True))
    for shipped in dict.fromkeys(map(class_of, rows)):
        own = [(row, ratio) for row, ratio in pairs if class_of(row) == shipped]
        found = fit([row for row in known if class_of(row) == shipped], shipped)
        print(f"  {shipped.name:20}{summary([ratio for _, ratio in own])}")
        print(f"{'':23}fit on all: {found.efficiency:.2f}, {1000 * found.fixed_seconds:.1f} ms")
    if experts := [ratio for row, ratio in pairs if row.has_experts]:
        print(f"  {'Mixtures of experts':20}{summary(experts)}")
    print(f"  {'All':20}{summary([ratio for _, ratio in pairs])}")
    inside = [
        abs(math.log(ratio)) <= math.log(max(class_of(row).range_factor, least))
        for row, ratio in pairs
    ]
    print(f"  The range holds {np.mean(inside):.0%} of the published speeds.")
    return 100 * float(np.median([abs(ratio - 1) for _, ratio in pairs]))


def read_table(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [read_row(cells) for cells in csv.DictReader(file)]


def against_table(path: Path) -> bool:
    rows = read_table(path)
    print(f"{len({row.chip for row in rows})} chips, each left out of the fit. With the GPU named:")
    named = judge(rows, lambda row: gpu_class(row.gpu, row.bytes_per_second))
    print("From the bandwidth alone:")
    alone = judge(rows, lambda row: gpu_class("", row.bytes_per_second), ANY_GPU.range_factor)
    return all([check("Median error, named, %", named, 10), check("From bandwidth, %", alone, 15)])


def against_ollama() -> None:
    """From a run of one quantisation, predicts two others, and then runs them."""
    with tempfile.TemporaryDirectory() as folder, real_ollama(Path(folder)) as ollama:
        os.environ |= {"RIGSCOPE_DATA_DIR": f"{folder}/data", "OLLAMA_HOST": ollama.url}
        for name, quantisation in _OTHERS.items():
            ollama.create(name, quantisation)
        records_of("ollama", MODEL, "--no-push", "--repeats=3")
        rows = {
            row["model"]: row
            for row in json.loads(rigscope("recommend", "--json").stdout)["models"]
        }
        print(f"{MODEL}: measured {rows[MODEL]['tokens_per_second']:.1f} tok/s")
        for record in records_of("ollama", *_OTHERS, "--no-push", "--repeats=3"):
            row = rows[record["subject"]]
            real = record["metrics"]["output_tokens_per_second"]["value"]
            print(
                f"{row['model']}: predicted {row['tokens_per_second']:.1f} ({row['low']:.1f} to "
                f"{row['high']:.1f}), measured {real:.1f}: "
                f"{row['tokens_per_second'] / real - 1:+.0%}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", nargs="?", type=Path, default=TABLE)
    parser.add_argument("--ollama", action="store_true")
    options = parser.parse_args()
    if not options.ollama:
        sys.exit(not against_table(options.table))
    against_ollama()


if __name__ == "__main__":
    main()
