"""The search for a batch size, on made-up machines whose fastest batch is known."""

import itertools
import math
import random

import pytest

from rigscope.workloads.train.batch_search import LARGEST_BATCH, BatchSearch
from rigscope_exporter.records.record import Stat


def searched(speed, *, most=math.inf, start=32, noise=0.0, seed=0):
    draw = random.Random(seed)

    def trial(batch):
        return Stat(speed(batch) * draw.lognormvariate(0, noise)) if batch <= most else None

    search = BatchSearch(trial)
    search.run(start, 5)
    return search


def peak_at(best):
    return lambda batch: 1 / (batch / best + best / batch)


@pytest.mark.parametrize("best", [1, 4, 32, 64, 2048])
def test_the_peak_is_found_on_either_side_of_the_start(best):
    found = [searched(peak_at(best), noise=0.03, seed=seed).contenders for seed in range(20)]

    assert found.count([best]) >= 19


@pytest.mark.parametrize(("most", "best"), [(1, 1), (5, 4), (100, 96), (300, 256), (0, None)])
def test_the_winner_fits(most, best):
    search = searched(lambda batch: batch, most=most)

    assert search.contenders == ([best] if best else [])
    assert min(search.too_large) > most


def test_equal_speeds_are_a_tie():
    found = [searched(lambda b: min(b, 64), noise=0.05, seed=s).contenders for s in range(100)]

    assert sum(len(tied) > 1 for tied in found) >= 90
    assert sum(32 in tied for tied in found) == 0


def test_a_tie_from_noise_does_not_favour_a_much_slower_batch():
    searches = [searched(peak_at(256), noise=0.3, seed=seed) for seed in range(100)]

    assert sum(peak_at(256)(search.best()) >= 0.4 for search in searches) >= 90  # the peak is 0.5


def test_disturbed_trials_do_not_end_the_search_early():
    calls = itertools.count()

    search = searched(lambda batch: peak_at(1024)(batch) / (9 if next(calls) in {1, 2} else 1))

    assert search.contenders == [1024]


def test_a_machine_that_slows_down_does_not_choose_the_winner():
    calls = itertools.count()

    search = searched(lambda _: 0.95 ** next(calls))

    assert len(search.contenders) > 1


def test_a_speed_that_always_rises_ends_at_the_largest_batch():
    assert searched(lambda batch: batch).contenders == [LARGEST_BATCH]
