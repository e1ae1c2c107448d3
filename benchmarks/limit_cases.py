"""What the cases of `benchmarks.limits` have in common."""

import re
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, NamedTuple

from tests.rig.workloads import records_in_process

Record = dict[str, Any]
# Without end: a run with the limit, and a run after its first advice. Taking them in turns
# keeps a change in the machine's speed out of the gain.
Pairs = Generator[tuple[Record, Record], None, None]


class Case(NamedTuple):
    name: str
    resource: str  # the limit that is planted
    pairs: Callable[[Path], Pairs]
    metric: str = "output_tokens_per_second"


class UnexpectedAdviceError(Exception):
    """The case cannot follow the advice."""


def run(folder: Path, command: str) -> Record:
    records = records_in_process(*command.split(), "--no-push", "--data-dir", folder / "data")
    record: Record = records[0]
    return record


def advised(record: Record, pattern: str) -> str:
    """The part of the first advice that says what to set."""
    advice = record["limit"].get("advice")
    match = re.search(pattern, advice[0]["change"] if advice else "")
    if match is None:
        raise UnexpectedAdviceError(f"The advice was not the expected one: {record['limit']}")
    return match[match.lastindex or 0]
