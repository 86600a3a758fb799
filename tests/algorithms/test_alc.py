import math
from itertools import combinations

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score as ari

from ringwatch_algorithms import ALC, BootstrapALC
from ringwatch_algorithms.alc.clustering import cluster
from ringwatch_algorithms.alc.moves import bound_gains
from ringwatch_algorithms.alc.refinement import SAME_FACTOR, settle
from ringwatch_algorithms.alc.scores import unit_rows
from ringwatch_algorithms.alc.search import likelihood, may_gain
from ringwatch_algorithms.markets import nested_factor_market, one_factor_market
from tests.support import slow_alc
from tests.support.slow_alc import groups

PAPER = {"rank": False, "refine": False}
EVERY_METHOD = pytest.mark.parametrize(
    "model",
    [
        ALC(random_state=0),
        ALC(random_state=0, **PAPER),
        BootstrapALC(random_state=0),
        BootstrapALC(random_state=0, method="paper", n_resamples=200),
    ],
    ids=repr,
)


def any_market(seed):
    rng = np.random.default_rng(seed)
    return one_factor_market(
        rng.integers(2, 90),
        rng.integers(6, 60),
        n_clusters=rng.integers(1, 8),
        coupling=rng.choice([0, 0.2, 1, 5]),
        dof=4,
        random_state=rng,
    )[0]


@pytest.mark.parametrize("seed", range(12))
def test_the_search_equals_the_slow_one_from_series_and_from_a_matrix(seed):
    series = any_market(seed)
    correlations = np.corrcoef(series)
    expected = slow_alc.alc(correlations, range(len(series)))
    assert groups(cluster(unit_rows(series))) == expected
    assert groups(cluster(correlations.astype(np.float32), precomputed=True)) == expected


@pytest.mark.parametrize("seed", range(12, 24))
def test_the_paper_method_stops_only_when_no_merge_gains(seed):
    series = any_market(seed)
    model, correlations = ALC(random_state=seed, **PAPER).fit(series), np.corrcoef(series)
    found = groups(model.labels_)
    assert all(slow_alc.gain(correlations, *pair) < 1e-5 for pair in combinations(found, 2))
    scores = [slow_alc.likelihood(correlations, members) for members in found]
    assert model.likelihood_ == pytest.approx(sum(scores), rel=1e-4)
    assert all(score > 0 for score, members in zip(scores, found, strict=True) if len(members) > 1)


def test_the_bounds_never_hide_a_gain():
    rng = np.random.default_rng(0)
    for seed in range(300):
        rows = unit_rows(any_market(seed)[:12]).astype(float)
        parts = np.split(rows, [rng.integers(1, len(rows))])
        sizes, sums = [float(len(part)) for part in parts], [part.sum(axis=0) for part in parts]
        totals, total = [each @ each for each in sums], np.sum(sum(sums) ** 2)
        if min(np.divide(totals, sizes)) < 1 - 1e-6:
            continue
        gain = likelihood(sum(sizes), total) - sum(map(likelihood, sizes, totals)) - 1e-6
        assert may_gain(sum(sizes), total, *np.divide(totals, sizes), gain)
        assert gain <= -math.log(1 - (sums[0] @ sums[1]) ** 2 / math.prod(totals)) / 2


@pytest.mark.parametrize("coupling", [0, 1, 1000])
def test_the_bound_on_a_move_never_hides_a_gain(coupling):
    series = one_factor_market(3000, 20, n_clusters=2, coupling=coupling, random_state=0)[0]
    rows = unit_rows(series[np.argsort(series[:, 0])])
    parts, movers = np.split(rows[:2900], [1, 3, 10, 100, 1500]), rows[::30]
    sums = np.array([part.sum(axis=0, dtype=float) for part in parts])
    sizes, totals = np.array([float(len(part)) for part in parts]), (sums**2).sum(axis=1)
    cross, nowhere = sums @ movers.T, np.full(100, -1, np.int32)
    bounds, highest, likeliest = np.empty((6, 100), "f"), np.empty(100, "f"), nowhere.copy()
    bound_gains(cross.astype("f"), sizes, totals, np.zeros(6), nowhere, bounds, highest, likeliest)
    for (cluster_, mover), shared in np.ndenumerate(cross):
        size, total = sizes[cluster_], totals[cluster_]
        gain = likelihood(size + 1, total + 2 * shared + 1) - likelihood(size, total)
        assert gain <= 0 or gain <= bounds[cluster_, mover] + 1e-5
    np.testing.assert_array_equal(highest, bounds.max(axis=0))
    np.testing.assert_array_equal(likeliest, bounds.argmax(axis=0))


