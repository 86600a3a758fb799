import numpy as np
import pytest

from ringwatch_algorithms import products
from ringwatch_algorithms.alc.partners import strongest_partners
from ringwatch_algorithms.alc.scores import unit_rows
from ringwatch_algorithms.alc.screening import screened_partners
from ringwatch_algorithms.pool import ThreadPool


def brute_force(rows, count, floor):
    correlations = rows.astype(float) @ rows.T
    np.fill_diagonal(correlations, -np.inf)
    return {
        (min(series, other), max(series, other)): row[other]
        for series, row in enumerate(correlations)
        for other in np.argsort(-row)[:count]
        if row[other] > floor
    }


@pytest.mark.parametrize(
    ("series", "count", "floor"),
    [(0, 3, 0), (1, 3, 0), (2, 3, -1), (9, 20, -1), (513, 1, 0), (1300, 5, 0), (1300, 4, 0.7)],
)
def test_the_pairs_equal_brute_force(series, count, floor, monkeypatch):
    monkeypatch.setattr(products, "_KEPT_AT_ONCE", 1)  # several waves
    rows = unit_rows(np.random.default_rng(series).standard_normal((series, 16)))
    pairs = strongest_partners(rows, ThreadPool(2), count=count, floor=floor)
    expected = dict(sorted(brute_force(rows, count, floor).items()))
    assert list(zip(pairs.first, pairs.second, strict=True)) == list(expected)
    np.testing.assert_allclose(pairs.correlation, list(expected.values()), atol=1e-6)


def test_ties_stay_bounded_and_fall_the_same_way_on_any_pool():
    rows = unit_rows(np.tile(np.random.default_rng(0).standard_normal((2, 16)), (700, 1)))
    one, three = (strongest_partners(rows, ThreadPool(n), count=2) for n in (1, 3))
    np.testing.assert_equal(tuple(one), tuple(three))
    assert len(one.first) <= 2 * len(rows)
    assert set(one.first) | set(one.second) == set(range(len(rows)))


@pytest.mark.parametrize(("size", "bars"), [(1026, 40), (1282, 128), (2300, 300)])
def test_the_screen_finds_clear_partners_and_reports_true_correlations(size, bars):
    rng = np.random.default_rng(0)
    twins = np.repeat(rng.standard_normal((size // 2, bars)), 2, axis=0)
    rows = unit_rows(twins + 0.3 * rng.standard_normal(twins.shape))
    first, second, correlation = screened_partners(rows, ThreadPool(2), rng)
    assert (first != second).all()
    np.testing.assert_allclose(correlation, (rows[first] * rows[second]).sum(axis=1), atol=1e-5)
    assert len(set(first[first // 2 == second // 2])) == size
