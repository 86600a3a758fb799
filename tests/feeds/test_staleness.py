import numpy as np
import pytest

from harness.scripted import finding
from ringwatch.feeds.snapshot import LeftOut
from tests.support.book import Book
from tests.support.timeline import Timeline, holdings

WEEKDAYS = [day for day in range(400) if day % 7 < 5]
OTHERS = {f"o{n}": {f"S{n}": 10, "INDEX": 20} for n in range(12)}
SIX = {f"R{n}": 5.0 + n for n in range(6)}


def daily(spells, days=30, whole=True, **settings):
    """Each spell is an account, its positions, and the first and last weekdays with its rows."""
    book = Book(**settings)
    for number, day in enumerate(WEEKDAYS[:days]):
        held = {account: each for account, each, first, last in spells if first <= number <= last}
        book.report(day, OTHERS | held, whole)
    return book


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("last_row", [5, 12, 28])
def test_positions_sold_out_of_a_daily_listing_match_nobody(whole, last_row):
    spells = [("seller", SIX, 5, last_row), ("buyer", SIX, last_row + 1, 29)]
    book = daily(spells, whole=whole)
    book.restart()
    assert set(book.snapshot().accounts) == {*OTHERS, "buyer"}
    assert book.snapshot().left_out == {"seller": LeftOut.ABSENT}
    assert book.trades() == set()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("present", "swapping", "drift"), [(0.7, 0, 0), (1, 0.6, 0), (1, 0.6, 0.02), (0.8, 0.3, 0.02)]
)
def test_sellers_are_seen_in_a_patchy_or_busy_listing(seed, present, swapping, drift):
    rng, book, compared = np.random.default_rng(seed), Book(), []
    held = {f"a{n}": [f"S{n}-{k}" for k in range(6)] for n in range(50)}
    sellers = set(list(held)[:10])
    for number, day in enumerate(WEEKDAYS[:30]):
        rows = {}
        for account, names in held.items():
            if rng.random() < swapping:
                names[rng.integers(6)] = f"N{number}"
            if rng.random() < present and (number < 18 or account not in sellers):
                rows[account] = {name: 100 * rng.lognormal(0, drift) for name in names}
        compared.append(set(book.report(day, rows).snapshot().accounts))
    assert not sellers & compared[-1]
    assert np.mean([len(accounts - sellers) for accounts in compared[5:]]) > 0.95 * 40


@pytest.mark.parametrize("every_day", [1, 6, 20])
def test_weekend_rows_hide_no_seller_and_drop_no_weekday_account(every_day):
    book, coins = Book(), {f"c{n}": {"COIN": 1, "TOKEN": 2} for n in range(every_day)}
    for day in range(30):
        seller = {"seller": SIX} if day <= 18 else {}  # until a Friday
        book.report(day, coins | (OTHERS | seller if day in WEEKDAYS else {}))
        assert book.snapshot().left_out == ({"seller": LeftOut.ABSENT} if day >= 21 else {})


def test_a_weekly_reporter_among_daily_ones_is_judged_by_its_own_habit():
    spells = [("fund", SIX, day, day) for day in (0, 5, 10)]
    assert "fund" in daily(spells, days=18).snapshot().accounts
    assert daily(spells, days=21).snapshot().left_out == {"fund": LeftOut.ABSENT}


def test_an_account_that_reports_only_at_weekends_stays_through_the_week():
    book = Book()
    for day in range(28):
        book.report(day, OTHERS if day in WEEKDAYS else {"weekender": SIX})
        assert day < 12 or not book.snapshot().left_out


def test_a_few_daily_accounts_do_not_set_the_pace_for_quarterly_ones():
    book, funds = Book(), {f"f{n}": SIX for n in range(30)}
    for day in WEEKDAYS[:140]:
        assert not book.report(day, OTHERS | ({} if day % 91 else funds)).snapshot().left_out


