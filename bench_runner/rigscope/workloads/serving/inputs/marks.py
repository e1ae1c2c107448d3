"""Keeps a run from finding a data set's prompts in the cache that an earlier run has filled.

Few servers can be told to empty their prefix cache, but it always matches from a prompt's start.
So all prompts of such a run start with one short mark, and still share what the file shares.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from rigscope.workloads.serving.inputs.turns import Message, Turn
from rigscope.workloads.serving.settings import ServingSettings


def with_marks(runs: Sequence[ServingSettings]) -> list[ServingSettings]:
    """A run is marked if its model got the same texts before, as in each step of a search."""
    sent: set[tuple[str | None, ...]] = set()
    marked = []
    for run in runs:
        dataset = run.open_dataset()
        if not dataset or not dataset.description.has_texts or run.exact_prompts:
            marked.append(run)
            continue
        receivers = {(run.dataset, model) for model in (run.model, *dataset.description.models)}
        is_repeat = run.find_max or not sent.isdisjoint(receivers)
        marked.append(replace(run, marks_prompts=True) if is_repeat else run)
        sent |= receivers
    return marked


def notes_on_marks(settings: ServingSettings) -> Iterator[str]:
    if settings.marks_prompts:
        yield (
            "A run that repeats the data set starts its prompts with a number of its own, such as "
            "[48213], so that they are not in the server's cache. --exact-prompts turns that off."
        )


def new_mark(random: np.random.Generator) -> str:
    return f"[{random.integers(10_000, 100_000)}] "


def marked_turn(turn: Turn, mark: str) -> Turn:
    if turn.messages:
        return replace(turn, messages=(_marked_message(turn.messages[0], mark), *turn.messages[1:]))
    if turn.text is None:  # a generated prompt is new in each run
        return turn
    return replace(turn, text=mark + turn.text, inputs=tuple(mark + text for text in turn.inputs))


def _marked_message(message: Message, mark: str) -> Message:
    if isinstance(content := message.get("content") or "", list):
        return message | {"content": [{"type": "text", "text": mark}, *content]}
    return message | {"content": f"{mark}{content}"}
