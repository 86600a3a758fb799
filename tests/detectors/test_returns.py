"""The returns detector on single snapshots."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from harness.returns_markets import Ring, account, market, snapshot
from ringwatch.detectors.detection import Context
from ringwatch.detectors.returns.detector import ReturnsDetector
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.feeds.snapshot import LeftOut
from ringwatch_algorithms.pool import ThreadPool


def detector(threads=1, **settings):
    return ReturnsDetector(ReturnsSettings(**settings), ThreadPool(threads))


def detect(returns, known=(), **settings):
    return detector(**settings).detect(snapshot(returns), Context(known))


def groups(returns, known=(), **settings):
    return {finding.members for finding in detect(returns, known, **settings).findings}


def test_rings_are_found_whole_beneath_market_styles_and_sectors():
    rings = [Ring([3, 77], 0.9, 130), Ring([5, 90, 201], 0.8, 130), Ring(range(20, 29), 0.7, 150)]
    assert groups(market(0, 400, 200, rings, sectors=8)) == {ring.members for ring in rings}


@pytest.mark.parametrize("accounts", [2, 7, 20, 60, 600])
@pytest.mark.parametrize("bars", [40, 250])
def test_a_market_with_no_ring_has_no_group(accounts, bars):
    returns = market(1, accounts, bars, rough=True)
    if accounts < 8:  # too few to tell a market from a ring, so there is none
        returns = np.random.default_rng(1).standard_t(3, returns.shape)
    assert not groups(returns)


def test_the_first_run_needs_only_a_short_history():
    ring = Ring(range(6), 0.85)
    returns = market(2, 200, 40, [ring])
    assert detect(returns[:, :39]) is None
    (finding,) = detect(returns).findings
    assert finding.members == ring.members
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
    (finding,) = detect(market(4, 800, 250, [ring])).findings
    assert ring.overlap(finding.members) > 0.97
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
    pairs = {Ring([row, row + 1], 1).members for row in range(6, 200, 2)}
    assert groups(returns) == {*pairs, Ring(range(6), 1).members}


def test_accounts_that_say_nothing_are_left_out_with_a_reason():
    returns = market(8, 60, 120)
    returns[0:2], returns[2:4] = 1e-4, 0
    returns[4:6] = np.where(np.arange(120) % 20 == 0, returns[4], 0)
    returns[6:8] = np.where(np.arange(120) % 3 == 0, returns[6], np.nan)
    returns[8:10] = np.where(np.arange(120) > 110, returns[8], np.nan)
    returns[10:12] = np.where(np.arange(120) % 5 == 0, 3e-4, 1e-4)  # interest over weekends
    detection = detect(returns)
    reasons = [LeftOut.FLAT, LeftOut.FLAT, LeftOut.IDLE, LeftOut.GAPPY, LeftOut.NEW, LeftOut.IDLE]
    assert detection.left_out == {account(row): reasons[row // 2] for row in range(12)}
    assert not detection.findings


@pytest.mark.parametrize("accounts", [0, 1])
def test_a_market_in_which_hardly_anyone_moves(accounts):
    returns = market(8, 12, 60)
    returns[accounts:] = 0
    detection = detect(returns)
    assert (detection.findings, len(detection.left_out)) == ([], 12 - accounts)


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


def test_slow_moving_accounts_are_not_related():
    assert not groups(np.cumsum(np.random.default_rng(11).normal(0, 1e-5, (200, 250)), axis=1))


def test_a_ring_of_new_accounts_is_news():
    ring = Ring(range(6), 0.85)
    returns = market(12, 200, 250, [ring])
    returns[:30, :-40] = np.nan
    (finding,) = detect(returns).findings
    assert (finding.members, finding.from_start) == (ring.members, False)


def test_the_bar_to_pass_follows_the_budget_and_the_bar_spacing():
    daily = snapshot(market(13, 100, 100, [Ring(range(5), 0.8)]))
    minutes = replace(daily, bars=daily.bars[0] + 60_000 * np.arange(100))

    def margin(data, budget):
        return detector(false_alerts_per_year=budget).detect(data, Context()).findings[0].margin

    assert margin(daily, 1) - margin(daily, 0.01) == pytest.approx(2)
    assert margin(daily, 1) - margin(minutes, 1) == pytest.approx(np.log10(1440 * 7 / 5), abs=0.02)


def test_a_known_group_is_kept_on_less_than_would_form_it():
    ring = Ring(range(3), 0.45)
    returns = market(14, 300, 100, [ring])
    assert not groups(returns)
    assert groups(returns, [ring.members, Ring([50, 51, 52], 0).members]) == {ring.members}


def test_results_do_not_depend_on_the_threads():
    data = snapshot(market(15, 1500, 90, [Ring(range(7), 0.8, 50), Ring([700, 1400], 0.9)]))
    one, three = (detector(threads).detect(data, Context()) for threads in (1, 3))
    assert len(one.findings) == 2
    assert one.findings == three.findings
    assert [*map(one.describe, one.findings)] == [*map(three.describe, three.findings)]


def test_evidence_describes_the_ring_in_plain_json():
    ring = Ring(range(25), 0.8, 100)
    detection = detect(market(16, 300, 160, [ring]))
    observation, details = detection.describe(*detection.findings)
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


def test_explain_names_the_nearest_accounts_or_the_reason():
    returns = market(17, 80, 100, [Ring([1, 2, 3], 0.85)])
    returns[9] = 0
    data, explain = snapshot(returns), detector().explain
    nearest = explain(data, Context(), account(1)).nearest
    assert {neighbour.account for neighbour in nearest[:2]} == {account(2), account(3)}
    assert explain(data, Context(), account(9)) == (LeftOut.FLAT, ())
    assert explain(snapshot(returns[:, :10]), Context(), account(1)).left_out is LeftOut.NEW


def test_the_papers_method_reports_chance_clusters_too():
    returns, ring = np.random.default_rng(18).normal(0, 0.01, (100, 80)), Ring(range(5), 0.9)
    returns[:5] += 3 * returns[-1, ::-1]
    detection = detect(returns, method="paper", paper_resamples=200)
    assert ring.members == detection.findings[0].members
    assert len(detection.findings) > 3
    assert detection.describe(detection.findings[-1]).details["window"]["bars"] == 60
    assert groups(returns) == {ring.members}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(40))
def test_any_market_gives_disjoint_groups_and_plain_evidence(seed):
    rng = np.random.default_rng(seed)
    accounts, bars = rng.choice([2, 3, 8, 9, 17, 70]), rng.choice([20, 41, 130])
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
    known = [Ring(rng.permutation(accounts + 1)[:5], 0).members for _ in range(seed % 4)]
    detection = detect(returns, known, history=int(bars))
    members = [member for finding in detection.findings for member in finding.members]
    assert len(members) == len({*members} - detection.left_out.keys())
    for finding in detection.findings:
        assert len(finding.members) > 1
        json.dumps([finding.log10_p, finding.margin, detection.describe(finding)], allow_nan=False)
