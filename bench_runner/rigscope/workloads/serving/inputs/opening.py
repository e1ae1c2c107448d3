"""Opens a user's data set."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from rigscope.workloads.serving.inputs.dataset import Entry, read_dataset
from rigscope.workloads.serving.inputs.turns import Description, Session, Totals, Turn


@dataclass(frozen=True)
class Dataset:
    """It can be pickled, so that another process need not open the file again."""

    name: str
    description: Description

    def sessions(self, share: int = 0, shares: int = 1) -> Iterator[Session]:
        """One pass over every `shares`-th session. A bad row raises UsageError."""
        entries = itertools.islice(read_dataset(self.name).entries, share, None, shares)
        return map(_session, entries)


@functools.cache
def open_dataset(name: str) -> Dataset:
    old = read_dataset(name)
    count = len(old.entries)
    description = Description(
        format="prompts",
        identity=old.digest,
        is_trace=old.is_trace,
        has_messages=any(entry.prompt.startswith(b"[") for entry in old.entries),
        totals=Totals(count, count, old.entries[-1].at_seconds),
    )
    return Dataset(name, description)


def _session(entry: Entry) -> Session:
    prompt = msgspec.json.decode(entry.prompt) if entry.prompt else None
    turn = Turn(
        text=prompt if isinstance(prompt, str) else None,
        messages=tuple(prompt) if isinstance(prompt, list) else (),
        prompt_tokens=entry.prompt_tokens,
        block_ids=entry.block_ids,
        output_tokens=entry.output_tokens,
        extra_fields=entry.extra_fields,
        at_seconds=entry.at_seconds,
    )
    return Session([turn])
