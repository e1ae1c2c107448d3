"""`rigscope export`."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rigscope.results.anonymous.anonymiser import Anonymiser
from rigscope.results.sources import SOURCES_HELP, Sources
from rigscope.run import flags
from rigscope.run.options import parse_path
from rigscope.servers import environment
from rigscope.system.exits import EXIT_OK
from rigscope.system.files import has_content, write_output
from rigscope.terminal.console import Terminal
from rigscope.tools import filters
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted

_SUFFIXES = (".parquet", ".csv", ".jsonl")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="*", metavar="RUNS", help=f"Each is {SOURCES_HELP}. Default: all"
    )
    parser.add_argument(
        "--output",
        required=True,
        type=parse_path,
        metavar="FILE",
        help=f"The file to write. Its name must end in one of {', '.join(_SUFFIXES)}.",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="Replace a file that rigscope did not write."
    )
    flags.add_from(parser, "The same as RUNS.")
    filters.configure(parser)
    flags.add_anonymous(parser)
    flags.add_token_env(parser)
    flags.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    if (suffix := options.output.suffix.lower()) not in _SUFFIXES:
        raise UsageError(f"--output must end in one of {', '.join(_SUFFIXES)}.")
    terminal = Terminal()
    sources = Sources(options.data_dir, terminal.warn, options.token_env)
    named = [*options.runs, *(options.sources or ())]
    found = sources.select(named) if named else sources.local
    records = [run.record for run in found if filters.is_wanted(run.record, options)]
    if not records:
        advice = (
            "Use fewer filters." if found else "Run a benchmark first, such as `rigscope baseline`."
        )
        raise UsageError(f"There is no run to export, of {len(found):,} found. {advice}")
    if options.anonymous:
        anonymiser = Anonymiser(records, options.data_dir, environment.own_names())
        records = list(map(anonymiser.record, records))
    if has_content(options.output):
        _check_replacing(options, named, records)
    from rigscope.tools.export.writing import table_bytes  # noqa: PLC0415 - pandas is slow to load

    write_output(options.output, table_bytes(records, suffix))
    terminal.note(f"Wrote {counted(len(records), 'run')} to {options.output}.")
    if options.anonymous and anonymiser.model_names:
        terminal.note(f"The file names these models: {', '.join(anonymiser.model_names)}.")
    return EXIT_OK


def _check_replacing(
    options: argparse.Namespace, sources: Sequence[str], records: Sequence[Record]
) -> None:
    from rigscope.tools.export import replacing  # noqa: PLC0415 - pandas is slow to load

    path = options.output
    is_input = any(_reads(source, path) for source in sources)
    if options.overwrite and not is_input:
        return
    old = replacing.exported_records(path)
    if old is None and is_input:
        raise UsageError(
            f"{path} is one of the inputs, and holds more than an export would keep. "
            "Choose another --output."
        )
    if old is None:
        raise UsageError(
            f"{path} exists, and is not an export as rigscope wrote it. "
            "Choose another --output, or add --overwrite."
        )
    if is_input and (lost := replacing.lost_runs(old, records, is_anonymous=options.anonymous)):
        raise UsageError(
            f"{path} is one of the inputs, and {counted(lost, 'run')} in it would be left out or "
            "made anonymous. Choose another --output."
        )


def _reads(source: str, path: Path) -> bool:
    """Whether the source includes the file. A folder's tables count, except in a data folder."""
    with suppress(OSError, ValueError):
        found = Path(source).expanduser()
        if found.is_dir() and not (found / "runs").exists():
            return any(file.exists() and file.samefile(path) for file in found.iterdir())
        return found.samefile(path)
    return False