@pytest.mark.parametrize("seed", range(8))
def test_settling_raises_the_objective_until_no_move_or_merge_can(seed):
    series = any_market(seed)
    rows, correlations, prior = unit_rows(series), np.corrcoef(series), 1 / (series.shape[1] - 1)

    def value(*clusters):
        return sum(
            slow_alc.likelihood(correlations, members) + prior * math.lgamma(len(members))
            for members in clusters
            if members
        )

    start = cluster(rows)
    found = groups(settle(rows, False, start, prior))
    assert value(*found) >= value(*groups(start)) - 1e-9
    for own in found:
        for other in [*(members for members in found if members is not own), []]:
            for mover in own:
                rest = [member for member in own if member != mover]
                assert value(rest, [*other, mover]) < value(own, other) + 1e-4
            if other and np.corrcoef(rows[own].sum(0), rows[other].sum(0))[0, 1] > SAME_FACTOR:
                assert value(own + other) < value(own, other) + 1e-4


def test_the_defaults_mend_what_fat_tails_and_short_series_break():
    series, truth = one_factor_market(1000, 60, coupling=0.3, dof=2.5, random_state=1)
    assert ari(truth, ALC(random_state=0, **PAPER).fit_predict(series)) < 0.7
    assert ari(truth, ALC(random_state=0).fit_predict(series)) > 0.9


@pytest.mark.parametrize("size", [600, 2500])
def test_noise_stands_alone_and_a_ring_in_it_is_found(size):
    series = one_factor_market(size, 60, coupling=0, dof=4, random_state=2)[0]
    series[:5] += 2.5 * np.random.default_rng(0).standard_normal(60)
    found = groups(ALC(random_state=0).fit_predict(series))
    assert [members for members in found if len(members) > 1] == [[0, 1, 2, 3, 4]]


def test_rings_inside_the_sectors_of_a_large_market_stay_apart():
    series, truth = one_factor_market(2000, 120, coupling=0.3, random_state=0)
    rng = np.random.default_rng(1)
    rings = [np.flatnonzero(truth == sector)[:10].tolist() for sector in range(10)]
    for ring in rings:
        series[ring] += 0.8 * rng.standard_normal(120)
    one, three = (ALC(random_state=0, n_jobs=n).fit_predict(series) for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    assert all(ring in groups(one) for ring in rings)


def test_more_weak_clusters_than_a_shortlist_holds_are_found():
    series, truth = one_factor_market(2000, 60, n_clusters=200, coupling=0.6, random_state=0)
    assert ari(truth, ALC(random_state=0).fit_predict(series)) > 0.8


def test_a_large_market_of_copies_and_constants():
    series = np.repeat(np.random.default_rng(0).standard_normal((3, 30)), 400, axis=0)
    series[800:] = 1
    labels = ALC(random_state=0).fit_predict(series)
    assert labels.tolist() == [0] * 400 + [1] * 400 + list(range(2, 402))
    assert ALC(random_state=0).fit_predict(np.ones((900, 5))).tolist() == list(range(900))


@pytest.mark.parametrize("refine", [False, True])
def test_a_matrix_gives_what_its_series_give(refine):
    series = one_factor_market(200, 40, coupling=0.5, random_state=3)[0]
    series[7] = 1
    options = {"rank": False, "refine": refine, "max_depth": None, "random_state": 0}
    with np.errstate(invalid="ignore"):
        correlations = np.corrcoef(series)
    from_matrix = ALC(metric="precomputed", n_bars=40, **options).fit(correlations)
    from_series = ALC(**options).fit(series)
    np.testing.assert_array_equal(from_matrix.levels_, from_series.levels_)
    assert from_matrix.likelihood_ == pytest.approx(from_series.likelihood_, rel=1e-4)


def test_an_exact_matrix_needs_no_bar_count():
    truth = np.arange(40) % 4
    correlations = np.where(truth[:, None] == truth, 0.1, 0) + 0.9 * np.eye(40)
    assert ari(truth, ALC(metric="precomputed").fit_predict(correlations)) == 1


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 0, 0], [0, 1, 0]], "square"),
        ([[2, 1], [1, 2]], "diagonal"),
        ([[0, 0.5], [0.5, 0]], "diagonal"),
        ([[1, 0.5], [0.1, 1]], "symmetric"),
        ([[1, 3], [3, 1]], "between -1 and 1"),
        ([[1, np.nan], [np.nan, 1]], "NaN"),
    ],
)
def test_what_is_no_correlation_matrix_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        ALC(metric="precomputed").fit(matrix)


