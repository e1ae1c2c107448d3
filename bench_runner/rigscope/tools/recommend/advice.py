"""A row of advice for each model: measured where it can be, else predicted."""

import math
import statistics
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from rigscope.results.facts import (
    ALL_ON_GPU,
    UNVERIFIED,
    dig,
    figure_of,
    gpus_of,
    host_id_of,
    positive,
)
from rigscope.tools.recommend.machines import Device, Machine, machine_from, needed_bytes
from rigscope.tools.recommend.models import Model, model_of
from rigscope.tools.recommend.speed import Sighting, Speeds
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted

USUAL_CONTEXT_TOKENS = 4096
SHORT_CONTEXT_TOKENS = 576  # half-way through the reply of `rigscope ollama`'s usual case
MEMORY_UNKNOWN = "memory unknown"

_SPEED = "output_tokens_per_second"
_LATEST_RUNS = 5
_SAME_SHARE = 0.01
_NEAR_ENOUGH = math.log(1.25)  # among contexts so near the short one, the latest counts


class Measured(NamedTuple):
    model: Model | None
    runs: list[Record]  # the latest, of one case
    gpu_share: float | None  # unknown if a plain row lacks the sizes

    @property
    def speed(self) -> float:
        return statistics.median(run.metrics[_SPEED].value for run in self.runs)


class Advice(msgspec.Struct, kw_only=True):
    model: str
    installed: bool = False
    memory_bytes: float | None = None
    memory_is_guessed: bool = False
    fits: bool
    gpu_share: float | None = None
    source: Literal["measured", "predicted"] | None = None
    basis: str = ""
    case: str | None = None  # of the runs, if it is measured
    longest_context: int | None = None  # only where that is less than was asked for
    tokens_per_second: float | None = None
    low: float | None = None
    high: float | None = None
    full_context_tokens_per_second: float | None = None  # always a prediction


def measurements(records: Iterable[Record]) -> dict[tuple[str, str], Measured]:
    """By host and model, from the case nearest a short conversation. The oldest come first."""
    runs = defaultdict(list)
    for record in records:
        if (
            record.kind == "ollama"
            and record.status == "ok"
            and positive(figure_of(record, _SPEED))
            and dig(record.params, "claimed_on_gpu_ratio") is None  # where it ran is in doubt
        ):
            runs[host_id_of(record), str(dig(record.params, "model") or record.subject)].append(
                record
            )
    found = {}
    for key, own in runs.items():
        best = min(reversed(own), key=_distance)
        alike = [
            run
            for run in own
            if (run.case, run.variant, _gpu_share(run))
            == (best.case, best.variant, _gpu_share(best))
        ]
        found[key] = Measured(model_of(best), alike[-_LATEST_RUNS:], _gpu_share(best))
    return found


def failures(records: Iterable[Record], machine: Machine, names: Container[str]) -> list[str]:
    latest = {r.subject: r for r in records if r.kind == "ollama" and host_id_of(r) == machine.id}
    failed = (
        record
        for record in latest.values()
        if record.status == "failed" and record.subject in names
    )
    return [
        f"The last run of {r.subject} here failed: {r.error or 'no reason given'}" for r in failed
    ]


def sightings(measured: Mapping[tuple[str, str], Measured]) -> list[Sighting]:
    return [
        Sighting(
            host,
            "gpu" if seen.gpu_share else "cpu",
            seen.model.read_bytes(_context(seen.runs[0])),
            seen.speed,
        )
        for (host, _), seen in measured.items()
        if seen.model and seen.gpu_share is not None and not 0 < seen.gpu_share < ALL_ON_GPU
    ]


def advise_all(
    described: Mapping[str, Model],
    measured: Mapping[tuple[str, str], Measured],
    machines: tuple[Machine, Machine],
    context_tokens: int,
    speeds: Speeds,
) -> list[Advice]:
    """On the second machine, which is the first with whatever the user changed."""
    base, machine = machines

    def stays_in_place(seen: Measured) -> bool:
        if (base.ram_bytes, base.vram_bytes) == (machine.ram_bytes, machine.vram_bytes):
            return True
        share = machine.gpu_share(needed_bytes(seen.model, context_tokens)) if seen.model else None
        if share is None or seen.gpu_share is None:
            return False
        return abs(share - seen.gpu_share) <= _SAME_SHARE

    here = {
        name: seen
        for (host, name), seen in measured.items()
        if host == machine.id and stays_in_place(seen)
    }
    # The best description of a name wins: installed, then measured here, then exact, then guessed.
    by_exactness = sorted(measured.values(), key=lambda s: bool(s.model and not s.model.is_guessed))
    known = {s.model.name: s.model for s in (*by_exactness, *here.values()) if s.model}
    known |= described
    rows = [_advise(m, machine, context_tokens, speeds, here.get(m.name)) for m in known.values()]
    return rows + [_measured(name, seen) for name, seen in here.items() if name not in known]


