"""Turns the trials into a tuning's outcome: the ranking, the gain and what to beware of."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

import msgspec

from rigscope.results.facts import figure_of
from rigscope.results.tuning import Agreement, Gain, Ranked, Tuning
from rigscope.tools.tune.answers import agreement
from rigscope.tools.tune.gate import gate_verdict
from rigscope.tools.tune.placeholders import fill, names_in
from rigscope.tools.tune.space import Candidate, Trial
from rigscope.tools.tune.spec import Spec
from rigscope.tools.tune.standings import Standings
from rigscope.tools.tune.state import State
from rigscope.workloads.serving.objective import meets_objective
from rigscope_exporter.common.redact import redact
from rigscope_exporter.records.record import Record

Ending = Literal["settled", "budget", "interrupt"]

_LEAST_VALUES_FOR_AN_EDGE = 3


def conclude(
    spec: Spec,
    state: State,
    standings: Standings,
    ended_by: Ending,
    records: Mapping[str, Record],
) -> Tuning:
    """`records` has the deciding run of each trial, by its id."""
    goal, reference = spec.goal, standings.reference
    failed = [candidate for candidate in standings.trials if candidate not in standings.steady]
    order = [*standings.order, *failed]
    ranking = [_ranked(spec, standings, candidate) for candidate in order]
    best = standings.order[0] if standings.has_winner else None
    gain, notes = None, []
    if best is not None and reference is not None:
        change = standings.change(reference, best)
        if best != reference and change.change is not None:
            gain = Gain(change.change, change.ci_low, change.ci_high)
        notes = [
            *_tuned_options(spec, best),
            *_missed_objective(standings.trials[best], records),
            *_edges(spec, standings),
        ]
    elif standings.order:
        notes = ["Every setting scored zero. Loosen the objectives, or lower the load."]
    verdict, objections = None, list[str]()
    if spec.space.size == 2:
        verdict, objections = gate_verdict(standings, records)
    return Tuning(
        group_id=state.group_id,
        concluded_at=datetime.now(UTC),
        **goal._asdict(),
        ended_by=ended_by,
        seconds=sum(trial.seconds for trial in state.trials),
        trials=len(state.trials),
        candidates=spec.space.size,
        tried=len(order),
        ranking=ranking,
        reference=None if reference is None else spec.variant(reference),
        is_reference_first=not any(reference or ()),
        gain=gain,
        verdict=verdict,
        objections=objections,
        command=None if best is None else spec.server.recorded(spec.values(best)),
        notes=notes,
    )


def _ranked(spec: Spec, standings: Standings, candidate: Candidate) -> Ranked:
    trials = standings.trials[candidate]
    entry = Ranked(
        settings={name: _typed(text) for name, text in redact(spec.chosen(candidate)).items()},
        variant=spec.variant(candidate),
        standing=standings.standing(candidate),
        values=[trial.value for trial in trials if trial.value is not None],
        cause=next((trial.cause for trial in trials if trial.cause), None),
        run_ids=[run_id for trial in trials for run_id in trial.run_ids[-1:]],
    )
    if candidate not in standings.steady:
        return entry
    return msgspec.structs.replace(
        entry,
        standing=entry.standing if standings.has_winner else "behind",
        value=standings.mean(candidate),
        stalled=len(trials) - len(standings.steady[candidate]),
        against_best=standings.against_best(candidate),
        agreement=_agreement(standings, candidate),
    )


def _typed(text: str) -> str | int | float | bool:
    """A number or a switch, if JSON would write it just as it was typed."""
    with suppress(msgspec.DecodeError):
        value = msgspec.json.decode(text, type=int | float | bool)
        if msgspec.json.encode(value).decode() == text:
            return value
    return text


def _agreement(standings: Standings, candidate: Candidate) -> Agreement | None:
    reference = standings.reference
    own, first = (
        [trial.replies for trial in standings.trials.get(setting or (), []) if trial.replies]
        for setting in (candidate, reference)
    )
    if candidate == reference:
        own = own[1:]
    return agreement(own[0], first[0]) if own and first else None


def _tuned_options(spec: Spec, best: Candidate) -> Iterator[str]:
    """The server's command line does not show the settings that belong to the load."""
    values = spec.values(best) | spec.chosen(best)
    tuned = [(flag, fill(text, values)) for flag, text in spec.load if names_in([text])]
    if options := [f"--{flag} {text}" for flag, text in tuned if flag != "header"]:
        yield f"Its requests were sent with {' '.join(options)}."


def _missed_objective(trials: Sequence[Trial], records: Mapping[str, Record]) -> Iterator[str]:
    runs = [records[i] for trial in trials for i in trial.run_ids[-1:] if i in records]
    shares = {run.run_id: figure_of(run, "slo_attainment_ratio") for run in runs}
    if missed := [r for r in runs if shares[r.run_id] is not None and not meets_objective(r)]:
        least = min(shares[run.run_id] or 0 for run in missed)
        yield (
            f"It missed the objective in {len(missed)} of {len(runs)} trials; at worst, "
            f"{least:.0%} of the requests met it. `find-max` finds the load that it can carry."
        )


def _edges(spec: Spec, standings: Standings) -> Iterator[str]:
    """A clear winner at the end of a list of numbers suggests that the list is too short."""
    best = standings.order[0]
    rivals = [other for other in standings.order[1:] if standings.standing(other) != "behind"]
    for axis, (name, texts) in enumerate(spec.settings.items()):
        is_clear = all(other[axis] == best[axis] for other in rivals)
        if is_clear and len(texts) >= _LEAST_VALUES_FOR_AN_EDGE and all(map(str.isdecimal, texts)):
            highest = max(texts, key=float)
            if texts[best[axis]] == highest:
                yield f"{name}={highest} is the highest value listed. A higher one may be better."
