"""The composite distance and the neighbour search, against slow and obvious versions."""

import math
from collections import defaultdict
from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from ringwatch_algorithms.duplicates import distinct_rows
from ringwatch_algorithms.pool import ThreadPool
from ringwatch_algorithms.portfolios import index, search
from ringwatch_algorithms.portfolios.distance import distance_matrix, pair_distances, prepare
from ringwatch_algorithms.portfolios.search import Overlap, neighbour_pairs


def cosine_distance(x, y):
    lengths = math.hypot(*x.values()) * math.hypot(*y.values())
    return 1 - sum(x[key] * y[key] for key in x.keys() & y.keys()) / lengths if lengths else 1


def blend(x, y, alpha):
    shared = [{key: side[key] for key in x.keys() & y.keys()} for side in (x, y)]
    return alpha * cosine_distance(x, y) + (1 - alpha) * cosine_distance(*shared)


def composite(x, y, sectors, alpha, beta):
    stocks = [{column: weight for column, weight in enumerate(row) if weight} for row in (x, y)]
    totals = [defaultdict(float), defaultdict(float)]
    for held, total in zip(stocks, totals, strict=True):
        for column, weight in held.items():
            total[sectors[column] or column, weight < 0] += weight
    return (1 - beta) * blend(*stocks, alpha) + beta * blend(*totals, alpha)


def random_book(random, accounts, instruments, breadth):
    """Skewed popularity, shorts, empty rows, and copies with a few changes."""
    odds = 1 / np.arange(1, instruments + 1)
    held = random.random((accounts, instruments)) < breadth * odds / odds.sum()
    signs = random.choice([1, -1], held.shape, p=[0.9, 0.1])
    book = held * signs * random.lognormal(0, random.uniform(0, 1), held.shape)
    for row in range(0, accounts - 1, 3):
        changed = random.random(instruments) < random.choice([0, 0.1, 0.3])
        book[row + 1] = np.where(changed, book[row + 1], book[random.integers(row + 1)])
    return book, random.choice(["", "banks", "mines", "shops"], instruments).tolist()


def assert_same_pairs(pairs, expected):
    found = pairs.first * len(expected) + pairs.second
    np.testing.assert_array_equal(np.sort(found), np.flatnonzero(np.triu(expected, 1)))


@pytest.mark.parametrize(("alpha", "beta"), [(0.5, 0.2), (1, 0), (0, 0.5), (0.3, 1)])
def test_distance_equals_the_formula(alpha, beta):
    book, sectors = random_book(np.random.default_rng(0), 30, 25, 4)
    distances = distance_matrix(prepare(book, sectors, alpha, beta))
    for one, other in combinations(range(len(book)), 2):
        expected = composite(book[one], book[other], sectors, alpha, beta)
        assert distances[one, other] == distances[other, one] == pytest.approx(expected, abs=1e-9)


def test_alpha_one_and_beta_zero_is_the_cosine_distance():
    book = np.random.default_rng(1).normal(size=(20, 6))
    distances = distance_matrix(prepare(book, alpha=1, beta=0))
    np.testing.assert_allclose(distances, cdist(book, book, "cosine"), atol=1e-9)


@pytest.mark.parametrize("unknown", [None, "", math.nan, -1])
def test_an_unknown_sector_does_not_make_strangers_alike(unknown):
    book = np.eye(4)
    distances = distance_matrix(prepare(book, [unknown, unknown, 7, 7]))
    assert distances[0, 1] == 1
    assert distances[2, 3] == pytest.approx(0.8)


def test_opposite_bets_are_further_apart_than_strangers():
    assert distance_matrix(prepare([[1, -2], [-1, 2]]))[0, 1] == pytest.approx(2)


@pytest.mark.parametrize("unit", [1e-300, 0.01, 1e300])
def test_units_do_not_matter(unit):
    assert pair_distances(prepare([[1, 2, 0], [unit, 2 * unit, 0]]), 0, 1) == 0