def _advise(
    model: Model, machine: Machine, context_tokens: int, speeds: Speeds, seen: Measured | None
) -> Advice:
    asked_tokens = context_tokens
    context_tokens = min(context_tokens, model.longest_context or context_tokens)
    memory_bytes = needed_bytes(model, context_tokens)
    share = machine.gpu_share(memory_bytes)
    is_unknown = machine.lacks_vram_size or (share is None and not machine.ram_bytes)
    share = None if is_unknown else share
    advice = Advice(
        model=model.name,
        memory_bytes=memory_bytes,
        memory_is_guessed=model.is_guessed,
        fits=share is not None,
        gpu_share=share,
        basis=MEMORY_UNKNOWN if is_unknown else "",
        longest_context=context_tokens if context_tokens < asked_tokens else None,
    )
    short, full = (
        model.read_bytes(n) for n in (min(SHORT_CONTEXT_TOKENS, context_tokens), context_tokens)
    )
    if seen and _holds(seen, model, machine, context_tokens):
        advice = _measured(model.name, seen, advice)
    elif share is not None:
        _predict(advice, machine, short, speeds)
    if advice.tokens_per_second and not advice.longest_context:
        advice.full_context_tokens_per_second = advice.tokens_per_second * short / full
    return advice


def _measured(name: str, seen: Measured, sized: Advice | None = None) -> Advice:
    stats = [run.metrics[_SPEED] for run in seen.runs]
    noun = "unverified run" if dig(seen.runs[0].params, UNVERIFIED) else "run"
    return msgspec.structs.replace(
        sized or Advice(model=name, fits=True),
        fits=True,
        gpu_share=seen.gpu_share,
        source="measured",
        basis=counted(len(stats), noun),
        case=seen.runs[0].case,
        tokens_per_second=seen.speed,
        low=min(stat.ci_low or stat.value for stat in stats),
        high=max(stat.ci_high or stat.value for stat in stats),
    )


def _holds(seen: Measured, model: Model, machine: Machine, context_tokens: int) -> bool:
    """Unless it was another file under that name, or a longer context would move it."""
    if (
        seen.model
        and not seen.model.is_guessed
        and abs(seen.model.weight_bytes / model.weight_bytes - 1) > 0.02
    ):
        return False
    had_tokens = int(positive(dig(seen.runs[-1].params, "num_ctx")) or USUAL_CONTEXT_TOKENS)
    then, now = (machine.gpu_share(needed_bytes(model, n)) for n in (had_tokens, context_tokens))
    return context_tokens <= had_tokens or (
        now is not None and then is not None and then - now < _SAME_SHARE
    )


def _predict(advice: Advice, machine: Machine, read_bytes: float, speeds: Speeds) -> None:
    shares: dict[Device, float] = {"gpu": advice.gpu_share or 0, "cpu": 1 - (advice.gpu_share or 0)}
    parts = [
        (share, speeds.estimate(machine, device, read_bytes))
        for device, share in shares.items()
        if share
    ]
    known = [(share, estimate) for share, estimate in parts if estimate]
    if len(known) < len(parts):
        advice.basis = "bandwidth unknown"
        return

    def speed(power: int) -> float:
        return 1 / sum(
            share * read_bytes / (e.bytes_per_second * e.factor**power) for share, e in known
        )

    advice.source = "predicted"
    advice.basis = " and ".join(dict.fromkeys(e.basis for _, e in known))
    advice.low, advice.tokens_per_second, advice.high = map(speed, (-1, 0, 1))


def _context(record: Record) -> float:
    prompt, output = (
        positive(figure_of(record, metric) or dig(record.params, asked))
        for metric, asked in (
            ("request_tokens", "prompt_tokens"),
            ("reply_tokens", "output_tokens"),
        )
    )
    return prompt + (output or 0) / 2 if prompt else SHORT_CONTEXT_TOKENS


def _distance(record: Record) -> tuple[bool, float]:
    gap = abs(math.log(_context(record) / SHORT_CONTEXT_TOKENS))
    return bool(dig(record.params, UNVERIFIED)), max(gap, _NEAR_ENOUGH)


def _gpu_share(record: Record) -> float | None:
    """A plain row does not say, so there it follows from whether the model would fit."""
    if (share := figure_of(record, "model_on_gpu_ratio")) is not None:
        return round(share, 2)
    model, gpus = model_of(record), gpus_of(record)
    if not gpus:
        return 0
    machine = machine_from("", "", record.inventory)
    if not model or machine.lacks_vram_size:
        return None
    if not machine.is_unified:
        machine.ram_bytes = math.inf  # it ran, so the rest did fit
    share = machine.gpu_share(needed_bytes(model, USUAL_CONTEXT_TOKENS))
    return None if share is None else round(share, 2)


def ranked(rows: Sequence[Advice]) -> list[Advice]:
    """The largest that fit first: among models that are fast enough, size is the best guide."""
    return sorted(
        rows, key=lambda row: (not row.fits, -(row.memory_bytes or 0) * (1 if row.fits else -1))
    )
