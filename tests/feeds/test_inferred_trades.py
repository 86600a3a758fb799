import gzip

import numpy as np
import pytest

from ringwatch.store.database import FILE_NAME
from ringwatch.tracking.presence import Presence
from tests.support.book import Book
from tests.support.state_sample import LAST_DAY, SAMPLES
from tests.support.timeline import Timeline, holdings

HELD = {"A": 1200.0, "B": 900.0, "C": 2500.0, "D": 700.0}
TOP_TEN = {f"T{n}": 9.3 - 0.7 * n for n in range(10)}


def between(before, after, days=1):
    return Book().report(0, before).report(days, after).trades()


def drifted(positions, seed=0, spread=0.02):
    rng = np.random.default_rng(seed)
    return {name: weight * rng.lognormal(0, spread) for name, weight in positions.items()}


def percent(positions):
    return {name: 100 * weight / sum(positions.values()) for name, weight in positions.items()}


def without(positions, *names):
    return {name: weight for name, weight in positions.items() if name not in names}


UNITS = pytest.mark.parametrize("unit", [dict, drifted, lambda held: percent(drifted(held))])


@UNITS
def test_openings_closings_additions_and_cuts_are_trades(unit):
    held = HELD | {"E": 800.0, "F": 1100.0}
    after = without(held, "A") | {"B": 1800.0, "C": 1000.0, "N": 40.0}
    before = percent(held) if sum(unit(held).values()) < 101 else held
    assert between({"a": before}, {"a": unit(after)}) == {
        "1 a sells A",
        "1 a buys B",
        "1 a sells C",
        "1 a buys N",
    }


def test_quantities_are_in_the_unit_of_the_later_report():
    after = {name: weight / 1000 for name, weight in without(HELD, "A").items()} | {"B": 2.9}
    found = Book().report(0, {"a": HELD | {"E": 1.0}}).report(1, {"a": after | {"E": 0.001}})
    assert found.quantities() == pytest.approx({(1, "a", "A"): -1.2, (1, "a", "B"): 2})


def test_short_positions_are_opened_by_selling():
    after = {"A": -500, "C": -900, "D": 700, "E": 90, "F": -300}
    assert between({"a": {"A": 500, "B": -200, "C": -300, "D": 700, "E": 90}}, {"a": after}) == {
        "1 a sells A",
        "1 a buys B",
        "1 a sells C",
        "1 a sells F",
    }


def test_a_first_report_is_no_trade_but_the_one_after_an_empty_one_is():
    assert between({"a": {}}, {"a": {"X": 1}, "b": {"X": 1}}) == {"1 a buys X"}


@pytest.mark.parametrize("factor", [0.01, 0.3, 7.1, 1e6])
@pytest.mark.parametrize("size", [2, 3, 4])
def test_a_rescaling_is_no_trade(factor, size):
    held = dict(list(HELD.items())[:size])
    after = drifted({name: factor * weight for name, weight in held.items()})
    assert between({"a": held, "b": HELD}, {"a": after, "b": HELD}) == set()


def test_an_only_position_is_traded_unless_the_unit_has_changed():
    assert between({"a": {"X": 100}, "b": HELD}, {"a": {"X": 300}, "b": HELD}) == {"1 a buys X"}
    assert between({"a": {"X": 0.9}}, {"a": {"X": 90}}) == set()
    tripled = {name: 3 * weight for name, weight in HELD.items()}
    assert between({"a": {"X": 100}, "b": HELD}, {"a": {"X": 300}, "b": tripled}) == set()


@UNITS
@pytest.mark.parametrize("factor", [0.1, 0.5, 1.4, 1.5, 2, 10])
@pytest.mark.parametrize("holders", [2, 12])
def test_a_split_or_a_price_jump_is_no_trade(unit, factor, holders):
    before = {f"a{n}": drifted(HELD, n, 0.5) for n in range(holders)}
    after = {account: unit(held | {"A": factor * held["A"]}) for account, held in before.items()}
    if sum(after["a0"].values()) < 101:
        before = {account: percent(held) for account, held in before.items()}
    assert between(before, after) == set()


