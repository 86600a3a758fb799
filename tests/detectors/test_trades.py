import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from harness.trades_markets import RINGS, TradingMarket, account_name
from ringwatch.detectors.analysis import AccountSet, Context, TooLittleData
from ringwatch.detectors.trades.detector import TradesDetector
from ringwatch.detectors.trades.settings import TradesSettings
from ringwatch.feeds.id_index import Ids
from ringwatch.feeds.trades.snapshot import BarTrades
from ringwatch_algorithms.pool import ThreadPool

EIGHT = np.arange(8)
KINDS = [kind for kind in RINGS if kind != "campaign"]


def new_detector():
    return TradesDetector(TradesSettings(), ThreadPool(1))


def analyse(snapshot, detector=None, inferred=None, **context):
    snapshots = {"trades": snapshot, "holdings": SimpleNamespace(inferred_trades=inferred)}
    time = (snapshot or inferred).time
    return (detector or new_detector()).analyse(Context(time, snapshots, **context))


def answers(analysis):
    findings = analysis.propose()
    supports = analysis.support([finding.accounts for finding in findings])
    return findings, supports, [analysis.describe(finding, ()) for finding in findings]


def only(snapshot, keep):
    bars = {t: BarTrades(*(c[keep(bar)] for c in bar)) for t, bar in snapshot.bars.items()}
    return replace(snapshot, bars={time: bar for time, bar in bars.items() if len(bar.accounts)})


def names(codes):
    return tuple(map(account_name, codes))


@cache
def planted():
    market = TradingMarket(3, accounts=1200, bars=200)
    rings = {kind: market.plant(kind, 40) for kind in KINDS}
    snapshot = market.tape().snapshot()
    analysis = analyse(snapshot)
    return rings, snapshot, analysis, analysis.propose()


def finding_of(kind):
    rings, _, _, findings = planted()
    (finding,) = (
        f for f in findings if len(rings[kind].members.intersection(f.accounts.members)) > 1
    )
    return finding


@cache
def small():
    market = TradingMarket(5, accounts=400, bars=90, stocks=300)
    for kind in "together", "opposite", "minutes ahead":
        market.plant(kind, 10)
    return market.tape()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_ring_is_found_once_under_its_pattern(kind):
    ring, accounts = planted()[0][kind], finding_of(kind).accounts
    assert accounts.pattern == ring.pattern
    assert len(accounts.members) >= 0.7 * len(ring.members)
    assert ring.members.issuperset(accounts.members)


def test_dormant_accounts_that_wake_for_one_stock_are_found_if_others_trade_it_too():
    market = TradingMarket(4, accounts=1200, bars=120, habits=())
    dormant, stock = market.rates.argsort()[:8], market.popularity.argsort()[-20]
    for bar, moment in zip([70, 73, 79, 82, 88], market.rng.random(5), strict=True):
        market.add(
            bar,
            dormant,
            stock,
            100 + bar * dormant,
            moment + np.linspace(0, 0.005, 8) * (-1) ** bar,
        )
    (finding,) = analyse(market.tape().snapshot()).propose()
    assert finding.accounts.members == names(sorted(dormant))


def test_nothing_else_is_found():
    assert len(planted()[3]) == len(KINDS)


@pytest.mark.parametrize("timed", [True, False])
def test_innocent_habits_are_not_rings(timed):
    assert analyse(TradingMarket(11, accounts=1200).tape(timed).snapshot()).propose() == []


def test_known_groups_are_not_proposed_again_under_any_pattern():
    _, snapshot, _, findings = planted()
    assert analyse(snapshot, known=[finding.accounts for finding in findings]).propose() == []


def test_the_evidence_shows_who_led_and_by_how_long():
    finding = finding_of("minutes ahead")
    observation, details, instruments = planted()[2].describe(finding, ())
    leader, follower = sorted(finding.accounts.sides, key=finding.accounts.sides.get, reverse=True)
    assert f"{leader} typically" in observation
    assert details["links"] == [
        {"source": leader, "target": follower, "matches": details["matches"]}
    ]
    best = details["episodes"][0]
    assert [trade["account"] for trade in best["trades"]] == [leader, follower]
    assert 0 < best["lag_seconds"] < 600
    assert best["instrument"] == instruments[0]
    assert details["matches"] > 2 * details["expected_matches"]
    json.dumps(details, allow_nan=False)


def test_the_money_is_that_of_the_episodes():
    market = TradingMarket(0, accounts=300, bars=60, stocks=300, habits=())
    snapshot = only(market.tape().snapshot(), lambda bar: bar.accounts > 1)
    times, bars = list(snapshot.bars), dict(snapshot.bars)
    for time, quantity, price in (times[10], 10, 5), (times[13], -10, 7):
        rows = [0, 1], [7, 7], [0, 0], [quantity] * 2, [price] * 2
        bars[time] = BarTrades(
            *(np.append(c, r).astype(c.dtype) for c, r in zip(bars[time], rows, strict=True))
        )
    details = analyse(replace(snapshot, bars=bars)).compare(names([0, 1])).evidence.details
    assert details["money"] == {"traded": 240, "gained": 40}


