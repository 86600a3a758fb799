import itertools

import numpy as np
import pytest

from ringwatch_algorithms.cotrading import AHEAD, OPPOSITE, TOGETHER, Trades, TradeWindow
from ringwatch_algorithms.cotrading.episodes import STAKES, TURNOUTS, place_bets
from ringwatch_algorithms.cotrading.lists import listed
from ringwatch_algorithms.cotrading.wealth import peak
from tests.support import slow_cotrading as slow

DAY = 86_400_000


def trades_of(accounts, instruments, quantities, offsets=0):
    columns = np.broadcast_arrays(accounts, instruments, offsets, quantities, np.nan, False)
    return Trades(*map(np.array, columns, ["i4", "i4", "i4", "f4", "f4", "?"]))


def returns_of(bets):
    return bets.wins + np.log(bets.kept)


def random_bar(rng, size=40, accounts=30, instruments=20):
    quantities = rng.choice([-1, 1], size) * rng.integers(1, 500, size)
    who, what = rng.integers(accounts, size=size), rng.integers(instruments, size=size)
    return trades_of(who, what, quantities, rng.integers(20_000_000, size=size))


@pytest.mark.parametrize("pattern", [TOGETHER, AHEAD, OPPOSITE])
def test_the_bets_equal_the_slow_reference(pattern):
    rng, window, decisions = np.random.default_rng(pattern), TradeWindow(), []
    days = np.busday_offset("2024-01-01", np.arange(36)).astype(int).tolist()
    for bar, day in enumerate(days):
        who, what = rng.choice(5, 6, p=[0.05, 0.15, 0.2, 0.3, 0.3]), rng.geometric(0.12, 6)
        sides = dict(zip(zip(who, what, strict=True), rng.random(6) < 0.6, strict=True))
        rows = [slow.Decision(bar, int(i), bool(buys), int(a)) for (a, i), buys in sides.items()]
        _, instruments, buys, accounts = zip(*rows, strict=True)
        window.put(day * DAY, trades_of(accounts, instruments, np.where(buys, 100, -100)))
        decisions += rows
    reference, wins = slow.SlowMarket(decisions, days), 0
    for pair in (0, 3), (2, 1), (4, 3):
        bets = place_bets(window.market(), np.array(pair, np.int32), pattern, int(pattern == AHEAD))
        expected = reference.pair_returns(pair, pattern, STAKES[-2], TURNOUTS[-2])
        returns = returns_of(bets)
        np.testing.assert_allclose(returns[:, -2], expected, atol=1e-9)
        evidence = peak(bets.wins, bets.kept, np.ones(len(days), bool))[0]
        assert evidence == pytest.approx(slow.peak(returns.T.tolist()))
        wins += sum(won > 0 for won in expected)
    assert wins


@pytest.mark.parametrize("pattern", [TOGETHER, AHEAD, OPPOSITE])
def test_among_strangers_a_bet_returns_no_more_than_its_stake(pattern):
    rng, window = np.random.default_rng(1), TradeWindow()
    for day in range(100):
        window.put(day * DAY, random_bar(rng, 60, 40, 60))
    market, leaders = window.market(), int(pattern == AHEAD)
    pairs = (np.array(pair, np.int32) for pair in itertools.combinations(range(40), 2))
    returns = np.exp([returns_of(place_bets(market, pair, pattern, leaders)) for pair in pairs])
    assert returns.max() > 5
    assert np.all(returns.mean(axis=(0, 1)) < 1.01)


def contents(window):
    market, rows = window.market(), []
    for name, lists in ("account", market.by_account), ("key", market.by_key):
        for owner in range(len(lists.lengths)):
            records = listed(lists, owner).copy()
            records["slot"] = market.positions[records["slot"]]
            assert np.all(np.diff(records["slot"].astype(int)) >= 0)
            rows += [(name, owner, *record) for record in records.tolist()]
    return sorted(rows), market.kinds_before.tolist(), market.accounts


def test_a_window_is_the_same_however_its_bars_arrived():
    rng, window, bars = np.random.default_rng(0), TradeWindow(), {}
    for step in range(400):
        time = int(rng.integers(25)) + step // 10
        if rng.random() < 0.4:
            time = min(bars, default=0) if step % 2 else time
            window.drop(time)
            bars.pop(time, None)
        else:
            bars[time] = random_bar(rng, rng.integers(1, 80), 5 + step // 10)
            window.put(time, bars[time])
        if step % 50 == 49:
            fresh = TradeWindow()
            for time in sorted(bars):
                fresh.put(time, bars[time])
            assert contents(window) == contents(fresh)
