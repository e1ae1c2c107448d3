"""Finds the hosts that are much faster or slower than the other hosts."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rigscope.stats.repeats import CONFIDENCE, student_t
from rigscope.tools.compare.noise import ASSUMED_NOISE
from rigscope.tools.compare.verdicts import FAR_FACTOR

_MAD_TO_SIGMA, _MAD_EFFICIENCY = 1.4826, 0.37
# The limit in standard deviations. It is higher for few hosts, whose noise is less well known.
_LEAST_SCORE, _MOST_SCORE = 3.5, 10
_NOISE_OF_TWO_SINGLE_RUNS = 0.022  # assumed, so that two single runs must differ by a quarter
_LEAST_FAST_SHARE = 0.25  # a smaller group of fast hosts is not used as the standard
_ZERO = 1e-300


OutlierKind = Literal["better", "worse"] | None


class Outliers(NamedTuple):
    odd: list[OutlierKind]  # for each host
    detectable_log: float  # how much worse an outlier had to be, as the logarithm of a ratio


def find_outliers(
    hosts: Sequence[Sequence[float]], threshold: float, figures: int, *, higher_is_better: bool
) -> Outliers:
    """`hosts` holds the runs of each of two or more hosts, the best host first.

    `figures` is the number of figures that are judged in all.
    """
    sign = 1 if higher_is_better else -1
    runs = [[sign * math.log(max(value, _ZERO)) for value in own] for own in hosts]
    speeds = [sign * math.log(max(statistics.median(own), _ZERO)) for own in hosts]
    count, least = len(hosts), abs(math.log1p(-sign * min(threshold, 0.999)))
    noises = [statistics.stdev(own) / math.sqrt(len(own)) for own in runs if len(own) > 1]
    assumed = ASSUMED_NOISE if noises or count > 2 else _NOISE_OF_TWO_SINGLE_RUNS
    noise = max(statistics.median(noises or [0]), assumed)
    chance = (1 - CONFIDENCE) / (count * figures)
    score = student_t(max(1, _MAD_EFFICIENCY * count), 1 - 2 * chance)
    score = min(max(score, _LEAST_SCORE), _MOST_SCORE)

    def limit(*groups: Sequence[float]) -> float:
        deviations = [deviation for group in groups for deviation in _deviations(group)]
        spread = max(noise, _MAD_TO_SIGMA * statistics.median(deviations))
        return max(least, min(score * spread, max(math.log(FAR_FACTOR), _LEAST_SCORE * spread)))

    # If half of the hosts are slow, the median is slow too. Then a gap separates the two groups.
    cut = max(
        range(math.ceil(_LEAST_FAST_SHARE * count), count // 2 + 1),
        key=lambda place: speeds[place - 1] - speeds[place],
    )
    needed = max(least, min(limit(speeds[:cut], speeds[cut:]), math.log(FAR_FACTOR)))
    is_split = speeds[cut - 1] - speeds[cut] >= needed
    if is_split or count == 2:
        return Outliers(["worse" if is_split and n >= cut else None for n in range(count)], needed)
    middle, needed = statistics.median(speeds), limit(speeds)
    return Outliers([_outlier_kind(speed - middle, needed) for speed in speeds], needed)


def _deviations(values: Sequence[float]) -> list[float]:
    middle = statistics.median(values)
    return [abs(value - middle) for value in values]


def _outlier_kind(lead: float, needed: float) -> OutlierKind:
    if abs(lead) < needed:
        return None
    return "better" if lead > 0 else "worse"
