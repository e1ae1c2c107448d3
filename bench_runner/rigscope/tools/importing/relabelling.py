"""Applies the flags that name a run to a record that was read from a file."""

import argparse

import msgspec

from rigscope_exporter.common.redact import redact
from rigscope_exporter.records.record import Record


def relabel(record: Record, options: argparse.Namespace) -> Record:
    given = {
        "subject": options.name,
        "variant": options.variant,
        "hostname": options.hostname,
        "group_id": options.group,
        "tags": (record.tags or {}) | redact(dict(options.tag or ())),
    }
    return msgspec.structs.replace(record, **{name: v for name, v in given.items() if v})
