import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score as ari

from ringwatch_algorithms import BootstrapALC
from ringwatch_algorithms.alc.bootstrap import MOST_PAPER_SERIES, bootstrap, draw_samples
from ringwatch_algorithms.alc.consensus import average_linkage
from ringwatch_algorithms.alc.neighbourhoods import neighbourhoods
from ringwatch_algorithms.alc.partners import strongest_partners
from ringwatch_algorithms.alc.scores import unit_rows
from ringwatch_algorithms.markets import one_factor_market
from ringwatch_algorithms.pool import ThreadPool
from tests.support import slow_alc
from tests.support.slow_alc import groups


def noise_with_rings(series, bars, rings):
    rng = np.random.default_rng(0)
    market, members = rng.standard_normal((series, bars)), rng.permutation(series)[: 5 * rings]
    market[members] += 2.5 * np.repeat(rng.standard_normal((rings, bars)), 5, axis=0)
    return market, np.sort(members.reshape(rings, 5))


@pytest.mark.parametrize("seed", range(4))
def test_the_paper_method_equals_the_slow_one(seed):
    series = one_factor_market(40, 15, n_clusters=5, random_state=seed)[0]
    samples = draw_samples(np.random.default_rng(seed), 40, 14, 60)
    drawn, joined = slow_alc.pair_counts(np.corrcoef(series), samples.tolist())
    expected = connected_components(joined / np.maximum(drawn, 1) > 0.75)[1]

    model = BootstrapALC(method="paper", n_resamples=60, sample_size=14, random_state=seed)
    assert groups(model.fit_predict(series)) == groups(expected)
    assert model.n_resamples_ == 60
    mates = (expected[:, None] == expected) & ~np.eye(40, dtype=bool)
    shares = (joined * mates).sum(axis=1) / np.maximum((drawn * mates).sum(axis=1), 1)
    np.testing.assert_allclose(model.stability_, shares)


@pytest.mark.parametrize("seed", range(10))
def test_average_linkage_equals_the_slow_one(seed):
    rng = np.random.default_rng(seed)
    drawn = np.triu(rng.integers(1000, 9000, (25, 25)) * (rng.random((25, 25)) < 0.8), 1)
    joined = np.floor(drawn * rng.random(drawn.shape))
    drawn, joined = (np.float32(counts + counts.T) for counts in (drawn, joined))
    threshold = rng.uniform(0.3, 0.8)
    expected = slow_alc.average_linkage(drawn, joined, threshold)
    assert groups(average_linkage(drawn, joined, threshold)) == expected


def test_samples_hold_no_series_twice_and_cover_all_evenly():
    samples = draw_samples(np.random.default_rng(0), 100, 25, 40)
    assert all(len(set(sample)) == 25 for sample in samples)
    assert np.bincount(samples.ravel()).tolist() == [10] * 100


def test_it_recovers_short_series_and_stops_early():
    series, truth = one_factor_market(1000, 20, coupling=1.5, random_state=0)
    model = BootstrapALC(random_state=0).fit(series)
    assert ari(truth, model.labels_) > 0.85
    assert model.n_resamples_ < 2200
    assert BootstrapALC(tol=None, n_resamples=300).fit(series).n_resamples_ == 300


def test_in_a_small_universe_a_loose_member_is_less_stable():
    series, truth = one_factor_market(16, 80, n_clusters=2, coupling=4, random_state=0)
    series[0] += 1.5 * np.random.default_rng(1).standard_normal(80)
    model = BootstrapALC(random_state=0, threshold=0.1).fit(series)
    assert model.stability_.argmin() == 0
    assert model.stability_[1:].min() > 0.8
    assert ari(truth[1:], model.labels_[1:]) == 1


def test_neighbourhoods_cover_the_market_and_keep_rings_whole():
    market, rings = noise_with_rings(3000, 60, 20)
    pairs = strongest_partners(unit_rows(market), ThreadPool(), count=3)
    parts = neighbourhoods(3000, pairs, 512, np.random.default_rng(0))
    assert sorted(np.concatenate(parts)) == list(range(3000))
    assert max(map(len, parts)) < 530
    assert all(any(np.isin(ring, part).all() for part in parts) for ring in rings)


@pytest.mark.parametrize("refine", [False, True])
def test_a_large_market_gives_whole_clusters_on_any_pool(refine):
    market, rings = noise_with_rings(10, 40, 2)
    series, truth = one_factor_market(4200, 40, coupling=2, random_state=1)
    rows = unit_rows(np.vstack([market, series]))
    one, three = (bootstrap(rows, ThreadPool(n), refine=refine, n_resamples=150) for n in (1, 3))
    np.testing.assert_equal(tuple(one), tuple(three))
    assert ari(truth, one.labels[10:]) > 0.95
    assert all(ring.tolist() in groups(one.labels) for ring in rings)


def test_too_many_pairs_to_count_are_refused():
    with pytest.raises(ValueError, match="sample_size can be at most 5,000"):
        BootstrapALC(sample_size=6000).fit(np.ones((12_000, 3)))
    with pytest.raises(ValueError, match="at most 16,000 series"):
        BootstrapALC(method="paper").fit(np.ones((MOST_PAPER_SERIES + 1, 3)))


def test_no_rows_give_no_labels():
    assert bootstrap(np.empty((0, 9), np.float32), ThreadPool()).labels.tolist() == []
