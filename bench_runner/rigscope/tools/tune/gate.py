"""With exactly two settings, a tuning is a gate, and `compare` judges the second by the first."""

from collections.abc import Mapping, Sequence

import msgspec

from rigscope.results.tuning import Standing
from rigscope.tools.compare.change import Change
from rigscope.tools.compare.pairs import pair_up
from rigscope.tools.compare.verdicts import judge
from rigscope.tools.tune.space import Candidate, Goal, Space, Trial
from rigscope.tools.tune.standings import Standings
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record

_LEAST_TRIALS = 3
# Looking after every round would multiply the false alarms, so an early end needs more proof.
_EARLY_P_VALUE, _EARLY_TRIALS = 0.004, 12


class Gate(Standings):
    """Two settings that have both worked."""

    def __init__(self, trials: Sequence[Trial], goal: Goal) -> None:
        super().__init__(trials, goal)
        first, second = sorted(self.steady)
        self.second = self.change(first, second)
        is_second_better = self.second.new != self.second.base and not self.second.has_worsened
        self.order = [second, first] if is_second_better else [first, second]

    def standing(self, candidate: Candidate) -> Standing:
        if candidate == self.order[0]:
            return "best"
        count, verdict = min(map(len, self.trials.values())), self.second.verdict
        if count < _LEAST_TRIALS or verdict == "inconclusive":
            return "close"
        if verdict == "same":
            return "tie"
        is_proven = (self.second.p_value or 0) <= _EARLY_P_VALUE or count >= _EARLY_TRIALS
        return "behind" if is_proven else "close"

    def against_best(self, candidate: Candidate) -> float | None:
        return self.change(self.order[0], candidate).change


def standings_of(space: Space, trials: Sequence[Trial], goal: Goal) -> Standings:
    standings = Standings(trials, goal)
    return Gate(trials, goal) if space.size == len(standings.steady) == 2 else standings


def gate_verdict(
    standings: Standings, records: Mapping[str, Record]
) -> tuple[str | None, list[str]]:
    """The verdict on the second setting, and why the gate fails. Missing data is a failure."""
    if not isinstance(standings, Gate):
        has_failed = len(standings.steady) < len(standings.trials)
        return None, ["a setting failed" if has_failed else "not both settings had a trial"]
    goal, second = standings.goal, standings.second
    changes = [second, *_other_changes(standings, records)]
    worse = [f"{_title(c)} is worse{_amount(c)}" for c in changes if c.verdict == "worse"]
    if worse:
        return "worse", worse
    if second.is_suspect and second.p_value is None:
        return second.verdict, [f"{describe(goal.metric).title} looks worse, in too few trials"]
    return second.verdict, []


def _other_changes(gate: Gate, records: Mapping[str, Record]) -> list[Change]:
    """Those that `compare` finds between the runs of the two settings, if they had one load."""
    base, new = (
        [
            msgspec.structs.replace(records[trial.run_ids[-1]], subject="", variant=None)
            for trial in gate.trials[candidate]
            if trial.run_ids and trial.run_ids[-1] in records
        ]
        for candidate in sorted(gate.steady)
    )
    changes = [change for pair in pair_up(base, new) for change in pair.metrics]
    judge(changes, gate.goal.threshold)
    if gate.second.verdict == "worse":
        return [c for c in changes if (c.metric, c.stat) != (gate.goal.metric, gate.goal.stat)]
    return changes


def _title(change: Change) -> str:
    title = describe(change.metric).title
    return title if change.stat == "value" else f"{title} {change.stat}"


def _amount(change: Change) -> str:
    return "" if change.change is None else f" ({change.change:+.1%})"
