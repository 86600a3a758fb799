import numpy as np
import pytest

from tests.support.book import Book
from tests.support.slow_inference import slow_trades

STOCKS = 30


def market(rng, trading=0.0, shorts=0.0):
    """Reports by account and day, with splits and changes of unit, and the true trades."""
    step = int(rng.choice([1, 3, 91]))
    prices, reports, truth = rng.lognormal(3, 0.5, STOCKS), {}, {}
    kinds = ["shares", "values", "percent", "top ten"]
    kinds = rng.choice(kinds if rng.random() < 0.5 else rng.choice(kinds, 1), 24)
    shares = np.zeros((len(kinds), STOCKS))
    for row, kind in enumerate(kinds):
        size = rng.integers(12, 20) if kind == "top ten" else rng.integers(1, 13)
        held = rng.choice(STOCKS, size, replace=False)
        shares[row, held] = rng.integers(50, 500, size) * np.where(rng.random(size) < shorts, -1, 1)
    for day in range(0, 6 * step, step):
        prices *= rng.lognormal(0, 0.01 * step**0.5, STOCKS)
        split = rng.integers(STOCKS)
        prices[split], shares[:, split] = prices[split] / 2, shares[:, split] * 2
        for row, kind in enumerate(kinds):
            for stock in np.flatnonzero(rng.random(STOCKS) < trading):
                old = shares[row, stock]
                new = old * rng.choice([0, 0.3, 1.1, 3, -shorts]) if old else rng.integers(50, 500)
                shares[row, stock], truth[day, f"a{row}", f"S{stock}"] = new, new - old
            weights = shares[row] * (1 if kind == "shares" else prices)
            if kind in ("percent", "top ten"):
                weights = 100 * weights / max(abs(weights).sum(), 1)
            if np.count_nonzero(weights) > 2 and rng.random() < 0.05:
                weights = weights * 1024
            held = np.argsort(-abs(weights))[: 10 if kind == "top ten" else STOCKS]
            positions = {f"S{stock}": float(weights[stock]) for stock in held if weights[stock]}
            reports.setdefault(f"a{row}", {})[day] = positions
    return reports, truth


def deliver(rng, reports):
    """In a new order each bar, with wrong first versions, late reports, commits and restarts."""
    book, late = Book(stale_days=500), []
    days = sorted({day for history in reports.values() for day in history})
    for day in [*days, None]:
        records, late = late, []
        for account, history in reports.items():
            if day in history:
                if rng.random() < 0.2:
                    book.send(day, {account: {"WRONG": 3.0, "S1": 1.0}})
                (late if rng.random() < 0.2 else records).append((day, account, history[day]))
        for place in rng.permutation(len(records)):
            when, account, positions = records[place]
            if rng.random() < 0.3 and (day == when):
                book.send(when, {account: {}}, offset=1)
                for name in rng.permutation(list(positions)).tolist():
                    book.send(when, {account: {name: positions[name]}}, whole=False, offset=2)
            else:
                book.send(when, {account: positions}, offset=1)
            if (pause := rng.random()) < 0.1:
                book.commit() if pause < 0.07 else book.snapshot()
            if pause < 0.04:
                book.restart()
        book.close()
    return book


def in_order(reports):
    book = Book()
    for day in sorted(reports["a0"]):
        book.report(day, {account: history[day] for account, history in reports.items()})
    return book


@pytest.mark.parametrize("seed", range(25))
def test_any_arrival_order_and_any_restart_give_the_trades_of_the_slow_reference(seed):
    rng = np.random.default_rng(seed)
    reports, _ = market(rng, trading=0.04, shorts=0.1)
    for history in reports.values():
        for day in [day for day in history if rng.random() < 0.15]:
            del history[day]
    expected = slow_trades(reports)
    assert expected
    assert deliver(rng, reports).quantities() == pytest.approx(expected, rel=1e-3)


def test_without_trading_no_two_accounts_seem_to_trade_together():
    for seed in range(40):
        reports, _ = market(np.random.default_rng(seed))
        events = [(day, stock) for day, _, stock in in_order(reports).quantities()]
        assert len(events) == len(set(events)), seed


def test_nearly_all_inferred_trades_were_made_and_on_that_side():
    right = found = 0
    for seed in range(20):
        reports, truth = market(np.random.default_rng(seed), trading=0.02)
        inferred = in_order(reports).quantities()
        right += sum(quantity * truth.get(key, 0) > 0 for key, quantity in inferred.items())
        found += len(inferred)
    assert found > 500
    assert right > 0.95 * found
