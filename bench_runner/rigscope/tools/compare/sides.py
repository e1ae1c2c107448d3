"""Compares two sides, for `compare` and for the top of a report."""

from collections.abc import Sequence

from msgspec.structs import replace

from rigscope.tools.compare.figures import Wanted
from rigscope.tools.compare.pairs import Pair, pair_up
from rigscope.tools.compare.verdicts import judge
from rigscope_exporter.records.record import Record

DEFAULT_THRESHOLD = 0.05

# Between two models these differ as a matter of course. Their size and quantisation are shown.
_OF_THE_MODEL = ("model", "digest", "server.name", "server.quantization")


def names_subject(text: str, side: Sequence[Record]) -> bool:
    """Whether the user chose the side's subject, by its name or by naming one run.

    A file or a tag does not. If its model changes, a gate must fail and not compare the two.
    """
    name = text.removeprefix("subject=").lower()
    return bool(side) and (
        all(record.subject.lower() == name for record in side)
        or (len(side) == 1 and text in side[0].run_id)
    )


def compare_sides(
    base: Sequence[Record],
    new: Sequence[Record],
    wanted: Wanted = (),
    threshold: float = DEFAULT_THRESHOLD,
    *,
    across_subjects: bool = False,
) -> list[Pair]:
    """Each case with its verdicts. With `across_subjects`, each side has one subject."""
    if across_subjects and base[0].subject != new[0].subject:
        pairs = _pair_subjects(base, new, wanted)
    else:
        pairs = pair_up(base, new, wanted)
    judge([change for pair in pairs for change in pair.metrics], threshold)
    return pairs


def _pair_subjects(base: Sequence[Record], new: Sequence[Record], wanted: Wanted) -> list[Pair]:
    """A case that only one of two models has run is left out, since nothing has vanished."""
    pairs = pair_up([replace(record, subject=new[0].subject) for record in base], new, wanted)
    shared = [p for p in pairs if p.base_runs and (p.new_runs or p.status == "failed")]
    if not shared:
        return pair_up(base, new, wanted)
    for pair in shared:
        pair.base_subject = base[0].subject
        pair.differences = [d for d in pair.differences if not d.what.startswith(_OF_THE_MODEL)]
    if alone := [pair.case for pair in pairs if pair not in shared]:
        shared[-1].notes.append(f"Only one side has these cases: {'; '.join(alone)}.")
    return shared
