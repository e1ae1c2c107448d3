"""One row of advice for each model. Its speed is measured if possible, and otherwise predicted."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from rigscope.results.views import params_of
from rigscope.tools.recommend.machines import Device, Machine, needed_bytes
from rigscope.tools.recommend.measured import (
    SHORT_CONTEXT_TOKENS,
    SPEED,
    USUAL_CONTEXT_TOKENS,
    Measured,
)
from rigscope.tools.recommend.models import Model
from rigscope.tools.recommend.speed import MOST_FIXED_SHARE, Speeds
from rigscope_exporter.records.units import counted

MEMORY_UNKNOWN = "memory unknown"
BANDWIDTH_UNKNOWN = "bandwidth unknown"
EXPERTS_UNKNOWN = "experts unknown"

_SAME_SHARE = 0.01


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


def advise_all(
    described: Mapping[str, Model],
    measured: Mapping[tuple[str, str], Measured],
    machines: tuple[Machine, Machine],
    context_tokens: int,
    speeds: Speeds,
) -> list[Advice]:
    """`machines` are the real machine, and the same with the user's changes. Advises on that."""
    base, machine = machines

    def keeps_its_gpu_share(result: Measured) -> bool:
        if (base.ram_bytes, base.vram_bytes) == (machine.ram_bytes, machine.vram_bytes):
            return True
        share = (
            machine.gpu_share(needed_bytes(result.model, context_tokens)) if result.model else None
        )
        if share is None or result.gpu_share is None:
            return False
        return abs(share - result.gpu_share) <= _SAME_SHARE

    here = {
        name: result
        for (host, name), result in measured.items()
        if host == machine.id and keeps_its_gpu_share(result)
    }
    # The best description of a name wins: installed, then measured here, then exact, then guessed.
    by_exactness = sorted(measured.values(), key=lambda s: bool(s.model and not s.model.is_guessed))
    known = {s.model.name: s.model for s in (*by_exactness, *here.values()) if s.model}
    known |= described
    rows = [_advise(m, machine, context_tokens, speeds, here.get(m.name)) for m in known.values()]
    return rows + [
        _measured_advice(name, result) for name, result in here.items() if name not in known
    ]


def _advise(
    model: Model, machine: Machine, context_tokens: int, speeds: Speeds, result: Measured | None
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
    if result and _still_applies(result, model, machine, context_tokens):
        advice = _measured_advice(model.name, result, advice)
    elif share is not None and model.has_unknown_experts:
        advice.basis = EXPERTS_UNKNOWN
    elif share is not None:
        _predict(advice, machine, short, speeds)
    if advice.tokens_per_second and not (advice.longest_context or model.has_unknown_experts):
        advice.full_context_tokens_per_second = _full_context_speed(advice, machine, (short, full))
    return advice


def _measured_advice(name: str, result: Measured, sized: Advice | None = None) -> Advice:
    stats = [run.metrics[SPEED] for run in result.runs]
    noun = "unverified run" if params_of(result.runs[0]).unverified else "run"
    return msgspec.structs.replace(
        sized or Advice(model=name, fits=True),
        fits=True,
        gpu_share=result.gpu_share,
        source="measured",
        basis=counted(len(stats), noun),
        case=result.runs[0].case,
        tokens_per_second=result.speed,
        low=min(stat.ci_low or stat.value for stat in stats),
        high=max(stat.ci_high or stat.value for stat in stats),
    )


def _still_applies(result: Measured, model: Model, machine: Machine, context_tokens: int) -> bool:
    """False if another file had that name, or a longer context would move it off the GPU."""
    if (
        result.model
        and not result.model.is_guessed
        and abs(result.model.weight_bytes / model.weight_bytes - 1) > 0.02
    ):
        return False
    had_tokens = int(params_of(result.runs[-1]).num_ctx or USUAL_CONTEXT_TOKENS)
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
        advice.basis = BANDWIDTH_UNKNOWN
        return

    advice.source = "predicted"
    advice.basis = " and ".join(dict.fromkeys(e.basis for _, e in known))
    advice.low = 1 / sum(share * e.most_seconds for share, e in known)
    advice.tokens_per_second = 1 / sum(share * e.seconds for share, e in known)
    advice.high = 1 / sum(share * e.least_seconds for share, e in known)


def _full_context_speed(advice: Advice, machine: Machine, read_bytes: tuple[float, float]) -> float:
    """The fixed cost stays, and the rest of a token's time grows with the bytes that it reads."""
    short_bytes, full_bytes = read_bytes
    seconds = 1 / (advice.tokens_per_second or math.inf)
    usual = machine.device_class("gpu" if advice.gpu_share else "cpu").fixed_seconds
    fixed = min(usual, MOST_FIXED_SHARE * seconds)
    return 1 / (fixed + (seconds - fixed) * full_bytes / short_bytes)


def ranked(rows: Sequence[Advice]) -> list[Advice]:
    """The largest models that fit come first, because size is the best guide to quality."""
    return sorted(
        rows, key=lambda row: (not row.fits, -(row.memory_bytes or 0) * (1 if row.fits else -1))
    )
