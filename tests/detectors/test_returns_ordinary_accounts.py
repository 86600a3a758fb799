"""Accounts that look related and are not, and rings that are easy to misread."""

import numpy as np
import pytest

from harness.returns_markets import (
    BARS_A_YEAR,
    Ring,
    account,
    analyse,
    business_days,
    market,
    replay,
    retail_market,
    shifting_market,
    shocks,
    snapshot,
)
from ringwatch.bars import DAY, format_time
from ringwatch.detectors.analysis import AccountSet, Context, Pattern, TooLittleData
from ringwatch.detectors.returns.detector import ReturnsDetector
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.feeds.holdings.snapshot import HoldingsSnapshot
from ringwatch.feeds.id_index import Ids
from ringwatch.feeds.trades.snapshot import BarTrades, TradesSnapshot
from ringwatch_algorithms.pool import ThreadPool


def groups(returns, **settings):
    """Those that would not be held back."""
    findings = analyse(returns, **settings).propose()
    return {finding.accounts.members for finding in findings if not finding.explained_by}


def with_feeds(returns, **feeds):
    data = snapshot(returns)
    detector = ReturnsDetector(ReturnsSettings(), ThreadPool(1))
    return detector.analyse(Context(data.time, {"returns": data, **feeds}))


def holdings_of(portfolios):
    """Equal weights in the given stock numbers, for the first accounts."""
    names, count = list(map(account, range(len(portfolios)))), sum(map(len, portfolios))
    return HoldingsSnapshot(
        time=0,
        accounts=names,
        updated=np.zeros(len(names), np.int64),
        instruments=[f"S{stock}" for stock in range(10)],
        indptr=np.cumsum([0, *map(len, portfolios)]),
        indices=np.concatenate(portfolios).astype(np.int32),
        weights=np.ones(count),
        left_out={},
    )


@pytest.mark.parametrize(
    ("bars", "breadth"), [(60, 1.5), (60, 3), (120, 1.5), (120, 6), (250, 1.5), (250, 3), (250, 6)]
)
def test_strangers_who_hold_the_same_stocks_are_no_groups(bars, breadth):
    returns, _ = retail_market(0, 800, bars, breadth=breadth)
    closest = np.corrcoef(returns[:, -30:]) - np.eye(800)
    assert np.sum(closest.max(axis=1) > 0.9) > 50
    findings = analyse(returns).propose()
    assert len(findings) < 20
    assert all(finding.explained_by for finding in findings)


def test_nor_are_they_sent_while_the_history_is_still_short():
    alerts = replay(retail_market(0, 150, 120, breadth=2, stocks=100)[0])
    assert not [alert for alert in alerts if not alert.held]


def test_nor_are_they_sent_in_a_market_of_a_few_dozen():
    """Their first ties come before the market has shown that ties pass, so a few still are."""
    markets = [retail_market(seed, 40, 200, breadth=2, stocks=150)[0] for seed in range(10, 16)]
    alerts = [alert for returns in markets for alert in replay(returns)]
    added = [alert for alert in alerts if alert.kind in ("formed", "grew", "merged")]
    assert len(added) > 30
    assert sum(not alert.held for alert in added) <= 3


@pytest.mark.parametrize(("accounts", "held"), [(25, True), (100, False)])
def test_a_new_pair_is_sent_only_where_the_market_shows_that_pairs_are_rare(accounts, held):
    returns = market(2, accounts, 160, [Ring(range(2), 0.97, 80)], styles=0)
    (finding,) = analyse(returns).propose()
    assert ("too small or too young" in (finding.explained_by or "")) == held


def test_a_small_ring_of_diversified_funds_is_sent_though_the_market_also_has_such_strangers():
    rng, customers = np.random.default_rng(0), retail_market(3, 200, 200, breadth=1.5)[0]
    own = shocks(rng, 100, 200)
    own[:4, 120:] = 0.9 * shocks(rng, 80) + 0.4 * own[:4, 120:]
    index = customers.mean(axis=0)
    funds = index * rng.uniform(0.8, 1.2, (100, 1)) + 0.15 * index.std() * own
    assert groups(np.vstack([funds, customers])) == {Ring(range(4), 1).members}


@pytest.mark.parametrize("short", [1, 30])
def test_nor_are_they_with_those_who_are_short_of_the_same_stocks(short):
    returns, _ = retail_market(2, 300, 200, breadth=1.5, stocks=100)
    returns[:short] *= -1
    assert not groups(returns)


