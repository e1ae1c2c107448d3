"""`rigscope export`."""

import argparse

from bench_runner import environment
from bench_runner.cli import EXIT_OK
from bench_runner.commands import common, filters
from bench_runner.datasets.anonymous import anonymous
from bench_runner.files import write_output
from bench_runner.output.terminal import Terminal
from bench_runner.sources import HELP, Sources
from exporter.errors import UsageError
from exporter.results.units import counted

_SUFFIXES = (".parquet", ".csv", ".jsonl")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUNS", help=f"Each is {HELP}. Default: all")
    parser.add_argument(
        "--output",
        required=True,
        type=common.path,
        metavar="FILE",
        help=f"One of {', '.join(_SUFFIXES)}.",
    )
    common.add_from(parser, "The same as RUNS.")
    filters.configure(parser)
    common.add_anonymous(parser)
    common.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    if (suffix := options.output.suffix.lower()) not in _SUFFIXES:
        raise UsageError(f"--output must end in one of {', '.join(_SUFFIXES)}.")
    terminal = Terminal()
    sources = Sources(options.data_dir, terminal.warn)
    named = [*options.runs, *(options.sources or ())]
    found = sources.select(named) if named else sources.local
    records = [run.record for run in found if filters.is_wanted(run.record, options)]
    if not records:
        cure = "Loosen the filters." if found else "`rigscope baseline` makes one."
        raise UsageError(f"There is no run to export, of {len(found):,} found. {cure}")
    if options.anonymous:
        names = environment.own_names()
        records = [anonymous(record, names) for record in records]
    from bench_runner.datasets.writing import table_bytes  # noqa: PLC0415 - pandas is slow to load

    write_output(options.output, table_bytes(records, suffix))
    terminal.note(f"Wrote {counted(len(records), 'run')} to {options.output}.")
    return EXIT_OK