def test_the_order_of_codes_and_rows_changes_nothing():
    snapshot, rng = small().snapshot(), np.random.default_rng(0)
    accounts, instruments = (rng.permutation(n).astype(np.int32) for n in (400, 300))
    bars = {}
    for time, bar in snapshot.bars.items():
        recoded = accounts[bar.accounts], instruments[bar.instruments], *bar[2:]
        order = rng.permutation(len(bar.accounts))
        bars[time] = BarTrades(*(column[order] for column in recoded))
    shuffled = replace(
        snapshot,
        bars=bars,
        accounts=Ids.of([snapshot.accounts.names[code] for code in accounts.argsort()]),
        instruments=Ids.of([snapshot.instruments.names[code] for code in instruments.argsort()]),
    )
    expected = answers(analyse(snapshot))
    assert expected[0]
    assert answers(analyse(shuffled)) == expected


def test_a_cache_survives_sliding_corrections_late_bars_and_threads():
    whole, detector = small().snapshot(history=70), new_detector()
    times = list(whole.bars)
    without_one = replace(whole, bars={t: bar for t, bar in whole.bars.items() if t != times[40]})
    halved = only(whole, lambda bar: bar.accounts % 2 == 0).bars[times[55]]
    corrected = replace(whole, bars={**whole.bars, times[55]: halved})
    snapshots = [small().snapshot(75, 70), without_one, whole, corrected]
    expected = [answers(analyse(snapshot, changed_from=times[40])) for snapshot in snapshots]
    analyses = [analyse(snapshot, detector, changed_from=times[40]) for snapshot in snapshots]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(answers, analyses)) == expected
    assert expected[2][0]
    assert expected[2] != expected[3]


def test_fills_and_repeats_do_not_strengthen_a_finding():
    snapshot = small().snapshot()
    twice = only(snapshot, lambda bar: np.repeat(np.arange(len(bar.accounts)), 2))
    findings = analyse(snapshot).propose()
    repeated = analyse(twice).score([finding.accounts for finding in findings])
    assert [f.log10_p for f in repeated] == pytest.approx([f.log10_p for f in findings], abs=0.3)


def test_inferred_trades_count_only_for_accounts_that_send_none():
    snapshot = small().snapshot()
    ring = max((f.accounts.members for f in analyse(snapshot).propose()), key=len)
    codes = [snapshot.accounts.codes[member] for member in ring]
    assert answers(analyse(snapshot, inferred=snapshot)) == answers(analyse(snapshot))
    reported = only(snapshot, lambda bar: bar.accounts % 2 != codes[0] % 2)
    episodes = analyse(reported, inferred=snapshot).compare(ring).evidence.details["episodes"]
    marks = {(t["account"], t["inferred"]) for episode in episodes for t in episode["trades"]}
    assert marks == {(account_name(code), code % 2 == codes[0] % 2) for code in codes}


def test_without_trades_it_waits():
    with pytest.raises(TooLittleData):
        new_detector().analyse(Context(0, {}))


def support_after(*spells):
    """Of accounts 0 to 7, as a group of those in the first spell."""
    market = TradingMarket(2, accounts=600, bars=220, habits=())
    for members, start, stop in spells:
        market.plant("together", start, stop, members)
    return analyse(market.tape().snapshot()).support([AccountSet(names(spells[0][0]))])[0]


def test_a_pause_costs_no_member_its_place():
    support = support_after((EIGHT, 10, 70))
    assert len(support.members) == 8
    assert min(support.members.values()) > 0


def test_one_who_stops_coming_leaves_and_one_who_starts_may_join():
    support = support_after((EIGHT[:6], 10, 100), (EIGHT[1:7], 102, 220))
    assert [member for member, fit in support.members.items() if fit < 0] == [account_name(0)]
    assert list(support.candidates) == [account_name(6)]
    assert not support.from_start


def test_two_rings_are_not_one():
    rings, _, analysis, _ = planted()
    both = tuple(sorted(rings["together"].members | rings["hidden"].members))
    union, one = analysis.score([AccountSet(both), finding_of("together").accounts])
    assert union.margin < 0 < one.margin


def test_compare_and_nearest_tell_members_from_strangers():
    analysis, members = planted()[2], finding_of("opposite").accounts.members
    comparison = analysis.compare(members)
    assert comparison.pattern == "opposite"
    assert comparison.log10_p < finding_of("opposite").log10_p
    stranger = finding_of("hidden").accounts.members[0]
    assert analysis.compare(tuple(sorted([members[0], stranger]))).log10_p > -2
    assert analysis.compare((members[0], "nobody")).log10_p is None
    assert analysis.nearest(members[0])[0].account in members
    assert analysis.nearest("nobody") == []
