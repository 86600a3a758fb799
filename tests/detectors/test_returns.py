"""The returns detector on single snapshots."""

import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from harness.returns_markets import Ring, account, analyse, market, snapshot
from ringwatch.detectors.analysis import AccountSet, Context, Pattern, TooLittleData
from ringwatch.detectors.returns.correlation import sign_evidence
from ringwatch.detectors.returns.detector import ReturnsDetector
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.feeds.snapshot import LeftOut
from ringwatch_algorithms.pool import ThreadPool


def run(data, detector=None, known=(), **settings):
    detector = detector or ReturnsDetector(ReturnsSettings(**settings), ThreadPool(1))
    return detector.analyse(Context(data.time, {"returns": data}, known))


def groups(returns, **settings):
    return {finding.accounts.members for finding in analyse(returns, **settings).propose()}


def test_rings_are_found_whole_beneath_market_styles_and_sectors():
    rings = [Ring([3, 77], 0.9, 110), Ring([5, 90, 201], 0.8, 130), Ring(range(20, 29), 0.7, 150)]
    assert groups(market(0, 400, 200, rings, sectors=8)) == {ring.members for ring in rings}


@pytest.mark.parametrize("accounts", [15, 20, 60, 600])
@pytest.mark.parametrize("bars", [40, 250])
def test_a_market_with_no_ring_has_no_group(accounts, bars):
    assert not groups(market(1, accounts, bars, rough=True))


def test_the_first_run_needs_only_a_short_history():
    ring = Ring(range(6), 0.85)
    returns = market(2, 200, 40, [ring])
    with pytest.raises(TooLittleData, match="39 bars"):
        analyse(returns[:, :39])
    (finding,) = analyse(returns).propose()
    assert finding.accounts.members == ring.members
    assert finding.from_start


def test_a_history_shorter_than_the_first_run_still_runs():
    ring = Ring(range(6), 0.95)
    assert groups(market(2, 50, 25, [ring], styles=0), history=25) == {ring.members}
    with pytest.raises(ValidationError, match="min_bars cannot exceed history"):
        ReturnsSettings(history=25, min_bars=30)


@pytest.mark.parametrize("size", [3, 5, 8])
@pytest.mark.parametrize("start", [0, 140])
def test_in_twenty_accounts_a_ring_is_not_taken_for_a_factor(size, start):
    ring = Ring(range(size), 0.8, start)
    assert groups(market(3, 20, 200, [ring], styles=1)) == {ring.members}


@pytest.mark.parametrize("size", [30, 200])
@pytest.mark.parametrize("start", [0, 170])
def test_a_large_ring_is_not_taken_for_a_factor(size, start):
    ring = Ring(range(size), 0.7, start)
    (finding,) = analyse(market(4, 800, 250, [ring])).propose()
    assert ring.overlap(finding.accounts.members) > 0.95
    assert finding.from_start == (start == 0)


def test_tight_sectors_are_background_unless_asked_for():
    returns = market(5, 240, 200, sectors=8, sector_correlation=0.65)
    assert not groups(returns)
    found = groups(returns, standing_correlation=0.45)
    assert sum(len(members) > 20 for members in found) >= 4
    assert all(len({int(member[1:]) % 8 for member in members}) == 1 for members in found)


def test_duplicates_and_a_looser_outsider_are_one_group():
    returns = market(6, 100, 120, [Ring([0, 2], 0.75)], styles=1)
    returns[1], returns[11] = returns[0], 2 * returns[10] - 1e-4
    assert groups(returns) == {Ring([0, 1, 2], 1).members, Ring([10, 11], 1).members}


def test_a_market_of_share_classes_still_shows_a_ring():
    ring = Ring([0, 2, 4], 0.85, 100)
    returns = market(7, 200, 160, [ring])
    returns[1::2] = returns[::2] - 1e-5
    assert groups(returns) == {Ring(range(6), 1).members}


