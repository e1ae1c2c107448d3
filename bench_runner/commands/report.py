"""`rigscope report`."""

import argparse

from bench_runner.cli import EXIT_OK
from bench_runner.commands import common
from bench_runner.files import write_output
from bench_runner.output.terminal import Terminal
from bench_runner.sources import HELP, Sources, merged
from exporter import config_values
from exporter.errors import UsageError

_LATEST_RUNS, _MOST_RUNS = 50, 2000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="*",
        metavar="RUNS",
        help=f"Each is {HELP}. Default: the latest {_LATEST_RUNS}",
    )
    parser.add_argument(
        "--output",
        required=True,
        type=common.path,
        metavar="FILE.html",
        help="Where the page goes.",
    )
    parser.add_argument(
        "--title",
        type=common.flag_type(config_values.label),
        default="Benchmark report",
        help="Default: %(default)s",
    )
    common.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    if options.output.suffix.lower() not in {".html", ".htm"}:
        raise UsageError("--output must end in .html.")
    terminal = Terminal()
    sources = Sources(options.data_dir, terminal.warn)
    runs = sources.select(options.runs) if options.runs else sources.local[-_LATEST_RUNS:]
    if not runs:
        raise UsageError("There are no runs to report on. `rigscope baseline` makes one.")
    if len(runs) > _MOST_RUNS:
        raise UsageError(
            f"That is {len(runs):,} runs, and a page takes {_MOST_RUNS:,}. Choose fewer."
        )
    from bench_runner.output.report.page import render  # noqa: PLC0415 - matplotlib is slow to load

    pool = [run.record for run in merged([*runs, *sources.local])]
    write_output(options.output, render(options.title, runs, pool).encode(errors="replace"))
    terminal.note(f"Wrote {len(runs):,} run{'s' * (len(runs) > 1)} to {options.output}.")
    return EXIT_OK