def test_among_them_a_large_new_ring_and_opposite_sides_still_show():
    returns, _ = retail_market(1, 800, 200)
    rng = np.random.default_rng(0)
    returns[:20, -40:] = 0.02 * (shocks(rng, 40) + 0.3 * shocks(rng, 20, 40))
    returns[20, -80:] = 0.03 * shocks(rng, 80)
    returns[21, -80:] = -returns[20, -80:] + 0.003 * shocks(rng, 80)
    assert groups(returns) == {Ring(range(20), 1).members, Ring([20, 21], 1).members}


@pytest.mark.parametrize(("size", "start"), [(5, 140), (14, 0)])
def test_a_ring_that_such_strangers_could_be_is_held_back_and_not_lost(size, start):
    ring = Ring(range(size), 0.9, start)
    returns = np.vstack([market(1, 150, 200, [ring]), retail_market(1, 150, 200, breadth=1.5)[0]])
    (finding,) = (f for f in analyse(returns).propose() if f.accounts.members == ring.members)
    assert "holders of one stock" in finding.explained_by


def test_holders_of_one_stock_each_who_never_sell_are_no_groups():
    rng = np.random.default_rng(0)
    stocks = market(0, 100, 160, sectors=10, sector_correlation=0.5)
    assert not groups(stocks[rng.geometric(0.04, 200) % 100] * rng.uniform(0.7, 1, (200, 1)))


def test_steady_large_gains_are_not_taken_for_interest():
    rng, returns = np.random.default_rng(1), market(1, 60, 160)
    returns[:5, -40:] = 0.02 * rng.lognormal(0, 0.4, 40) * rng.lognormal(0, 0.1, (5, 40))
    assert groups(returns) == {Ring(range(5), 1).members}


def test_a_ring_that_trades_only_every_other_day_is_found():
    ring = Ring(range(5), 0.9)
    returns = market(1, 60, 160, [ring], styles=1)
    returns[:5, ::2] = 0
    assert groups(returns) == {ring.members}


@pytest.mark.parametrize("seed", range(3))
def test_when_every_sector_grows_volatile_none_is_a_ring(seed):
    rng = np.random.default_rng(seed)
    sectors = 0.4 * shocks(rng, 8, 200) * np.where(np.arange(200) < 140, 1, 3.5)
    assert not groups(0.01 * (shocks(rng, 200) + sectors.repeat(20, 0) + shocks(rng, 160, 200)))


def test_the_stock_that_explains_a_group_is_named():
    returns = market(2, 100, 120, [Ring(range(3), 0.8, 50)])
    analysis = with_feeds(returns, holdings=holdings_of([[4], [4], [2, 4]]))
    (finding,) = analysis.propose()
    assert finding.explained_by == "they all hold S4"
    assert analysis.describe(finding, ()).instruments == ["S4"]
    assert analysis.compare(finding.accounts.members).explained_by == "they all hold S4"


@pytest.mark.parametrize("portfolios", [[[1], [2], [3]], [list(range(8))] * 3])
def test_other_stocks_or_a_whole_copied_portfolio_explain_nothing(portfolios):
    returns = market(2, 100, 120, [Ring(range(3), 0.8, 50)])
    (finding,) = with_feeds(returns, holdings=holdings_of(portfolios)).propose()
    assert finding.explained_by is None


@pytest.mark.parametrize(("sold", "reason"), [(0, "they all hold S4"), (10, None)])
def test_trades_show_the_stock_if_it_is_still_held(sold, reason):
    def bar(quantity):
        accounts, zeros = np.arange(3, dtype=np.int32), np.zeros(3, np.int32)
        return BarTrades(accounts, zeros, zeros, np.full(3, quantity), np.full(3, np.nan))

    bars = {0: bar(10.0)} | ({DAY: bar(-10.0)} if sold else {})
    trades = TradesSnapshot(DAY, Ids.of(list(map(account, range(3)))), Ids.of(["S4"]), bars)
    (finding,) = with_feeds(market(2, 100, 120, [Ring(range(3), 0.8, 50)]), trades=trades).propose()
    assert finding.explained_by == reason


@pytest.mark.parametrize("ago", [10, 16, 25, 60, 100])
@pytest.mark.parametrize("change", ["quiet", "geared", "short", "other style"])
def test_accounts_that_change_their_exposure_together_are_no_ring(change, ago):
    rng = np.random.default_rng(ago)
    factors, own = shocks(rng, 3, 160), 0.4 * shocks(rng, 40, 160)
    returns = factors[0] + rng.normal(0, 0.5, (40, 2)) @ factors[1:] + own
    changed = {
        "quiet": 0.01 * own[:5],
        "geared": 5 * returns[:5],
        "short": own[:5] - factors[0],
        "other style": returns[:5] + 2 * factors[1],
    }
    returns[:5, -ago:] = changed[change][:, -ago:]
    assert not groups(0.01 * returns)


