"""Offences that are easily read as another pattern, and innocents who are easily drawn in."""

import numpy as np
import pytest

from harness.trades_markets import TradingMarket
from ringwatch.detectors.analysis import AccountSet
from tests.detectors.test_trades import analyse, names, new_detector, only

MINUTE = 1 / 390  # of a session


def plain_market(seed=0, habits=()):
    """Accounts 0 to 11 trade only as a test tells them to."""
    market = TradingMarket(seed, accounts=600, bars=80, stocks=200, habits=habits)
    market._rows = [rows[rows[:, 1] > 11] for rows in market._rows]
    return market


def occasions(market, bars):
    """For each bar: a stock that is not popular, a moment, and a size."""
    stocks, rng = market.popularity.argsort()[60:170], market.rng
    for bar in bars:
        yield bar, rng.choice(stocks), rng.uniform(0.1, 0.8), rng.integers(1000, 9000)


def cross(market, bar, seller, buyer, stock, size, moment):
    market.add(bar, np.array([seller, buyer]), stock, np.array([-size, size]), moment)


def the_finding(market):
    analysis = analyse(market.tape().snapshot())
    (finding,) = analysis.propose()
    return finding.accounts, analysis.describe(finding, ()).details


@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_circle_within_a_day_is_opposite_and_has_sides_only_if_it_is_even(size):
    market = plain_market()
    for bar, stock, moment, lot in occasions(market, range(10, 80, 4)):
        for leg in range(size):
            cross(market, bar, leg, (leg + 1) % size, stock, lot, moment + 5 * leg * MINUTE)
    accounts, details = the_finding(market)
    assert (accounts.members, accounts.pattern) == (names(range(size)), "opposite")
    assert len(accounts.sides) == (0 if size % 2 else size)
    for link in details["links"] if accounts.sides else ():
        assert accounts.sides[link["source"]] != accounts.sides[link["target"]]


@pytest.mark.parametrize("size", [2, 3, 5, 8])
@pytest.mark.parametrize(("skim", "timed"), [(0, False), (7, False), (7, True)])
def test_a_circle_among_day_traders_is_opposite_with_or_without_times(size, skim, timed):
    market = plain_market(habits=("day trading", "market making"))
    for bar, stock, moment, lot in occasions(market, range(10, 80, 4)):
        for leg in range(size):
            when = moment + 5 * leg * MINUTE
            cross(market, bar, leg, (leg + 1) % size, stock, lot - skim * leg, when)
    (finding,) = analyse(market.tape(timed).snapshot()).propose()
    assert (finding.accounts.members, finding.accounts.pattern) == (names(range(size)), "opposite")


def test_day_traders_with_sizes_of_their_own_are_together_without_times():
    market, room = plain_market(), np.arange(4)
    for bar, stock, moment, _ in occasions(market, range(10, 80, 4)):
        lots = market.rng.integers(100, 9000, 4)
        market.add(bar, room, stock, lots, moment)
        market.add(bar, room, stock, -lots, moment + 0.1)
    others = np.arange(100, 160)
    for bar in range(80):
        stocks = market.rng.integers(200, size=len(others))
        market.add(bar, others, stocks, np.array([[50], [-50]]) * others)
    (finding,) = analyse(market.tape(timed=False).snapshot()).propose()
    assert (finding.accounts.members, finding.accounts.pattern) == (names(room), "together")


def test_quiet_accounts_that_subscribe_to_the_same_flotations_are_no_ring():
    # Three of them are in two flotations, each of under a dozen accounts.
    snapshot = TradingMarket(3023, accounts=500, bars=261, stocks=500).tape(False).snapshot(154)
    assert analyse(snapshot).propose() == []


def test_a_campaign_of_two_days_in_one_week_is_found():
    market, ring = plain_market(), np.arange(10)
    stock = market.popularity.argsort()[190]
    for bar, _, moment, lot in occasions(market, [60, 62]):
        market.add(bar, ring, stock, lot, moment + market.rng.normal(0, MINUTE, len(ring)))
    snapshot = market.tape().snapshot(63)
    (finding,) = analyse(snapshot, changed_from=snapshot.time).propose()
    assert len(finding.accounts.members) > 5
    assert set(finding.accounts.members) <= set(names(ring))


def test_old_bars_are_searched_again_now_and_then():
    market, detector = plain_market(), new_detector()
    for bar, stock, moment, lot in occasions(market, range(4, 30, 4)):
        cross(market, bar, 0, 1, stock, lot, moment)
    snapshots = map(market.tape().snapshot, range(40, 80))
    found = [len(analyse(each, detector, changed_from=each.time).propose()) for each in snapshots]
    assert 1 <= sum(found) <= 2


def test_a_weekly_cross_that_turns_round_is_no_savings_plan():
    market = plain_market()
    stock = market.popularity.argsort()[130]
    for bar, _, moment, lot in occasions(market, range(10, 80, 5)):
        cross(market, bar, bar % 2, 1 - bar % 2, stock, lot, moment)
    accounts, details = the_finding(market)
    assert (accounts.members, accounts.pattern) == (names([0, 1]), "opposite")
    assert details["expected_matches"] < details["matches"] / 3