def test_accounts_that_say_nothing_are_left_out_with_a_reason():
    returns = market(8, 60, 120)
    returns[0:2], returns[2:4] = 1e-4, 0
    returns[4:6] = np.where(np.arange(120) % 20 == 0, returns[4], 0)
    returns[6:8] = np.where(np.arange(120) % 3 == 0, returns[6], np.nan)
    returns[8:10] = np.where(np.arange(120) > 110, returns[8], np.nan)
    returns[10:12] = np.where(np.arange(120) % 5 == 0, 3e-4, 1e-4)  # interest over weekends
    analysis = analyse(returns)
    reasons = [LeftOut.FLAT, LeftOut.FLAT, LeftOut.IDLE, LeftOut.GAPPY, LeftOut.NEW, LeftOut.IDLE]
    assert analysis.left_out == {account(row): reasons[row // 2] for row in range(12)}
    assert not analysis.propose()


@pytest.mark.parametrize("accounts", [0, 1])
def test_a_market_in_which_hardly_anyone_moves(accounts):
    returns = market(8, 12, 60)
    returns[accounts:] = 0
    analysis = analyse(returns)
    assert len(analysis.left_out) == 12 - accounts
    with pytest.raises(TooLittleData):
        analysis.propose()


@pytest.mark.parametrize("size", [0.3, 1e6])
def test_one_huge_day_in_common_relates_no_one(size):
    returns = market(9, 100, 100)
    returns[:5, -7] = size
    assert not groups(returns)


def test_equal_sizes_of_moves_with_random_signs_relate_no_one():
    returns = market(10, 300, 60)
    returns = np.repeat(returns[:30], 10, axis=0) * np.random.default_rng(0).choice(
        [-1, 1], (300, 60)
    )
    assert not groups(returns)


@pytest.mark.parametrize(("size", "bars"), [(2, 60), (4, 20)])
def test_the_evidence_of_signs_is_about_a_p_value_whatever_the_sizes(size, bars):
    rng = np.random.default_rng(size + bars)
    sizes = np.abs(rng.standard_t(3, bars) + 0.5 * rng.standard_normal((size, bars)))
    draws = (sizes * rng.choice([-1, 1], (20_000, size, bars))).astype(np.float32)
    found = np.array([sign_evidence(draw, bars, 0.3) for draw in draws])
    for chance in 0.01, 0.001:
        assert np.mean(found >= -np.log(chance)) < 1.5 * chance
    assert np.mean(found >= -np.log(0.01)) > 0.001


def test_slow_moving_accounts_are_not_related():
    returns = np.random.default_rng(11).normal(0, 1e-5, (200, 250))
    for bar in range(1, 250):
        returns[:, bar] += 0.9 * returns[:, bar - 1]
    assert not groups(returns)


def test_a_ring_of_new_accounts_is_news():
    ring = Ring(range(6), 0.85)
    returns = market(12, 200, 250, [ring])
    returns[:30, :-40] = np.nan
    (finding,) = analyse(returns).propose()
    assert (finding.accounts.members, finding.from_start) == (ring.members, False)


def test_the_bar_to_pass_follows_the_budget_and_the_bar_spacing():
    daily = snapshot(market(13, 100, 100, [Ring(range(5), 0.9)]))
    minutes = replace(daily, bars=daily.bars[0] + 60_000 * np.arange(100))

    def margin(data, budget):
        (finding,) = run(data, false_alerts_per_year=budget).propose()
        return finding.margin + finding.log10_p

    assert margin(daily, 1) - margin(daily, 0.01) == pytest.approx(2)
    assert margin(daily, 1) - margin(minutes, 1) == pytest.approx(np.log10(1440 * 7 / 5), abs=0.02)


def test_a_known_group_is_kept_on_less_than_would_form_it():
    ring = Ring(range(3), 0.45)
    returns = market(14, 300, 100, [ring])
    assert not groups(returns)
    known = [AccountSet(ring.members), AccountSet(Ring([50, 51, 52], 0).members)]
    kept, dead = analyse(returns, known).support(known)
    assert min(kept.members.values()) >= 0 > max(dead.members.values())


def test_results_do_not_depend_on_the_threads():
    returns = market(15, 1500, 90, [Ring(range(7), 0.8, 50), Ring([700, 1400], 0.9)])
    one, three = (analyse(returns, threads=threads) for threads in (1, 3))
    assert len(found := one.propose()) == 2
    assert found == three.propose()
    assert [one.describe(each, ()) for each in found] == [
        three.describe(each, ()) for each in found
    ]


def test_a_detector_that_has_run_before_answers_as_a_fresh_one_even_after_a_correction():
    whole = snapshot(market(19, 80, 130, [Ring(range(5), 0.8, 40)]))
    settings = {"history": 100}
    used = ReturnsDetector(ReturnsSettings(**settings), ThreadPool(1))
    for end in range(100, 130):
        values = whole.values[end - 100 : end].copy()
        values[50, ::2] *= -1 if end % 7 == 0 else 1
        data = replace(whole, bars=whole.bars[end - 100 : end], values=values)
        assert run(data, used).propose() == run(data, **settings).propose() != []


def test_evidence_describes_the_ring_in_plain_json():
    ring = Ring(range(25), 0.8, 100)
    analysis = analyse(market(16, 300, 160, [ring]))
    observation, details, _ = analysis.describe(*analysis.propose(), ())
    assert json.loads(json.dumps(details, allow_nan=False)) == details
    assert 50 <= details["window"]["bars"] <= 70
    assert (
        f"{details['window']['bars']} bars since {details['window']['start'][:10]}" in observation
    )
    assert details["raw_correlation"] > details["correlation"] == pytest.approx(0.75, abs=0.12)
    assert abs(details["background_correlation"]) < 0.02
    assert details["factors_removed"] >= 5
    members = details["members"]
    assert tuple(sorted(member["account"] for member in members)) == ring.members
    assert min(member["stability"] for member in members) >= 0.5
    assert {member["role"] for member in members} <= {"core", "edge"}
    assert details["outsiders"][0]["similarity"] < members[-1]["fit"]
    matrix = np.array(details["correlations"]["matrix"])
    assert matrix.shape == (20, 20)
    assert np.allclose(np.diag(matrix), 1)


def test_the_heat_map_shows_newcomers_however_loose_they_are():
    ring = Ring(range(30), 0.8)
    returns = market(16, 300, 160, [ring])
    returns[7] += market(17, 1, 160)[0] * np.nanstd(returns[7]) / 0.02
    analysis = analyse(returns)
    (finding,) = analysis.score([AccountSet(ring.members)])
    assert account(7) not in analysis.describe(finding, ()).details["correlations"]["accounts"]
    shown = analysis.describe(finding, (account(7),)).details["correlations"]["accounts"]
    assert (account(7) in shown, len(shown)) == (True, 20)


def test_nearest_names_the_closest_accounts():
    returns = market(17, 80, 100, [Ring([1, 2, 3], 0.85, opposed=1)])
    returns[9] = 0
    analysis = analyse(returns)
    nearest = dict(analysis.nearest(account(2))[:2])
    assert nearest[account(1)] < -0.6 < 0.6 < nearest[account(3)]
    assert not analysis.nearest(account(9))


def test_compare_finds_a_tie_that_is_too_weak_for_a_search():
    ring = Ring([4, 9], 0.4)
    analysis = analyse(market(20, 300, 200, [ring]))
    assert not analysis.propose()
    assert analysis.compare(ring.members).log10_p < -2


def test_compare_is_calibrated_on_strangers():
    analysis = analyse(market(21, 300, 150, rough=True))
    sets = np.random.default_rng(0).permutation(300).reshape(-1, 3)
    p_values = 10.0 ** np.array([analysis.compare(Ring(rows, 0).members).log10_p for rows in sets])
    assert np.mean(p_values < 0.1) <= 0.1
    assert p_values.min() > 1e-3


def test_compare_names_opposite_sides_and_accounts_that_it_cannot_use():
    returns = market(22, 60, 200, [Ring([0, 1], 0.8, opposed=1)])
    returns[2] = 0
    analysis = analyse(returns)
    answer = analysis.compare((account(0), account(1), account(2)))
    assert (answer.pattern, answer.log10_p < -5) == (Pattern.OPPOSITE, True)
    assert answer.evidence.details["left_out"] == {account(2): LeftOut.FLAT.sentence}
    answer = analysis.compare((account(0), account(2), "stranger"))
    assert answer.log10_p is None
    assert LeftOut.FLAT.sentence in answer.evidence.observation


def test_the_papers_method_reports_chance_clusters_too():
    returns, ring = np.random.default_rng(18).normal(0, 0.01, (100, 80)), Ring(range(5), 0.9)
    returns[:5] += 3 * returns[-1, ::-1]
    analysis = analyse(returns, method="paper", paper_resamples=200)
    first, *others = analysis.propose()
    assert (first.accounts.members, first.margin) == (ring.members, 0)
    assert len(others) > 2
    assert analysis.describe(others[-1], ()).details["window"]["bars"] == 60
    (support,) = analysis.support([AccountSet((*ring.members[:4], account(50)))])
    assert [fit >= 0 for fit in support.members.values()] == [True] * 4 + [False]
    assert support.candidates == {ring.members[4]: 0}
    assert groups(returns) == {ring.members}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_any_market_gives_plain_answers(seed):
    rng = np.random.default_rng(seed)
    accounts, bars = rng.choice([2, 3, 15, 17, 30, 70]), rng.choice([20, 41, 130])
    returns = market(seed, accounts, bars, [Ring(range(rng.integers(accounts)), 0.9)])
    damage = [
        lambda rows: returns[0],
        lambda rows: -returns[0],
        lambda rows: np.sign(rows) / 100,
        lambda rows: rows * 1e-30,
        lambda rows: np.where(rng.random(rows.shape) < 0.45, np.nan, rows),
        lambda rows: np.where(rng.random(bars) < 0.3, 0, rows),
        lambda rows: np.where(np.arange(bars) > bars - 15, np.nan, rows),
        lambda rows: np.where(rng.random(bars) < 0.1, 1e6, rows),
        lambda rows: np.arange(bars) % 2 - 0.5,
    ]
    for kind in rng.choice(len(damage), 2):
        chosen = rng.random(accounts) < rng.choice([0.2, 0.6, 1])
        returns[chosen] = damage[kind](returns[chosen])
    sets = [Ring(rng.permutation(accounts + 1)[:5], 0).members for _ in range(seed % 4)]
    known = list(map(AccountSet, sets))
    analysis = analyse(returns, known, history=int(bars), max_factors=0 if seed % 5 == 0 else 50)
    with suppress(TooLittleData):
        for finding in analysis.propose():
            assert finding.margin >= 0
            assert len({*finding.accounts.members} - analysis.left_out.keys()) > 1
            json.dumps([finding.log10_p, analysis.describe(finding, ())], allow_nan=False)
        for support in analysis.support(known):
            json.dumps([support.members, support.candidates], allow_nan=False)
        for finding in analysis.score(known):
            evidence = analysis.describe(finding, finding.accounts.members[:1])
            json.dumps([finding.log10_p, finding.margin, evidence], allow_nan=False)
    json.dumps([*map(analysis.compare, sets), analysis.nearest(account(0))], allow_nan=False)