def factor_funds(seed, accounts, bars):
    """What the factors give each fund, and its own noise."""
    rng = np.random.default_rng(seed)
    exposures = np.hstack([rng.normal(1, 0.3, (accounts, 1)), rng.normal(0, 0.5, (accounts, 2))])
    return 0.01 * exposures @ shocks(rng, 3, bars), 0.006 * shocks(rng, accounts, bars)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("times", [3, -1])
def test_nor_are_funds_that_gear_only_their_factors_at_any_later_bar(times, seed):
    common, own = factor_funds(seed, 80, 220)
    common[:5, 170:] *= times
    geared = set(Ring(range(5), 1).members)
    alerts = replay(common + own, first_run=170)
    assert all(len(geared.intersection(alert.data["members"])) < 2 for alert in alerts)


def test_a_fund_that_turns_to_mirror_another_is_found_though_its_exposures_turn_too():
    found = 0
    for seed in range(6):
        common, own = factor_funds(seed, 100, 200)
        returns = common + own
        returns[1, 120:] = 0.15 * own[1, 120:] - returns[0, 120:]
        found += groups(returns) == {(account(0), account(1))}
    assert found >= 4


@pytest.mark.parametrize("kept", [0, 5, 20])
def test_new_ids_for_the_accounts_relate_no_one(kept):
    old = sum(factor_funds(kept, 50, 220))
    new = old[kept:].copy()
    old[kept:, 130:] = new[:, :130] = np.nan
    assert not replay(np.vstack([old, new]), first_run=120)


def test_a_market_that_has_long_stood_still_has_too_little_data():
    returns = market(0, 30, 200)
    returns[:, 110:] = 0
    with pytest.raises(TooLittleData, match="for 0 of the accounts"):
        analyse(returns).propose()


def test_a_ring_whose_members_go_quiet_ends():
    returns = market(3, 60, 200, [Ring(range(5), 0.85, 80, 130)], styles=1)
    returns[:5, 130:] = 1e-5 * shocks(np.random.default_rng(0), 5, 70)
    alerts = replay(returns, first_run=90)
    assert (alerts[0].kind, alerts[-1].kind) == ("formed", "dissolved")
    assert 130 < alerts[-1].bar < 175


@pytest.mark.parametrize("noise", [0, 0.05, 0.3, 0.8])
def test_funds_that_accrue_by_the_calendar_day_are_no_ring(noise):
    rng, returns = np.random.default_rng(4), market(4, 60, 200)
    days = np.diff(business_days(201))[:200] / DAY
    rates = np.linspace(1, 1.3, 200) * rng.uniform(5e-5, 1e-4, (8, 1))
    returns[:8] = rates * (np.roll(days, 1) + noise * shocks(rng, 8, 200))
    assert np.corrcoef(returns[:8]).min() > 0.3
    assert not groups(returns)


def test_returns_that_only_span_the_same_gaps_are_no_ring():
    returns = market(5, 60, 250)
    weekly = np.nansum(returns[:6].reshape(6, -1, 5), axis=2)
    returns[:6] = 0
    returns[:6, 4::5] = weekly
    assert not groups(returns)


@pytest.mark.parametrize("accounts", [2, 5, 14])
def test_a_short_list_gets_no_group_and_is_told_why(accounts):
    analysis = analyse(market(6, accounts, 200))
    with pytest.raises(TooLittleData, match=f"for {accounts} of the accounts.*ringwatch compare"):
        analysis.propose()
    assert analysis.compare((account(0), account(1))).log10_p is None


def test_a_short_list_of_residuals_needs_no_market():
    returns = 0.01 * shocks(np.random.default_rng(7), 5, 200)
    returns[1] += 2 * returns[0]
    assert groups(returns, max_factors=0) == {(account(0), account(1))}


@pytest.mark.parametrize("start", [30, 75, 160])
@pytest.mark.parametrize("before", [0, 0.3])
def test_a_ring_is_dated_from_its_change_point(start, before):
    rings = [Ring(range(5), before, 0, start), Ring(range(5), 0.9, start)]
    analysis = analyse(market(8, 100, 220, rings))
    (finding,) = analysis.propose()
    observation, details, _ = analysis.describe(finding, ())
    assert not finding.from_start
    assert abs(220 - details["window"]["bars"] - start) <= 5
    earliest, latest = details["onset"]["earliest"], details["onset"]["latest"]
    early, late = (format_time(int(business_days(220)[start + n])) for n in (-2, 2))
    assert earliest <= late
    assert early <= latest
    assert details["window"]["start"][:10] in observation