def test_a_price_jump_in_one_of_two_percentages_is_no_sale_of_the_other():
    assert between({"a": {"A": 50, "B": 50}}, {"a": {"A": 75, "B": 25}}) == set()


def test_a_split_is_seen_among_holders_who_report_values():
    before = dict.fromkeys("abcdefg", HELD)
    after = dict.fromkeys("ab", HELD | {"A": 2400}) | dict.fromkeys("cdefg", drifted(HELD))
    assert between(before, after) == set()


def test_a_purchase_on_the_day_of_a_split_is_a_trade():
    after = dict.fromkeys("abc", HELD | {"A": 2400}) | {"d": HELD | {"A": 7400}}
    book = Book().report(0, dict.fromkeys("abcd", HELD)).report(1, after)
    assert book.quantities() == pytest.approx({(1, "d", "A"): 5000})


def test_holders_who_add_together_are_not_taken_for_a_split():
    bought = {f"1 {account} buys A" for account in "abc"}
    doubled = dict.fromkeys("abc", HELD | {"A": 2400}) | dict.fromkeys("def", HELD)
    assert between(dict.fromkeys("abcdef", HELD), doubled) == bought
    only_holders = {"a": HELD | {"A": 2000}, "b": HELD | {"A": 3100}, "c": HELD | {"A": 5000}}
    assert between(dict.fromkeys("abc", HELD), only_holders) == bought


def test_prices_may_move_further_between_reports_that_are_further_apart():
    after = {"a": drifted(HELD) | {"A": 2100}}
    assert between({"a": HELD}, after, days=1) == {"1 a buys A"}
    assert between({"a": HELD}, after, days=91) == set()


def test_a_position_sent_alone_is_judged_by_its_own_age():
    book = Book().report(0, {"a": HELD}).report(90, {"a": {"B": 910}}, whole=False)
    assert book.report(91, {"a": {"A": 2100, "B": 1600}}, whole=False).trades() == {"91 a buys B"}


def test_rounding_is_no_trade():
    held = {"A": 40.1, "B": 30.2, "C": 20.3}
    assert between({"a": held | {"D": 0.01}}, {"a": held | {"D": 0.02}}) == set()


@pytest.mark.parametrize("days", [1, 91])
def test_slipping_off_or_onto_a_top_ten_list_is_no_trade(days):
    after = drifted(without(TOP_TEN, "T8", "T9")) | {"N": 3.4, "M": 3.1}
    assert between({"a": TOP_TEN}, {"a": after}, days) == set()


@pytest.mark.parametrize("days", [1, 91])
def test_leaving_or_entering_at_the_top_of_the_list_is_a_trade(days):
    after = drifted(without(TOP_TEN, "T0")) | {"N": 8.5}
    assert between({"a": TOP_TEN}, {"a": after}, days) == {f"{days} a sells T0", f"{days} a buys N"}


def test_a_crash_that_pushes_a_stock_off_the_list_is_no_trade():
    whole = TOP_TEN | {"X": 1.0}
    after = {"a": drifted(without(TOP_TEN, "T0")) | {"N": 2.9}}
    after |= dict.fromkeys("bc", drifted(whole | {"T0": 2.0}))
    assert between({"a": TOP_TEN, "b": whole, "c": whole}, after) == set()


def test_a_full_report_between_top_ten_lists_is_no_trade():
    full = drifted(TOP_TEN) | {f"S{n}": 2.8 - 0.1 * n for n in range(20)}
    book = Book().report(0, {"a": TOP_TEN}).report(91, {"a": full}).report(182, {"a": TOP_TEN})
    assert book.trades() == set()


def test_a_quarterly_top_ten_in_shares_does_not_show_where_it_is_cut():
    shares = {name: round(1000 * weight**3) for name, weight in TOP_TEN.items()}
    assert between({"a": shares}, {"a": without(shares, "T0") | {"N": 900_000}}, 91) == set()


