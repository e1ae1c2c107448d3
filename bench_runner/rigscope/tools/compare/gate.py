"""Whether a comparison passes."""

from collections.abc import Collection, Sequence

from rigscope.tools.compare.pairs import Pair


def objections(
    pairs: Sequence[Pair], fail_on: Collection[str] = (), *, allow_missing_base: bool = False
) -> list[str]:
    """The reasons why the comparison fails, or none if it passes. Missing data is a failure."""
    judged = [pair for pair in pairs if pair.status != "accepted"]
    changes = [change for pair in judged for change in pair.metrics]
    verdicts, statuses = {c.verdict for c in changes}, {pair.status for pair in pairs}
    has_compared = changes or "accepted" in statuses
    reasons = {
        "a figure is worse": "worse" in verdicts,
        "a new run failed": "failed" in statuses,
        "the latest run was interrupted": "interrupted" in statuses,
        "a case or figure vanished": "vanished" in statuses,
        "a figure looks worse, and its case has too few runs to test": any(
            map(_looks_worse_without_test, judged)
        ),
        "a figure is suspect": "suspect" in fail_on and any(c.is_suspect for c in changes),
        "a figure is inconclusive": "inconclusive" in verdicts & set(fail_on),
        "nothing could be compared": not (
            has_compared or (allow_missing_base and statuses == {"new"})
        ),
    }
    return [reason for reason, holds in reasons.items() if holds]


def _looks_worse_without_test(pair: Pair) -> bool:
    return _is_untested(pair) and any(change.is_suspect for change in pair.metrics)


def detectable_slowdown(pairs: Sequence[Pair], threshold: float) -> float | None:
    """The smallest worsening that would probably have failed, whichever headline figure it hit."""
    sizes = [
        threshold if _is_untested(pair) else change.detectable_change
        for pair in pairs
        for change in pair.metrics
        if change.is_headline and pair.status == "compared"
    ]
    return max((size for size in sizes if size is not None), default=None)


def _is_untested(pair: Pair) -> bool:
    return all(change.p_value is None for change in pair.metrics)
