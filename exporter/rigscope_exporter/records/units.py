"""Formats numbers with units, in the same way for the terminal and the exporter's page."""

import math

from rigscope_exporter.records.catalogue import Unit, describe

MEBIBYTE, GIBIBYTE = 2**20, 2**30

# Each unit's names and sizes, smallest first. Memory is binary and rates are decimal, as sold.
_SCALES: dict[Unit, tuple[tuple[str, float], ...]] = {
    "seconds": (("µs", 1e-6), ("ms", 1e-3), ("s", 1), ("min", 60), ("h", 3600), ("d", 86_400)),
    "bytes": (("B", 1), ("KiB", 2**10), ("MiB", 2**20), ("GiB", 2**30), ("TiB", 2**40)),
    "bytes/s": (("B/s", 1), ("MB/s", 1e6), ("GB/s", 1e9), ("TB/s", 1e12)),
    "flop/s": (("FLOP/s", 1), *((f"{p}FLOP/s", 1e3**n) for n, p in enumerate("MGTP", 2))),
    "tokens/s": (("tok/s", 1),),
    "requests/s": (("req/s", 1),),
    "joules": (("mJ", 1e-3), ("J", 1), ("kJ", 1e3), ("MJ", 1e6)),
    "ratio": (("%", 0.01),),
    "number": (("", 1),),
}
_USED_FROM = {"min": 300, "h": 7200, "d": 172_800}  # 90 s reads better than 1.50 min


def scale_of(value: float, unit: Unit) -> tuple[str, float]:
    """The name and size of the unit that suits the value."""
    value = value or 1  # zero is shown as 0 s, not as 0 µs
    fitting = (s for s in reversed(_SCALES[unit]) if abs(value) >= 0.9995 * _USED_FROM.get(*s))
    return next(fitting, _SCALES[unit][0])


def format_quantity(value: float, unit: Unit) -> str:
    name, size = scale_of(value, unit)
    scaled = value / size
    if not value and unit not in {"number", "ratio"}:
        return f"0 {name}"
    if unit in {"number", "ratio"} and math.isclose(scaled, round(scaled, 0)):
        return f"{scaled:.0f}{name}"
    return f"{_three_digits(scaled)}{'' if unit in {'number', 'ratio'} else ' '}{name}"


def format_metric(name: str, value: float) -> str:
    return format_quantity(value, describe(name).unit)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _three_digits(value: float) -> str:
    return f"{value:.0f}" if 99.95 <= abs(value) < 1e15 else f"{value:#.3g}"
