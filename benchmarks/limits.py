"""Plants limits, follows rigscope's first advice for each, and measures the gain.

    python -m benchmarks.limits [CASE ...] [--folder DIR]

It needs two idle cores, and the servers that `make test` fetches.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import limit_cases
from benchmarks.limit_cases import Case

_CASES = {case.name: case for case in limit_cases.CASES}
_LEAST_SHARE_IN_RANGE = 0.75


class _Outcome(NamedTuple):
    is_named: bool
    is_in_range: bool


def _try_case(case: Case, folder: Path, *, shows_message: bool) -> _Outcome:
    try:
        before, after = case.measure(folder)
    except LookupError as error:
        print(f"| {case.name} | {case.expected_resource} | {error} |")
        return _Outcome(is_named=False, is_in_range=False)
    limit, advice = before["limit"], before["limit"]["advice"][0]
    old, new = (record["metrics"][case.metric]["value"] for record in (before, after))
    low, high = advice["gain_low"], advice["gain_high"]
    is_in_range = low <= new / old <= high <= 2 * low
    cells = (case.name, case.expected_resource, limit["resource"], advice["change"])
    verdict = f"{new / old:.2f} ({old:.1f} to {new:.1f}) | {'yes' if is_in_range else 'no'}"
    print(f"| {' | '.join(cells)} | {low:.2f} to {high:.2f} | {verdict} |", flush=True)
    if shows_message:
        print(limit["message"], flush=True)
    return _Outcome(limit["resource"] == case.expected_resource, is_in_range)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Of {', '.join(_CASES)}.")
    parser.add_argument("--folder", type=Path, help="Keep the models and the runs here.")
    options = parser.parse_args()
    if unknown := set(options.cases) - set(_CASES):
        parser.error(f"there is no case {min(unknown)}")
    cases = [_CASES[name] for name in options.cases or _CASES]
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.folder or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        if set(cases) & set(limit_cases.CASES):
            limit_cases.prepare(folder)
        print("| Case | Planted | Named | Advice | Stated gain | Measured gain | In range |")
        print("|---|---|---|---|---|---|---|")
        outcomes = [_try_case(case, folder, shows_message=bool(options.cases)) for case in cases]
    named, in_range = map(sum, zip(*outcomes, strict=True))
    print(f"Of {len(cases)} limits, {named} were named, and {in_range} gains were in their range.")
    return int(named < len(cases) or in_range < _LEAST_SHARE_IN_RANGE * len(cases))


if __name__ == "__main__":
    sys.exit(main())
