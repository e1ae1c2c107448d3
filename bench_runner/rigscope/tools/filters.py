"""The flags that choose among runs, the same in every command that lists them."""

import argparse
import functools
from datetime import date, datetime, time
from typing import get_args

from rigscope.results.sources import has
from rigscope.run import flags as common
from rigscope_exporter.records.record import Record, Status

_FIELDS = ("kind", "subject", "variant", "hostname", "status")


def configure(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("only some runs", "A flag that is repeated takes either.")
    for name in _FIELDS:
        flags = [f"--{name}", *["--host"] * (name == "hostname")]
        choices = get_args(Status) if name == "status" else None
        group.add_argument(*flags, action="append", choices=choices, help=f"With this {name}.")
    common.add_pairs(group, "--tag", "With this tag, and all others given.")
    for flag, what, of_day in (("--since", "from", time.min), ("--until", "up to", time.max)):
        moment = common.flag_type(functools.partial(_moment, of_day=of_day))
        group.add_argument(flag, type=moment, metavar="DATE", help=f"Started {what} then.")


def is_wanted(record: Record, options: argparse.Namespace) -> bool:
    started = record.started_at
    return (
        all(getattr(record, f) in (vars(options)[f] or [getattr(record, f)]) for f in _FIELDS)
        and all(has(record, key, value) for key, value in options.tag or ())
        and (options.since or started) <= started <= (options.until or started)
    )


def _moment(text: str, *, of_day: time) -> datetime:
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