def test_recursion_finds_the_clusters_inside_clusters():
    outer = np.random.default_rng(0).standard_normal((3, 500))
    series, inner = one_factor_market(120, 500, n_clusters=6, coupling=0.2, random_state=1)
    sector = inner // 2
    model = ALC(max_depth=None, random_state=0).fit(series + 2 * outer[sector])
    assert ari(sector, model.labels_) == 1
    assert ari(inner, model.levels_[-1]) > 0.95
    assert len(model.levels_) == 2


@pytest.mark.parametrize("options", [{}, PAPER])
def test_each_level_only_splits_the_one_above(options):
    series, outer, _ = nested_factor_market(random_state=0)
    if options != PAPER:  # which would otherwise find nearly every depth at the top level
        series += 3 * np.random.default_rng(1).standard_normal((3, 250))[outer]
    model = ALC(max_depth=None, random_state=0, **options).fit(series)
    assert len(model.levels_) > 1
    np.testing.assert_array_equal(model.levels_[0], model.labels_)
    for above, below in zip(model.levels_, model.levels_[1:], strict=False):
        assert above.max() < below.max() == len(set(zip(above, below, strict=True))) - 1


def test_threads_do_not_change_a_large_search():
    series, truth = one_factor_market(1700, 250, coupling=0.2, random_state=0)
    one, three = (ALC(random_state=0, n_jobs=n, **PAPER).fit_predict(series) for n in (1, 3))
    np.testing.assert_array_equal(one, three)
    assert ari(truth, one) > 0.8
    assert ari(one, cluster(unit_rows(series), 0)) > 0.99


@EVERY_METHOD
def test_constant_series_stand_alone(model):
    series, truth = one_factor_market(40, 50, n_clusters=2, coupling=3, random_state=0)
    series[:3] = [[0.1], [0.1], [0]]
    series[3] = np.diff(np.arange(51) * 0.1)[np.arange(50) % 4]  # constant but for rounding
    labels = model.fit_predict(series)
    assert np.bincount(labels)[labels[:4]].tolist() == [1] * 4
    assert ari(truth[4:], labels[4:]) == 1
    assert model.fit_predict(np.ones((5, 9))).tolist() == [0, 1, 2, 3, 4]


@EVERY_METHOD
@pytest.mark.parametrize("copies", [2, 3, 150])
def test_perfectly_correlated_series_share_a_cluster(model, copies):
    rng = np.random.default_rng(0)
    series = np.repeat(rng.standard_normal((2, 30)), copies, axis=0)
    series[1::2] = 1e200 * series[1::2] + 1e199
    assert model.fit_predict(series).tolist() == [0] * copies + [1] * copies


@EVERY_METHOD
def test_tiny_and_bad_input(model):
    assert model.fit_predict([[1, 2, 4]]).tolist() == [0]
    assert model.fit_predict([[1, 2, 4, 3], [2, 4, 8, 6]]).tolist() == [0, 0]
    assert model.fit_predict([[1, 2, 4, 3], [-1, -2, -4, -3]]).tolist() == [0, 1]
    for bad, message in [
        (np.empty((0, 5)), "0 sample"),
        ([[1], [2]], "1 feature"),
        ([[1, np.nan], [1, 2]], "NaN"),
        ([[1, np.inf], [1, 2]], "infinity"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(bad)