def test_where_regulars_are_bound_to_meet_the_summary_says_what_was_unlikely():
    market = plain_market()
    stock, raiders = market.popularity.argsort()[60], np.arange(8)
    for bar in range(10, 76, 4):
        lots = market.rng.integers(100, 9000, 8)
        market.add(bar, raiders, stock, lots)
        market.add(bar + 2, raiders, stock, -lots)
    evidence = analyse(market.tape(timed=False).snapshot()).compare(names(raiders)).evidence
    assert evidence.details["expected_matches"] > evidence.details["matches"] / 2
    assert "each had a chance under 1 in 20" in evidence.observation


def test_the_only_traders_in_a_thin_stock_must_meet_each_other():
    market = plain_market()
    thin = market.popularity.argmin()
    market._rows = [rows[rows[:, 2] != thin] for rows in market._rows]
    for bar, _, moment, lot in occasions(market, range(5, 80, 6)):
        cross(market, bar, *market.rng.choice(4, 2, replace=False), thin, lot, moment)
    assert analyse(market.tape().snapshot()).propose() == []


def test_a_stranger_who_met_a_wash_pair_twice_is_not_named():
    market = plain_market()
    for bar, stock, moment, lot in occasions(market, range(10, 80, 6)):
        cross(market, bar, bar % 4 // 2, 1 - bar % 4 // 2, stock, lot, moment)
    for bar, stock, moment, _ in occasions(market, range(1, 80, 9)):
        market.add(bar, 2, stock, 10 + bar, moment)
    for bar, _, moment, lot in occasions(market, [41, 43]):
        stock = market.popularity.argsort()[bar - 48]
        market.add(bar, bar % 4 // 2, stock, -lot, moment)
        market.add(bar, 2, stock, 3 * lot, moment + 0.15)
    assert the_finding(market)[0].members == names([0, 1])


def fund_orders(market):
    """Account 0 is a fund. Yields one of its orders in every third bar."""
    for turn, (bar, stock, moment, lot) in enumerate(occasions(market, np.arange(240) // 3)):
        market.add(bar, 0, stock, 100 * lot, moment)
        if bar > 15 and turn % 9 == 0:
            yield bar, stock, moment


def test_several_accounts_ahead_of_one_fund_all_lead():
    market, runners = plain_market(), np.arange(1, 4)
    for bar, stock, moment in fund_orders(market):
        early = moment - market.rng.uniform(1, 15, 3) * MINUTE
        market.add(bar, runners, stock, market.rng.integers(10, 900, 3), early)
    accounts, details = the_finding(market)
    assert accounts.sides == dict(zip(names(range(4)), ["follower"] + ["leader"] * 3, strict=True))
    links = {(link["source"], link["target"]) for link in details["links"]}
    assert links == {names([runner, 0]) for runner in runners}


def test_a_follower_who_sells_within_the_day_is_found_with_its_own_money():
    market = plain_market()
    for bar, stock, moment in fund_orders(market):
        market.add(bar, 1, stock, np.array([10, -10]), moment + np.array([0.5, 60]) * MINUTE)
    accounts, details = the_finding(market)
    assert accounts.sides == dict(zip(names([0, 1]), ["leader", "follower"], strict=True))
    trades = [trade for episode in details["episodes"] for trade in episode["trades"]]
    own = sum(t["quantity"] * t["price"] for t in trades if t["account"] == accounts.members[1])
    assert details["money"]["traded"] == pytest.approx(own, rel=1e-4)


def test_being_quick_to_the_same_news_adds_no_evidence():
    market = plain_market()
    rng, readers = market.rng, np.arange(2)
    for bar, stock, moment, _ in occasions(market, range(0, 80, 7)):
        slow = rng.choice(np.arange(12, 600), 25, replace=False)
        for who, wait in (readers, MINUTE), (slow, 60 * MINUTE):
            lots = rng.integers(10, 5000, len(who))
            market.add(bar, who, stock, lots, moment / 2 + rng.exponential(wait, len(who)))
    timed, untimed = (
        analyse(market.tape(timed).snapshot()).compare(names(readers)).log10_p
        for timed in (True, False)
    )
    assert timed == pytest.approx(untimed, abs=0.5)


def test_one_meeting_does_not_make_accounts_related():
    market = plain_market()
    market.add(30, np.arange(3), market.popularity.argmin(), 123, 0.5)
    comparison = analyse(market.tape().snapshot()).compare(names(range(3)))
    assert comparison.evidence.details["matches"] == 2
    assert comparison.log10_p == 0


def test_a_group_whose_episodes_were_all_cancelled_has_no_support():
    market = plain_market()
    for bar, stock, moment, lot in occasions(market, range(10, 80, 6)):
        cross(market, bar, 0, 1, stock, lot, moment)
    snapshot, pair = market.tape().snapshot(), AccountSet(names([0, 1]), "opposite")
    assert min(analyse(snapshot).support([pair])[0].members.values()) > 0
    cancelled = only(snapshot, lambda bar: bar.accounts != 1)
    assert max(analyse(cancelled).support([pair])[0].members.values()) < 0


def test_dealers_do_not_crowd_a_quiet_ring_out_of_a_bars_search():
    market = TradingMarket(6, accounts=2000, bars=150)
    ring, tape = market.plant("opposite", 90), market.tape()
    detector, found = new_detector(), set()
    for stop in range(135, 151):
        snapshot = tape.snapshot(stop)
        for finding in analyse(snapshot, detector, changed_from=snapshot.time).propose():
            found.update(finding.accounts.members)
    assert len(found & ring.members) >= 2