def test_untidy_sparse_input_is_read_and_left_alone():
    untidy = csr_array(([1.0, 0.0, 2.0, 2.0, 4.0, 1.0], [2, 1, 0, 0, 0, 2], [0, 4, 6]))
    assert pair_distances(prepare(untidy), 0, 1) == 0
    assert untidy.data.tolist() == [1, 0, 2, 2, 4, 1]
    assert untidy.indices.tolist() == [2, 1, 0, 0, 0, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: prepare([[1, math.nan]]), "NaN"),
        (lambda: prepare([1, 2]), "matrix"),
        (lambda: prepare([[1, 2]], ["banks"]), "one label for each"),
        (lambda: prepare([[1, 2]], alpha=1.5), "between 0 and 1"),
        (lambda: pair_distances(prepare([[1, 2]]), 0, 1), "out of range"),
        (lambda: neighbour_pairs(prepare([[1, 2]]), math.nan), "at least 0"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("shape", [(0, 3), (1, 3), (3, 0), (3, 3)])
def test_nothing_held_gives_no_neighbours(shape):
    assert len(neighbour_pairs(prepare(np.zeros(shape)), 0.5).first) == 0


def test_identical_rows_collapse():
    rows = prepare([[1, 2, 0], [0, 1, 0], [2, 4, 0], [2, 1, 0], [0, 9, 0]]).positions
    distinct = distinct_rows(rows)
    assert distinct.first.tolist() == [0, 1, 3]
    assert distinct.kind.tolist() == [0, 1, 0, 2, 1]
    assert distinct.counts.tolist() == [2, 2, 1]
    assert distinct_rows(rows, compare_weights=False).kind.tolist() == [0, 1, 0, 0, 1]


@pytest.mark.parametrize("seed", range(60))
def test_search_equals_brute_force(seed):
    random = np.random.default_rng(seed)
    book, sectors = random_book(random, 300, random.integers(5, 120), random.uniform(2, 14))
    alpha, beta = random.choice([0, 0.5, 0.5, 1]), random.choice([0, 0.2, 0.2, 1])
    cutoff = random.choice([0, 0.051, 0.141, 0.301, 0.601, 0.901, 2])
    portfolios = prepare(book, sectors, alpha, beta)
    distances = distance_matrix(portfolios)
    close = distances <= cutoff
    pairs = neighbour_pairs(portfolios, cutoff)
    assert_same_pairs(pairs, close)
    np.testing.assert_allclose(pairs.distance, distances[pairs.first, pairs.second], atol=1e-12)

    mass, need = random.uniform(0, 2, book.shape) * (book != 0), random.uniform(0.5, 8)
    shared = mass @ (book != 0).T
    enough = close & (np.minimum(shared, shared.T) >= need)
    pairs = neighbour_pairs(portfolios, cutoff, overlap=Overlap(mass[book != 0], need))
    assert_same_pairs(pairs, enough)


@pytest.mark.parametrize("need", [3, 5, 7])
def test_splitting_popular_lists_loses_no_pair_on_any_pool(need, monkeypatch):
    monkeypatch.setattr(index, "_POSTINGS_PER_TASK", 500)
    monkeypatch.setattr(search, "_VISITS_PER_TASK", 500)
    book, _ = random_book(np.random.default_rng(need), 1200, 150, 11)
    held = (book != 0).astype(np.float32)
    portfolios = prepare(book)
    overlap = Overlap(np.ones(np.count_nonzero(book)), need)
    alone, together = (
        neighbour_pairs(portfolios, 2, ThreadPool(threads), overlap=overlap) for threads in (1, 3)
    )
    assert_same_pairs(alone, held @ held.T >= need)
    np.testing.assert_array_equal(alone, together)


def test_most_keeps_each_rows_nearest():
    portfolios = prepare(np.random.default_rng(2).uniform(1, 2, (40, 5)))
    distances = distance_matrix(portfolios)
    expected = np.zeros(distances.shape, bool)
    for row in range(40):
        expected[row, row + 1 + distances[row, row + 1 :].argsort()[:3]] = True
    assert_same_pairs(neighbour_pairs(portfolios, 0.3, most=3), expected)


def test_the_graph_is_symmetric_and_stores_zeros():
    graph = neighbour_pairs(prepare([[1, 1], [2, 2], [1, -1]]), 0.1).graph(3)
    assert (graph.indptr.tolist(), graph.indices.tolist()) == ([0, 1, 2, 2], [1, 0])
    assert graph.data.tolist() == [0, 0]