def test_a_ring_that_was_always_there_has_no_onset():
    analysis = analyse(market(8, 100, 220, [Ring(range(5), 0.9)]))
    (finding,) = analysis.propose()
    assert finding.from_start
    assert analysis.describe(finding, ()).details["onset"] is None


@pytest.mark.parametrize("left_with", [0.0, 0.3, "cash"])
def test_a_member_that_sells_out_leaves_within_two_months(left_with):
    returns = market(9, 60, 190, [Ring(range(4), 0.95)], styles=0)
    own = market(10, 1, 190, styles=0)[0]
    own *= np.nanstd(returns[0]) / np.nanstd(own)
    returns[0, 130:] = 0 if left_with == "cash" else (left_with * returns[0] + own)[130:]
    _, shrank = replay(returns, first_run=120)
    assert (shrank.kind, shrank.data["left"]) == ("shrank", [account(0)])
    assert shrank.bar < 130 + 43


@pytest.mark.parametrize("interest", [0, 1e-4])
def test_a_ring_that_sits_in_cash_between_raids_stays_one_group(interest):
    returns = market(11, 60, 230, [Ring(range(4), 0.93, 60)], styles=1)
    returns[:4, 110:160] = returns[:4, 178:215] = interest
    alerts = replay(returns, first_run=70)
    assert [(alert.kind, len(alert.data["members"])) for alert in alerts] == [("formed", 4)]


def test_a_ring_that_stays_in_cash_ends():
    returns = market(11, 60, 200, [Ring(range(4), 0.93)], styles=1)
    returns[:4, 100:] = 0
    assert [alert.kind for alert in replay(returns, first_run=90)] == ["existing", "dissolved"]


@pytest.mark.parametrize(("size", "opposed"), [(2, 1), (6, 3), (6, 1)])
def test_opposite_sides_are_found_and_named(size, opposed):
    ring = Ring(range(size), 0.9, 100, opposed=opposed)
    analysis = analyse(market(12, 200, 160, [ring]))
    (finding,) = analysis.propose()
    sides = dict(zip(ring.members, "a" * opposed + "b" * (size - opposed), strict=True))
    assert finding.accounts == AccountSet(ring.members, Pattern.OPPOSITE, sides)
    assert analysis.score([AccountSet(ring.members)]) == [finding]
    assert "opposite sides" in analysis.describe(finding, ()).observation


def test_an_account_that_joins_on_the_other_side_makes_the_pattern_opposite():
    rings = [Ring(range(1, 5), 0.85, 0, 90), Ring(range(5), 0.85, 90, opposed=1)]
    existing, grew = replay(market(13, 60, 150, rings, styles=1), first_run=85)
    assert (existing.data["pattern"], grew.data["pattern"]) == ("together", "opposite")
    assert [member for member, side in grew.data["sides"].items() if side == "b"] == [account(0)]


def test_the_bootstrap_keeps_a_mere_follower_out_of_the_first_alert():
    """One outsider shares some of each ring's moves, as one that holds some of its stock does."""
    named = {0.5: 0, 1e-9: 0}
    for seed in range(8):
        ring = Ring(range(5), 0.92, 90)
        returns = market(seed, 100, 150, [ring], styles=0)
        scaled = returns / np.nanstd(returns, axis=1, keepdims=True)
        returns[50, 90:] = 0.01 * (0.65 * scaled[0] + 0.8 * scaled[50])[90:]
        for least in named:
            (members,) = groups(returns, min_stability=least)
            assert set(members) - {account(50)} == set(ring.members)
            named[least] += account(50) in members
    assert named[1e-9] >= 6
    assert named[0.5] <= 2


@pytest.mark.parametrize(
    "returns",
    [market(14, 200, 360, rough=True), shifting_market(14, 100, 360), market(14, 20, 360)],
    ids=["rough", "shifting", "small"],
)
def test_false_alerts_keep_to_the_budget(returns):
    """A year at a budget of 10. A test that was ten times too lax would fail this."""
    alerts = replay(returns, first_run=360 - round(BARS_A_YEAR), false_alerts_per_year=10)
    assert sum(alert.kind in ("formed", "existing", "grew", "merged") for alert in alerts) <= 10
