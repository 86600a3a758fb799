"""The shortcuts of the returns window, against the plain way."""

from itertools import pairwise

import numpy as np
import pytest

from ringwatch.feeds.returns.matrix import MatrixBuilder
from ringwatch.feeds.returns.reporting import count_reporting


@pytest.mark.parametrize("seed", range(5))
def test_a_matrix_that_is_carried_forward_equals_a_fresh_one(seed):
    rng, builder, codes, bars = np.random.default_rng(seed), MatrixBuilder(), np.arange(8), []

    def bar():
        present = np.flatnonzero(rng.random(8) < 0.7).astype(np.int32)
        return present, rng.random(len(present), np.float32)

    for _ in range(60):
        bars = [*bars[-9:], bar()]
        if rng.random() < 0.3:
            bars[rng.integers(len(bars))] = bar()
        if rng.random() < 0.2:
            codes = rng.permutation(8)
        shown = bars[: rng.integers(1, len(bars) + 1)] if rng.random() < 0.2 else bars
        np.testing.assert_equal(builder.build(codes, shown), MatrixBuilder().build(codes, shown))


def test_an_account_may_miss_one_bar_more_than_it_has_twice_before():
    rng = np.random.default_rng(0)
    for _ in range(300):
        present, expected = rng.random((rng.integers(1, 30), 6)) < rng.random(6), 0
        for reports in filter(len, map(np.flatnonzero, present.T)):
            missed = sorted([0, 0, *(later - bar - 1 for bar, later in pairwise(reports))])
            expected += len(present) - 1 - reports[-1] <= missed[-2] + 1
        assert count_reporting(list(map(np.flatnonzero, present)), 6) == expected