@pytest.mark.parametrize(("factor", "drift"), [(1.05, 0), (2, 0.02)])
def test_a_busy_feed_of_resizings_keeps_an_account_that_stops_trading(factor, drift):
    rng, book = np.random.default_rng(0), Book()
    held = {f"a{n}": SIX for n in range(30)}
    for number, day in enumerate(WEEKDAYS[:30]):
        traded = [a for a in list(held)[number > 10 :] if number == 0 or rng.random() < 0.8]
        for account in traded:
            moved = {name: size * rng.lognormal(0, drift) for name, size in held[account].items()}
            held[account] = moved | {"R0": moved["R0"] * factor ** rng.choice([-1.0, 1.0])}
        assert book.report(day, {a: held[a] for a in traded}).snapshot().size == 30


def test_it_is_seen_when_most_of_the_market_goes_into_cash_at_once():
    snapshot = daily([(f"r{n}", SIX, 0, 20) for n in range(30)]).snapshot()
    assert set(snapshot.accounts) == set(OTHERS)


@pytest.mark.parametrize(("stale_days", "compared"), [(10, False), (60, True)])
def test_a_number_of_days_is_taken_at_its_word(stale_days, compared):
    snapshot = daily([("seller", SIX, 0, 9)], stale_days=stale_days).snapshot()
    assert ("seller" in snapshot.accounts) is compared


def test_a_monthly_reporter_among_daily_ones_stays():
    book = daily([("fund", SIX, day, day) for day in (0, 21)], days=40)
    assert "fund" in book.snapshot().accounts


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("accounts", [12, 150])
@pytest.mark.parametrize("refresh_every", [5, 30, 1000])
def test_a_feed_of_changes_loses_nobody(seed, accounts, refresh_every):
    rng, book = np.random.default_rng(seed), Book()
    rates = np.append(rng.lognormal(-3, 1, accounts - 2), [1, 1])  # with two day traders
    held = {f"a{n}": {"OWN": 100, "S0": 50} for n in range(accounts)}
    for number, day in enumerate(WEEKDAYS[:70]):
        traded = [a for a, rate in zip(held, rates, strict=True) if rng.random() < rate]
        for account in traded:
            stock = f"S{number + 1}" if rng.random() < 0.7 else list(held[account])[-1]
            held[account] = {"OWN": 100, stock: rng.uniform(10, 90)}
        book.report(day, {a: held[a] for a in traded} if number % refresh_every else held)
        assert book.snapshot().size == accounts


def test_a_late_filer_stays_in_a_quarterly_feed():
    book = Book()
    for quarter in range(6):
        book.report(91 * quarter, OTHERS | {"late": SIX})
    assert "late" in book.report(91 * 6, OTHERS).snapshot().accounts
    assert book.report(91 * 7, OTHERS).snapshot().left_out == {"late": LeftOut.STALE}


def test_a_return_with_other_positions_dates_the_sale_to_the_first_missed_day():
    book = daily([("a", {"X": 5}, 3, 7), ("a", {"Y": 5}, 20, 20)])
    assert book.trades() == {f"{WEEKDAYS[8]} a sells X", f"{WEEKDAYS[20]} a buys Y"}
    late = book.report(WEEKDAYS[8], {"a": {"X": 5}}).trades()
    assert late == {f"{WEEKDAYS[9]} a sells X", f"{WEEKDAYS[20]} a buys Y"}


def test_a_branch_that_drops_out_of_the_file_has_not_traded():
    spells = [(account, SIX, first, first + 4) for account in "abc" for first in (0, 10, 20)]
    assert daily(spells).trades() == set()


def test_a_ring_in_cash_between_raids_is_not_dissolved(tmp_path):
    watch, ring, told = Timeline(tmp_path, "holdings"), dict.fromkeys("abc", SIX), []
    for number, day in enumerate(WEEKDAYS[:40]):
        raiding = 5 <= number < 10 or number >= 35
        watch.script.findings = [finding("abc")] * raiding
        told += watch.closes(holdings(day, OTHERS | (ring if raiding else {})))
    watch.close()
    assert len(told) == 1
    assert "abc" in told[0]
