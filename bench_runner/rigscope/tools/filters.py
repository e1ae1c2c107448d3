"""The flags that choose among runs, the same in every command that lists them."""

import argparse
import functools
from datetime import datetime, time
from typing import get_args

from rigscope.results.sources import has_value
from rigscope.run import flags
from rigscope.system.dates import parse_local_moment
from rigscope_exporter.records.record import Record, Status

_FIELDS = ("kind", "subject", "variant", "hostname", "status")


def configure(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("filters", "A repeated filter matches any of its values.")
    for name in _FIELDS:
        names = ["--hostname", "--host"] if name == "hostname" else [f"--{name}"]
        choices = get_args(Status) if name == "status" else None
        help_text = f"Only runs with this {name}."
        group.add_argument(*names, action="append", choices=choices, help=help_text)
    flags.add_pairs(group, "--tag", "Only runs that have all the given tags.")
    for flag, side, default_time in (
        ("--since", "after", time.min),
        ("--until", "before", time.max),
    ):
        group.add_argument(
            flag,
            type=flags.flag_type(functools.partial(parse_date, default_time=default_time)),
            metavar="DATE",
            help=f"Only runs that started on or {side} this date or time.",
        )


def are_given(options: argparse.Namespace) -> bool:
    return any(vars(options)[name] for name in (*_FIELDS, "tag", "since", "until"))


def is_wanted(record: Record, options: argparse.Namespace) -> bool:
    started = record.started_at
    return (
        all(getattr(record, f) in (vars(options)[f] or [getattr(record, f)]) for f in _FIELDS)
        and all(has_value(record, key, value) for key, value in options.tag or ())
        and (options.since or started) <= started <= (options.until or started)
    )


def parse_date(text: str, *, default_time: time) -> datetime:
    try:
        return parse_local_moment(text, default_time)
    except ValueError:
        raise ValueError("a date like 2026-09-01, or 2026-09-01T09:00") from None
