"""Describes what makes the comparison of two sets of runs less certain."""

from collections import Counter
from collections.abc import Iterator

from rigscope.results.facts import figure_of, hardware_of
from rigscope.workloads.headlines import headlines
from rigscope_exporter.records.catalogue import describe
from rigscope_exporter.records.record import Record
from rigscope_exporter.records.units import counted, format_metric

_MOST_SPREAD = 1.25  # the highest figure of a side divided by its lowest
# Findings which mean that something other than the benchmark's subject limited the speed.
_DISTURBANCES = {
    *("cpu_contention", "foreign_process", "swapping", "gpu_thermal_throttle", "gpu_error"),
    *("client_saturated", "noisy"),
}


def notes_on_sides(base: list[Record], new: list[Record]) -> Iterator[str]:
    if len(base) == len(new) == 1:
        yield "Only one run a side, so the noise between runs is not known. Repeat the runs."
    elif min(len(base), len(new)) == 1:
        yield "One side has only one run, so the noise is estimated from the other side's runs."
    if shared := len({r.run_id for r in base} & {r.run_id for r in new}):
        yield f"The two sides share {counted(shared, 'run')}."
    for name, side in (("base", base), ("new", new)):
        if len({record.variant for record in side}) > 1 or len(set(map(hardware_of, side))) > 1:
            yield f"The {name} side mixes variants or kinds of hardware, which may hide a change."


def disturbances_of(name: str, side: list[Record], stalls: int) -> Iterator[str]:
    for metric in headlines(side[-1]):
        values = [value for record in side if (value := figure_of(record, metric))]
        if values and max(values) > _MOST_SPREAD * min(values) > 0:
            ends = " to ".join(format_metric(metric, end(values)) for end in (min, max))
            yield f"The {name} runs vary widely: {describe(metric).title} ranges from {ends}."
            break
    if stalls:
        yield f"{stalls} of {len(side)} {name} runs stalled, so their slow figures are left out."
    codes = Counter(code for r in side for code in {f.code for f in r.findings or ()})
    for code in sorted(_DISTURBANCES & codes.keys()):
        yield f"{codes[code]} of {len(side)} {name} runs had the finding {code}."
