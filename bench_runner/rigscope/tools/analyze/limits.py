"""How much an experiment's folder may hold. More is refused, and never read in part."""

from collections.abc import Callable, Iterator
from pathlib import Path

from rigscope.system.input_files import line_blocks
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.units import GIBIBYTE

MOST_FILES = 10_000  # in each of the folders
MOST_FILE_BYTES = {"bench": 4 * GIBIBYTE, "logs": 32 * GIBIBYTE, "telemetry": 4 * GIBIBYTE}
MOST_BENCHMARKS = 1000
MOST_REQUEST_LINES = 30_000_000  # of each role
MOST_FIELDS = 50  # in all the lines of a role
MOST_DEVICES = 256  # GPUs, and also ports, in a recording


def check_count(count: int, most: int, where: str, what: str) -> None:
    if count > most:
        raise UsageError(f"{where} has over {most:,} {what}. Analyse it in parts.")


def check_size(size: int, folder: str, name: str) -> None:
    if size > (most := MOST_FILE_BYTES[folder]):
        raise UsageError(f"{name} is over {most / GIBIBYTE:g} GiB. Analyse it in parts.")


def blocks_of(
    path: Path, folder: str, progress: Callable[[int], None], warn: Callable[[str], None]
) -> Iterator[bytes]:
    """A file that cannot be read to its end gives a warning. An archive counts as unpacked."""

    def readable() -> Iterator[bytes]:
        try:
            yield from line_blocks(path, progress)
        except UsageError as error:
            warn(str(error))

    size = 0
    for block in readable():
        check_size(size := size + len(block), folder, str(path))
        yield block