def test_an_eleventh_position_shows_that_the_list_is_whole():
    book = Book().report(0, {"a": TOP_TEN}).report(1, {"a": TOP_TEN | {"N": 0.5}})
    assert book.report(2, {"a": TOP_TEN}).trades() == {"1 a buys N", "2 a sells N"}


def test_a_late_report_takes_its_place_and_a_correction_replaces_its_trades():
    book = Book().report(0, {"a": HELD}).report(2, {"a": HELD | {"N": 5}})
    assert book.trades() == {"2 a buys N"}
    assert book.report(1, {"a": HELD | {"N": 5}}).trades() == {"1 a buys N"}
    assert book.report(1, {"a": HELD | {"M": 5}}).trades() == {
        "1 a buys M",
        "2 a sells M",
        "2 a buys N",
    }
    assert book.trades(day=1) == {"1 a buys M"}


def test_late_holders_show_that_a_trade_was_a_split():
    book, split = Book().report(0, dict.fromkeys("ab", HELD)), HELD | {"A": 2400}
    assert book.report(1, {"a": split}).report(2, {"a": split}).trades() == {"1 a buys A"}
    assert book.report(1, {"b": split}).trades() == set()


def test_a_bar_is_the_same_object_until_its_trades_change():
    book = Book().report(0, dict.fromkeys("abc", HELD)).report(1, {"a": HELD | {"N": 1}})
    ((bar, first),) = book.snapshot().inferred_trades.bars.items()
    book.report(2, {"a": HELD}).report(1, {"b": HELD})
    assert book.snapshot().inferred_trades.bars[bar] is first
    book.report(1, {"c": HELD | {"N": 1}})
    assert len(book.snapshot().inferred_trades.bars[bar].accounts) == 2
    assert len(first.accounts) == 1


def test_the_window_and_its_ids_are_bounded():
    book, sizes = Book(inferred_history=20, stale_days=10), []
    for day in range(60):
        book.report(day, {"a": {f"S{day}": 1}})
        sizes.append((len(book.rows), len(book.ids[1])))
    assert sizes[30] == sizes[-1]
    assert {day for day, _, _ in book.quantities()} == set(range(40, 60))


def test_extreme_weights_give_finite_quantities():
    before = {"A": 5e-324, "B": 1e15, "C": 1e-300, "D": 1e-300, "E": 1e15}
    after = {"A": 1e15, "B": 5e-324, "C": 1e15, "D": 1e15, "N": 5e-324}
    found = Book().report(0, {"a": before}).report(1, {"a": after}).quantities()
    assert found[1, "a", "N"] > 0 > found[1, "a", "E"]
    assert np.isfinite(list(found.values())).all()


def test_the_first_report_after_an_upgrade_is_compared_with_the_stored_one(tmp_path):
    (sample,) = SAMPLES.glob("format-1*.gz")
    (tmp_path / FILE_NAME).write_bytes(gzip.decompress(sample.read_bytes()))
    watch = Timeline(tmp_path, "holdings")
    stored = watch.engine.market.views["holdings"].snapshot(2**62)
    assert stored.inferred_trades is None
    watch.closes(holdings(LAST_DAY + 1, {stored.accounts[0]: {"NEW": 1}}, whole=False))
    watch.restart()
    inferred = watch.engine.market.views["holdings"].snapshot(2**62).inferred_trades
    watch.close()
    (trades,) = inferred.bars.values()
    assert [inferred.accounts.names[code] for code in trades.accounts] == stored.accounts[:1]
    assert [inferred.instruments.names[code] for code in trades.instruments] == ["NEW"]


def test_an_account_that_sold_everything_is_still_present_through_its_trades():
    book = Book().report(0, {"a": HELD, "b": HELD}).report(1, {"a": {}, "b": HELD})
    holdings = book.snapshot()
    assert Presence([holdings], {}).gone("a")
    assert not Presence([holdings], {}, inferred=holdings.inferred_trades).gone("a")
