"""Whether a comparison passes."""

from collections.abc import Collection, Sequence

from bench_runner.analysis.compare.pairs import Pair


def objections(
    pairs: Sequence[Pair], fail_on: Collection[str], *, allow_missing_base: bool
) -> list[str]:
    """Why it fails; nothing if it passes. It never passes for want of data."""
    changes = [change for pair in pairs for change in pair.metrics]
    verdicts, statuses = {c.verdict for c in changes}, {pair.status for pair in pairs}
    has_fallen_untested = any(
        any(c.is_suspect for c in pair.metrics) and all(c.p_value is None for c in pair.metrics)
        for pair in pairs
    )
    reasons = {
        "a figure is worse": "worse" in verdicts,
        "a new run failed": "failed" in statuses,
        "a case or figure vanished": "vanished" in statuses,
        "a figure looks worse, and its case has too few runs to test": has_fallen_untested,
        "a figure is suspect": "suspect" in fail_on and any(c.is_suspect for c in changes),
        "a figure is inconclusive": "inconclusive" in verdicts & set(fail_on),
        "nothing could be compared": not (changes or (allow_missing_base and statuses == {"new"})),
    }
    return [reason for reason, holds in reasons.items() if holds]
