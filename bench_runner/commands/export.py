"""`rigscope export`."""

import argparse
from datetime import date, datetime, time

from bench_runner import environment
from bench_runner.cli import EXIT_OK
from bench_runner.commands import common
from bench_runner.datasets.anonymous import anonymous
from bench_runner.files import write_output
from bench_runner.output.terminal import Terminal
from bench_runner.sources import Sources, has
from exporter.errors import UsageError
from exporter.results.record import Record

_SUFFIXES = (".parquet", ".csv", ".jsonl")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        required=True,
        type=common.path,
        metavar="FILE",
        help=f"One of {', '.join(_SUFFIXES)}.",
    )
    common.add_from(parser, "Default: the data folder")
    parser.add_argument("--kind", action="append", help="Only this kind. May be repeated.")
    parser.add_argument(
        "--hostname",
        "--host",
        action="append",
        metavar="NAME",
        help="Only this host. May be repeated.",
    )
    common.add_pairs(parser, "--tag", "Only runs with this tag.")
    for flag, what, day_end in (
        ("--since", "from this date on", time.min),
        ("--until", "up to this date", time.max),
    ):
        parser.add_argument(
            flag,
            type=common.flag_type(lambda text, day_end=day_end: _moment(text, day_end)),  # type: ignore[misc]
            metavar="DATE",
            help=f"Only runs started {what}.",
        )
    common.add_anonymous(parser)
    common.add_data_dir(parser)


def run(options: argparse.Namespace) -> int:
    if (suffix := options.output.suffix.lower()) not in _SUFFIXES:
        raise UsageError(f"--output must end in one of {', '.join(_SUFFIXES)}.")
    terminal = Terminal()
    sources = Sources(options.data_dir, terminal.warn)
    found = sources.select(options.sources) if options.sources else sources.local
    records = [run.record for run in found if _is_wanted(run.record, options)]
    if not records:
        cure = "Loosen the filters." if found else "`rigscope baseline` makes one."
        raise UsageError(f"There is no run to export, of {len(found):,} found. {cure}")
    if options.anonymous:
        names = environment.own_names()
        records = [anonymous(record, names) for record in records]
    from bench_runner.datasets.writing import table_bytes  # noqa: PLC0415 - pandas is slow to load

    write_output(options.output, table_bytes(records, suffix))
    terminal.note(f"Wrote {len(records):,} run{'s' * (len(records) > 1)} to {options.output}.")
    return EXIT_OK


def _is_wanted(record: Record, options: argparse.Namespace) -> bool:
    return (
        record.kind in (options.kind or [record.kind])
        and record.hostname in (options.hostname or [record.hostname])
        and all(has(record, key, value) for key, value in options.tag or ())
        and (options.since or record.started_at)
        <= record.started_at
        <= (options.until or record.started_at)
    )


def _moment(text: str, of_day: time) -> datetime:
    """Local time unless it has a zone."""
    try:
        moment = (
            datetime.combine(date.fromisoformat(text), of_day)
            if len(text) <= 10
            else datetime.fromisoformat(text)
        )
        return moment.astimezone()
    except (ValueError, OverflowError):
        raise ValueError("a date like 2026-09-01, or 2026-09-01T09:00") from None
