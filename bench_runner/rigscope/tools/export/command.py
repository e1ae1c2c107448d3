"""`rigscope export`."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import msgspec

from rigscope.results.anonymous.anonymiser import Anonymiser
from rigscope.results.sources import SOURCES_HELP, Sources, completeness
from rigscope.results.spool import Spool, open_spool
from rigscope.run import flags
from rigscope.run.options import parse_path
from rigscope.servers import environment
from rigscope.system.exits import EXIT_OK
from rigscope.system.files import has_content, open_output
from rigscope.terminal.console import Terminal
from rigscope.tools import filters
from rigscope.tools.export.replacing import count_lost_runs
from rigscope.tools.export.writing import write_table
from rigscope_exporter.common.errors import UsageError
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted

_SUFFIXES = (".parquet", ".csv", ".jsonl")

_decode = msgspec.json.Decoder(Record).decode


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
    terminal, named = Terminal(), [*options.runs, *(options.sources or ())]
    with open_spool() as found, open_spool() as anonymous:
        _read(options, named, found, terminal)
        chosen, models = found, []
        if options.anonymous:
            chosen, models = anonymous, _anonymise(options, found, anonymous)
        if has_content(options.output):
            _check_replacing(options, named, chosen)
        with open_output(options.output) as file:
            write_table(file, lambda: map(_decode, chosen), suffix)
        terminal.note(f"Wrote {counted(len(chosen), 'run')} to {options.output}.")
    if models:
        terminal.note(f"The file names these models: {', '.join(models)}.")
    return EXIT_OK


def _read(
    options: argparse.Namespace, named: Sequence[str], spool: Spool, terminal: Terminal
) -> None:
    sources = Sources(options.data_dir, terminal.warn, options.token_env, holds_local=False)
    for found in chain.from_iterable(map(sources.stream, named)) if named else sources.each_local():
        record = msgspec.structs.replace(found.record, telemetry=None)
        json = msgspec.json.encode(record) if filters.is_wanted(record, options) else None
        spool.add(record, json, completeness(found))
    if not spool:
        advice = "Run a benchmark first, such as `rigscope baseline`."
        advice = "Use fewer filters." if spool.found else advice
        raise UsageError(f"There is no run to export, of {spool.found:,} found. {advice}")


def _anonymise(options: argparse.Namespace, found: Spool, anonymous: Spool) -> list[str]:
    """Returns the names of the models, which stay."""
    anonymiser = Anonymiser(map(_decode, found), options.data_dir, environment.own_names())
    for record in map(anonymiser.record, map(_decode, found)):
        anonymous.add(record, msgspec.json.encode(record))
    return anonymiser.model_names


def _check_replacing(options: argparse.Namespace, sources: Sequence[str], new: Spool) -> None:
    path = options.output
    is_input = any(_reads(source, path) for source in sources)
    if options.overwrite and not is_input:
        return

    def is_kept(record: Record) -> bool:
        """A run is also lost in part when an anonymous copy takes its place."""
        json = new.get(record.run_id)
        return json is not None and (not options.anonymous or _decode(json) == record)

    lost = count_lost_runs(path, is_kept if is_input else lambda _: True)
    if lost is None and is_input:
        raise UsageError(
            f"{path} is one of the inputs, and holds more than an export would keep. "
            "Choose another --output."
        )
    if lost is None:
        raise UsageError(
            f"{path} exists, and is not an export as rigscope wrote it. "
            "Choose another --output, or add --overwrite."
        )
    if lost:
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
