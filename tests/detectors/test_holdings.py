"""The holdings detector on markets whose truth is known."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array, vstack

from harness.holdings_markets import (
    START,
    account,
    analyse,
    instrument,
    plant_ring,
    sectors,
    snapshot_of,
    unrelated,
)
from ringwatch.bars import DAY
from ringwatch.detectors.analysis import AccountSet, TooLittleData
from ringwatch.detectors.holdings.groups import RowGroups
from ringwatch.detectors.holdings.market import HoldingsMarket
from ringwatch.detectors.holdings.null import rarity
from ringwatch.detectors.holdings.settings import HoldingsSettings
from ringwatch.feeds.snapshot import LeftOut
from ringwatch.reference import Account, Instrument, Reference
from ringwatch_algorithms.pool import ThreadPool

SECTORS = sectors()


@pytest.fixture
def random():
    return np.random.default_rng(0)


def run(market, known=(), reference=SECTORS, **options):
    return analyse(snapshot_of(market), reference, known, **options)


def groups(market, **options):
    """Those that would be sent."""
    return {f.accounts.members for f in run(market, **options).propose() if not f.explained_by}


def support(market, *known, **options):
    return run(market, known, **options).support(list(map(AccountSet, known)))


def staying(standing):
    return tuple(name for name, fit in standing.members.items() if fit >= 0)


def one_fund(*names):
    return replace(SECTORS, accounts=dict.fromkeys(names, Account(portfolio="fund")))


def with_rows(market, *portfolios):
    """The market with more accounts at its end, each given as {column: weight}, and their names."""
    rows = np.zeros((len(portfolios), market.shape[1]))
    for row, held in zip(rows, portfolios, strict=True):
        row[list(held)] = list(held.values())
    larger = vstack([market, csr_array(rows)]).tocsr()
    return larger, tuple(map(account, range(market.shape[0], larger.shape[0])))


def even(*spans):
    return {column: 5.0 for span in spans for column in span}


@pytest.mark.parametrize("reference", [SECTORS, Reference()], ids=["sectors", "no sectors"])
def test_each_ring_is_one_group_and_pairs_count(random, reference):
    market = unrelated(random, [10] * 3000)
    rings = {plant_ring(random, market, range(40 * k, 40 * k + k), 8) for k in (2, 3, 8, 30)}
    findings = run(market, reference=reference).propose()
    assert {finding.accounts.members for finding in findings} == rings
    by_size = sorted(findings, key=lambda finding: len(finding.accounts.members))
    assert 0 < by_size[0].margin < by_size[1].margin < by_size[2].margin < by_size[3].margin


def test_clones_do_not_shut_out_the_rest_of_their_ring(random):
    market = unrelated(random, [10] * 1000)
    ring = plant_ring(random, market, range(4), 7)
    assert groups(vstack([market, market[[0, 1]]]).tocsr()) == {
        (*ring, account(1000), account(1001))
    }


def test_popular_stocks_chain_nothing(random):
    market = unrelated(random, [10] * 2000, 60, spread=0.1)
    assert groups(market) == set()
    assert groups(market, method="paper")


def test_rare_positions_count_for_more_than_popular_ones(random):
    market = unrelated(random, [10] * 3000)
    popular = [even(range(7), range(start, start + 3)) for start in (100, 200)]
    rare = [even(range(4000, 4007), range(start, start + 3)) for start in (300, 400)]
    market, names = with_rows(market, *popular, *rare)
    assert groups(market) == {names[2:]}


def test_a_chain_of_look_alikes_is_not_one_group(random):
    chain = [even(range(3000 + 2 * step, 3010 + 2 * step)) for step in range(12)]
    market, _ = with_rows(unrelated(random, [10] * 1000), *chain)
    assert all(len(members) < 6 for members in groups(market))


@pytest.mark.parametrize("reference", [sectors(1000), Reference()], ids=["sectors", "no sectors"])
def test_sector_specialists_are_not_a_ring(random, reference):
    market = unrelated(random, [10] * 6000, 1000, specialists=0.3)
    ring = plant_ring(random, market, range(5), 8)
    assert groups(market, reference=reference) == {ring}


def test_a_ring_cannot_hide_in_a_small_sector(random):
    basket = range(4000, 4008)
    shells = {instrument(column): Instrument(sector="shells") for column in basket}
    members = [even(basket, (start, start + 1)) for start in (10, 20, 30)]
    market, ring = with_rows(unrelated(random, [10] * 3000), *members)
    assert groups(market, reference=Reference({}, {**SECTORS.instruments, **shells})) == {ring}


def test_full_portfolios_beside_short_lists(random):
    market = unrelated(random, [300] * 150 + [10] * 300 + [2] * 50, 1500, shorts=0.2)
    rings = {plant_ring(random, market, range(4), 210), plant_ring(random, market, [200, 201], 9)}
    assert groups(market) == rings


def test_the_side_of_a_position_matters(random):
    longs = even(range(2000, 2010))
    shorts = {column: -weight for column, weight in longs.items()}
    market, names = with_rows(unrelated(random, [10] * 500), longs, shorts, shorts)
    analysis = run(market)
    (finding,) = analysis.propose()
    assert finding.accounts.members == names[1:]
    position = analysis.describe(finding, ()).details["shared_positions"][0]
    assert position["weights"] == dict.fromkeys(names[1:], -5.0)


@pytest.mark.parametrize(("accounts", "size"), [(10, 2), (10, 8), (20, 8), (50, 2), (50, 40)])
def test_a_ring_in_a_tiny_market(random, accounts, size):
    market = unrelated(random, [10] * accounts)
    assert groups(market) == set()
    ring = plant_ring(random, market, range(size), 8)
    assert groups(market) == {ring}


def test_a_short_list_gives_no_group_but_can_be_compared(random):
    market = unrelated(random, [10] * 6)
    ring = plant_ring(random, market, range(2), 8)
    analysis = run(market)
    with pytest.raises(TooLittleData, match=r"only 6 can be compared.*`ringwatch compare`"):
        analysis.propose()
    assert analysis.compare(ring).log10_p < -1
    assert analysis.compare((account(3), account(4))).log10_p == 0
    alone = run(market[:2]).compare(ring)
    assert alone.log10_p is None
    assert alone.evidence.observation.startswith("They have 8 positions in common")


@pytest.mark.parametrize("instruments", [1000, 500], ids=["40 stocks each", "20 stocks each"])
def test_narrow_sectors_keep_to_the_budget_when_no_sectors_are_given(random, instruments):
    years = [unrelated(random, [10] * 500, instruments, specialists=0.3) for _ in range(40)]
    # Ten years' budget is one group, and 2 is within its chance variation.
    assert sum(len(groups(market, reference=Reference())) for market in years) <= 2
    ring = plant_ring(random, years[0], range(3), 8)
    assert groups(years[0], reference=Reference()) == {ring}


@pytest.mark.parametrize("look_alikes", [2, 12])
def test_clones_in_a_small_market_are_not_taken_for_specialists(look_alikes):
    rows = np.zeros((60, 900))
    for row in range(60):
        rows[row, 10 * row : 10 * row + 8] = 1
    rows[:4] = rows[0]
    for row in range(4, 4 + look_alikes):  # pairs that share three of eleven positions
        rows[row, 700 + 3 * (row // 2) : 703 + 3 * (row // 2)] = 1
    assert groups(csr_array(rows), reference=Reference()) == {tuple(map(account, range(4)))}


@pytest.mark.parametrize("accounts", [100, 3000])
def test_customers_with_a_few_popular_stocks_are_no_ring(random, accounts):
    for _ in range(8):
        market = unrelated(random, random.geometric(0.35, accounts).clip(1, 5), 100)
        assert groups(market, reference=Reference()) == set()


def test_a_menu_that_everyone_holds_is_no_ring(random):
    assert groups(csr_array(random.uniform(1, 2, (300, 10)))) == set()


@pytest.mark.parametrize("drift", [0, 0.2])
def test_thousands_of_clones_are_one_group_and_hide_no_other(random, drift):
    market = unrelated(random, [10] * 300)
    ring = plant_ring(random, market, range(3), 8)
    clones = market[[299] * 4000]
    clones.data *= random.lognormal(0, drift, clones.nnz)
    crowd = tuple(map(account, range(299, 4300)))
    assert groups(vstack([market, clones]).tocsr()) == {ring, crowd}


def test_a_ring_so_large_that_its_positions_are_popular(random):
    market = unrelated(random, [10] * 2000)
    ring = plant_ring(random, market, range(800), 8)
    (found,) = groups(market)
    assert set(found) <= set(ring)
    assert len(found) > 0.98 * len(ring)


@pytest.mark.parametrize(
    ("breadths", "instruments"),
    [([10] * 500, 5000), ([10] * 30, 40), ([2] * 2000, 100), ([2, 5, 20, 80] * 15, 300)],
    ids=["top ten", "few instruments", "so narrow that they repeat", "mixed breadth"],
)
def test_false_groups_keep_to_the_budget(random, breadths, instruments):
    ten_years = [unrelated(random, breadths, instruments, spread=0) for _ in range(40)]
    assert sum(len(groups(market)) for market in ten_years) <= 1


def test_the_null_keeps_popularity_and_breadth(random):
    held = unrelated(random, [4, 30, 120] * 100, 400)
    one_sector = Reference({}, dict.fromkeys(SECTORS.instruments, Instrument(sector="all")))
    null = HoldingsMarket(snapshot_of(held), one_sector, HoldingsSettings(), ThreadPool(1)).null
    columns = null.holders > 0
    row_odds = null.entry_odds[null.indptr[:-1]]
    odds = np.outer(
        row_odds, (null.column_odds * null.holders / (null.kinds - null.holders))[columns]
    )
    chances = odds / (1 + odds)
    np.testing.assert_allclose(chances.sum(axis=0), null.holders[columns], rtol=0.05)
    np.testing.assert_allclose(chances.sum(axis=1), np.diff(null.indptr), rtol=0.05)
    assert (rarity(null, 0) >= 0).all()


@pytest.mark.parametrize("size", [2, 3, 6])
def test_scores_of_chance_groups_are_bounded_by_their_tail(random, size):
    held = unrelated(random, random.integers(5, 40, 600), 200)
    market = HoldingsMarket(snapshot_of(held), SECTORS, HoldingsSettings(), ThreadPool(1))
    rows = np.concatenate([random.permutation(600) for _ in range(20 * size)])
    scores = market.scores(RowGroups(rows, np.arange(len(rows)) // size, len(rows) // size)).overlap
    for bar in 1, 3, 5:
        assert np.mean(scores >= bar) <= math.exp(-bar)


def test_the_budget_is_shared_out_over_event_time(random):
    market = unrelated(random, [10] * 500)
    plant_ring(random, market, range(3), 8)
    scan = run(market).propose()[0].margin
    strict = run(market, false_alerts_per_year=0.001).propose()[0].margin
    daily = run(market, previous_time=START - DAY).propose()[0].margin
    assert scan - strict == pytest.approx(2)
    assert scan - daily == pytest.approx(math.log10(365.25 / 4))
    assert run(market, false_alerts_per_year=1e-200).propose() == []


def test_a_known_group_stays_on_less_than_it_takes_to_form(random):
    market = unrelated(random, [10] * 1000)
    loose = [even(range(4), [900], range(start, start + 5)) for start in (1000, 2000, 3000)]
    market, ring = with_rows(market, *loose)
    assert groups(market) == set()
    assert staying(*support(market, ring)) == ring
    assert run(market).score([AccountSet(ring)])[0].margin < 0


@pytest.mark.parametrize("options", [{}, {"method": "paper", "paper_min_samples": 5}])
def test_a_known_group_lets_go_of_strangers_and_takes_in_a_newcomer(random, options):
    market = unrelated(random, [10] * 1000)
    ring = plant_ring(random, market, range(5), 10)
    strangers = account(600), account(601)
    grown, ended = support(market, (*ring[:4], account(500), "unheard of"), strangers, **options)
    assert staying(grown) == ring[:4]
    assert grown.members.keys() == {*ring[:4], account(500)}
    assert grown.candidates.keys() == {ring[4]}
    assert grown.candidates[ring[4]] >= 0
    assert (ended.members.keys(), staying(ended), ended.candidates) == ({*strangers}, (), {})


def test_a_close_pair_outlasts_many_former_members_who_hold_popular_stocks(random):
    former = [even(range(2), range(start, start + 8)) for start in range(1000, 1080, 8)]
    market, names = with_rows(
        unrelated(random, [10] * 1000), *former, *[even(range(3000, 3010))] * 2
    )
    assert staying(*support(market, names, reference=Reference())) == names[-2:]


def test_a_member_that_moves_to_a_new_ring_does_not_bring_it_into_its_old_group(random):
    old = even(range(3000, 3004), range(3100, 3106))
    moved, *others = (even(range(3000, 3000 + kept), range(3200, 3208)) for kept in (4, 3, 3))
    market, names = with_rows(unrelated(random, [10] * 1000), old, moved, *others)
    assert groups(market) == {names[1:]}
    (standing,) = support(market, names[:2], stay_within=0.4)
    assert (staying(standing), standing.candidates) == (names[:2], {})


def test_a_group_that_splits_keeps_one_part_and_the_other_scores_alone(random):
    market = unrelated(random, [10] * 1000)
    large, small = (plant_ring(random, market, rows, 8) for rows in (range(4), range(4, 7)))
    (standing,) = support(market, large + small)
    assert (staying(standing), standing.candidates) == (large, {})
    whole, part = run(market).score([AccountSet(large + small), AccountSet(small)])
    assert whole.margin < 0 < part.margin


def test_overlapping_sets_get_the_same_answers_together_as_alone(random):
    market = unrelated(random, [10] * 500, 1000, specialists=0.3)
    ring = plant_ring(random, market, range(6), 8)
    picks = (random.choice(9, random.integers(2, 7), replace=False) for _ in range(30))
    sets = [AccountSet(tuple(map(account, sorted(rows)))) for rows in picks]
    sets += [AccountSet(("not", "there")), AccountSet((ring[0], "not there"))]
    together, alone = (run(market, reference=Reference()) for _ in range(2))
    assert together.score(sets) == [alone.score([each])[0] for each in sets]
    assert together.support(sets) == [alone.support([each])[0] for each in sets]
    assert [(found.log10_p, found.margin < 0) for found in together.score(sets[-2:])] == [
        (0, True)
    ] * 2
    assert together.score([]) == together.support([]) == []


def test_share_classes_count_as_one(random):
    market = unrelated(random, [10] * 1000)
    ring = plant_ring(random, market, range(2), 8)
    (plain,) = run(market).propose()
    classes = ring[0], account(1000), account(1001)
    analysis = run(vstack([market, market[[0, 0]]]).tocsr(), reference=one_fund(*classes))
    (finding,) = analysis.propose()
    assert finding.accounts.members == (*ring, *classes[1:])
    assert finding.log10_p == plain.log10_p
    details = analysis.describe(finding, ()).details
    assert len(details["members"]) == len(details["shared_positions"][0]["weights"]) == 4
    assert analysis.compare(classes).log10_p is None
    assert analysis.nearest(classes[1])[0].account == ring[1]
    both = analysis.support([finding.accounts, AccountSet(classes)])
    assert list(map(staying, both)) == [finding.accounts.members, ()]


def test_share_classes_whose_lists_differ_are_no_group(random):
    market = unrelated(random, [10] * 1000)
    ring = plant_ring(random, market, range(3), 8)
    assert groups(market, reference=one_fund(*ring)) == set()
    assert groups(market, reference=one_fund(*ring[:2])) == {ring}
    named_after_the_first = dict.fromkeys(ring[1:], Account(portfolio=ring[0]))
    assert groups(market, reference=replace(SECTORS, accounts=named_after_the_first)) == set()


def test_a_run_is_repeatable_on_any_pool_and_supports_its_own_groups(random):
    market = unrelated(random, [10] * 3000, 300, specialists=0.3)
    for start in range(0, 600, 6):
        plant_ring(random, market, range(start, start + random.integers(2, 7)), 5 + start % 4)
    analysis = run(market, reference=Reference(), threads=1)
    alone = analysis.propose()
    assert len(alone) > 20
    assert run(market, reference=Reference(), threads=3).propose() == alone
    sets = [finding.accounts for finding in alone]
    assert analysis.score(sets) == alone
    for found, standing in zip(sets, analysis.support(sets), strict=True):
        assert (staying(standing), standing.candidates) == (found.members, {})


def test_the_papers_method_needs_three_and_ignores_rarity(random):
    market, names = with_rows(
        unrelated(random, [10] * 200), *[even(range(2))] * 3, *[even(range(4000, 4010))] * 2
    )
    assert groups(market, method="paper") == {names[:3]}


def test_an_account_that_has_sold_leaves_but_a_late_one_does_not(random):
    market, thin = with_rows(unrelated(random, [10] * 50), {7: 1.0}, {7: 1.0})
    absent = {"late": LeftOut.STALE, "shut": LeftOut.CLOSED}
    analysis = analyse(replace(snapshot_of(market), left_out=absent), SECTORS)
    assert analysis.left_out == absent | dict.fromkeys(thin, LeftOut.THIN)
    assert analysis.nearest(thin[0]) == analysis.nearest("late") == []
    sets = [AccountSet((*thin, "late", "shut")), AccountSet((account(0), "late"))]
    sold, waiting = analysis.support(sets)
    assert (sold.members.keys(), staying(sold)) == ({*thin, "shut"}, ())
    assert waiting.members == {}


@pytest.mark.parametrize("method", ["tested", "paper"])
def test_a_group_can_dissolve_when_nobody_is_left(random, method):
    names = "a", "b"
    snapshot = snapshot_of(unrelated(random, [10])[:0])
    snapshot = replace(snapshot, left_out=dict.fromkeys(names, LeftOut.CLOSED))
    analysis = analyse(snapshot, SECTORS, [names], method=method)
    assert analysis.propose() == []
    assert analysis.support([AccountSet(names)])[0].members == dict.fromkeys(names, -1)
    assert analysis.score([AccountSet(names)])[0].margin < 0


def test_nearest_accounts_and_a_comparison(random):
    market = unrelated(random, [10] * 300)
    ring = plant_ring(random, market, range(3), 8)
    analysis = run(market)
    nearest = analysis.nearest(ring[0])
    assert {neighbour.account for neighbour in nearest[:2]} == set(ring[1:])
    assert nearest[0].similarity >= nearest[1].similarity > 0.75 > nearest[2].similarity
    assert analysis.compare(ring).log10_p < analysis.propose()[0].log10_p - 5
    strangers = [analysis.compare((account(row), account(row + 1))) for row in range(4, 204, 2)]
    assert sum(pair.log10_p < math.log10(0.05) for pair in strangers) <= 5


def test_evidence(random):
    basket = range(3000, 3008)
    core = [even(basket, [0, 3100]) | {3000: 5 + step / 10} for step in range(5)]
    edge, outsider = even(basket[:7], [0, 3200, 3201]), even(basket[:5], range(3300, 3305))
    market, names = with_rows(unrelated(random, [10] * 1000), *core, edge, outsider)
    snapshot = snapshot_of(market)
    snapshot.updated[1000] -= DAY
    analysis = analyse(snapshot, SECTORS, cutoff=0.24)
    (finding,) = analysis.propose()
    observation, details, instruments = analysis.describe(finding, ())

    assert finding.accounts.members == names[:6]
    assert observation.startswith("have 8 positions in common")
    assert json.loads(json.dumps(details, allow_nan=False)) == details
    assert details["dates"] == {"start": "2021-12-30T00:00:00Z", "end": "2021-12-31T00:00:00Z"}
    assert details["distance"] < 0.1 < 0.6 < details["background_distance"]
    positions = {position["instrument"]: position for position in details["shared_positions"]}
    assert list(positions) == instruments
    assert list(positions)[-1] == instrument(0)
    assert instrument(3200) not in positions
    rare = positions[instrument(3000)]
    assert rare["holders"] == np.count_nonzero(market.indices == 3000)
    assert rare["rarity"] == round(math.log(1007 / rare["holders"]), 2)
    assert (rare["sector"], rare["weights"][names[4]]) == ("sector 0", 5.4)
    *inner, outer = details["members"]
    assert [member["role"] for member in details["members"]] == ["core"] * 5 + ["edge"]
    assert outer["account"] == names[5]
    assert all(outer[key] < member[key] for member in inner for key in ("stability", "fit"))
    assert [near["account"] for near in details["outsiders"]] == [names[6]]


def test_evidence_for_a_large_group_of_broad_portfolios_stays_short(random):
    market = unrelated(random, [80] * 100)
    analysis = run(vstack([market, market[[0] * 400]]).tocsr())
    observation, details, _ = analysis.describe(analysis.propose()[0], ())
    assert observation == "hold the same 80 positions in the same proportions"
    assert [len(position["weights"]) for position in details["shared_positions"]] == [20] * 30
    assert {(member["stability"], member["fit"]) for member in details["members"]} == {(1, 1)}
