"""Plants limits, follows rigscope's first advice for each, and measures the gain.

    python -m benchmarks.limits [CASE ...] [--rounds N] [--folder DIR]

It needs two idle cores, PyTorch, and the servers that `make test` fetches.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks import limit_servers, limit_training
from benchmarks.limit_cases import Case, UnexpectedAdviceError, run

_CASES = {case.name: case for case in (*limit_servers.CASES, *limit_training.CASES)}
_LEAST_SHARE_IN_RANGE = 0.75


class _Outcome(NamedTuple):
    is_named: bool
    is_in_range: bool


def _try_case(case: Case, folder: Path, rounds: int) -> _Outcome:
    """Every round must name the limit. The ranges and the gains are the rounds' medians."""
    try:
        with closing(case.pairs(folder)) as made:
            pairs = list(itertools.islice(made, rounds))
    except UnexpectedAdviceError as error:
        print(f"| {case.name} | {case.resource} | {error} |", flush=True)
        return _Outcome(is_named=False, is_in_range=False)
    named = dict.fromkeys(before["limit"]["resource"] for before, _ in pairs)
    advice = [before["limit"]["advice"][0] for before, _ in pairs]
    low, high = (statistics.median(a[end] for a in advice) for end in ("gain_low", "gain_high"))
    speeds = [[record["metrics"][case.metric]["value"] for record in pair] for pair in pairs]
    gains = [new / old for old, new in speeds]
    gain = statistics.median(gains)
    is_in_range = low <= gain <= high <= 2 * low
    cells = (
        *(case.name, case.resource, ", ".join(named), advice[0]["change"]),
        f"{low:.2f} to {high:.2f}",
        f"{gain:.2f} ({', '.join(f'{each:.2f}' for each in gains)})",
        "yes" if is_in_range else "no",
    )
    print(f"| {' | '.join(cells)} |", flush=True)
    return _Outcome(list(named) == [case.resource], is_in_range)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Of {', '.join(_CASES)}.")
    parser.add_argument("--rounds", type=int, default=3, help="Pairs of runs, before and after.")
    parser.add_argument("--folder", type=Path, help="Keep the models, baselines and runs here.")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(_CASES):
        parser.error(f"there is no case {min(unknown)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    cases = [_CASES[name] for name in options.cases or _CASES]
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        if set(cases) & set(limit_servers.CASES):
            limit_servers.create_models(folder)
        if not (folder / "data").exists():
            run(folder, "baseline --threads 1 2 --seconds 1.5 --matrix-size 1024")
        print("| Case | Planted | Named | Advice | Stated gain | Measured gain | In range |")
        print("|---|---|---|---|---|---|---|")
        outcomes = [_try_case(case, folder, options.rounds) for case in cases]
    named, in_range = map(sum, zip(*outcomes, strict=True))
    print(f"Of {len(cases)} limits, {named} were named, and {in_range} gains were in their range.")
    return int(named < len(cases) or in_range < _LEAST_SHARE_IN_RANGE * len(cases))


if __name__ == "__main__":
    sys.exit(main())
