"""The speeds that `rigscope ollama` has measured, for each host and model."""

import math
import statistics
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from typing import NamedTuple

import msgspec

from rigscope.results.facts import ALL_ON_GPU, figure_of, host_id_of, model_name_of
from rigscope.results.views import Positive, inventory_of, params_of, read_view
from rigscope.tools.recommend.machines import Machine, machine_from, needed_bytes
from rigscope.tools.recommend.models import Model, model_of
from rigscope.tools.recommend.speed import Observation
from rigscope_exporter.records.record import Record

USUAL_CONTEXT_TOKENS = 4096
SHORT_CONTEXT_TOKENS = 576  # half-way through the reply in the default case of `rigscope ollama`
SPEED = "output_tokens_per_second"

_LATEST_RUNS = 5
_NEAR_ENOUGH = math.log(1.25)  # among runs this near to the short context, the latest is used


class _AskedLengths(msgspec.Struct):
    """These are not in `Params`, because a serving run has text under the same keys."""

    prompt_tokens: Positive = None
    output_tokens: Positive = None


class Measured(NamedTuple):
    model: Model | None
    runs: list[Record]  # the latest runs of one case
    gpu_share: float | None  # None if a table row does not give the sizes

    @property
    def speed(self) -> float:
        return statistics.median(run.metrics[SPEED].value for run in self.runs)


def measurements(records: Iterable[Record]) -> dict[tuple[str, str], Measured]:
    """By host and model, from the case nearest to a short chat. `records` are oldest first."""
    runs = defaultdict(list)
    for record in records:
        if _is_usable(record):
            runs[host_id_of(record), model_name_of(record)].append(record)
    found = {}
    for key, own in runs.items():
        best = min(reversed(own), key=_distance_from_short_context)
        alike = [
            run
            for run in own
            if (run.case, run.variant, _gpu_share(run))
            == (best.case, best.variant, _gpu_share(best))
        ]
        found[key] = Measured(model_of(best), alike[-_LATEST_RUNS:], _gpu_share(best))
    return found


def _is_usable(record: Record) -> bool:
    return (
        record.kind == "ollama"
        and record.status == "ok"
        and (figure_of(record, SPEED) or 0) > 0
        and params_of(record).claimed_on_gpu_ratio is None  # otherwise its device is not certain
    )


def failure_notes(records: Iterable[Record], machine: Machine, names: Container[str]) -> list[str]:
    latest = {r.subject: r for r in records if r.kind == "ollama" and host_id_of(r) == machine.id}
    failed = (
        record
        for record in latest.values()
        if record.status == "failed" and record.subject in names
    )
    return [
        f"The last run of {r.subject} here failed: {r.error or 'no reason given'}" for r in failed
    ]


def observations(measured: Mapping[tuple[str, str], Measured]) -> list[Observation]:
    return [
        Observation(
            host,
            "gpu" if result.gpu_share else "cpu",
            result.model.read_bytes(_context_tokens(result.runs[0])),
            result.speed,
        )
        for (host, _), result in measured.items()
        if result.model and not result.model.has_unknown_experts
        if result.gpu_share is not None and not 0 < result.gpu_share < ALL_ON_GPU
    ]


def _context_tokens(record: Record) -> float:
    """The context half-way through the reply."""
    asked = read_view(record.params, _AskedLengths)
    prompt = figure_of(record, "request_tokens") or asked.prompt_tokens or 0
    output = figure_of(record, "reply_tokens") or asked.output_tokens or 0
    return prompt + max(output, 0) / 2 if prompt > 0 else SHORT_CONTEXT_TOKENS


def _distance_from_short_context(record: Record) -> tuple[bool, float]:
    gap = abs(math.log(_context_tokens(record) / SHORT_CONTEXT_TOKENS))
    return params_of(record).unverified, max(gap, _NEAR_ENOUGH)


def _gpu_share(record: Record) -> float | None:
    """A table row does not give the share, so it is calculated from the sizes."""
    if (share := figure_of(record, "model_on_gpu_ratio")) is not None:
        return round(share, 2)
    model, inventory = model_of(record), inventory_of(record)
    if not inventory.gpus:
        return 0
    machine = machine_from("", "", inventory)
    if not model or machine.lacks_vram_size:
        return None
    if not machine.is_unified:
        machine.ram_bytes = math.inf  # the model ran, so the rest fitted in RAM
    share = machine.gpu_share(needed_bytes(model, USUAL_CONTEXT_TOKENS))
    return None if share is None else round(share, 2)
