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
    instrument,
    plant_ring,
    sectors,
    snapshot_of,
    unrelated,
)
from ringwatch.bars import DAY
from ringwatch.detectors.detection import Context
from ringwatch.detectors.holdings.detector import HoldingsDetector
from ringwatch.detectors.holdings.market import Market
from ringwatch.detectors.holdings.null import rarity
from ringwatch.detectors.holdings.settings import HoldingsSettings
from ringwatch.detectors.holdings.significance import score_groups
from ringwatch.feeds.snapshot import LeftOut
from ringwatch.reference import Instrument, Reference
from ringwatch_algorithms.pool import ThreadPool

SECTORS = sectors()


@pytest.fixture
def random():
    return np.random.default_rng(0)


def detect(market, known=(), reference=SECTORS, threads=1, **settings):
    detector = HoldingsDetector(HoldingsSettings(**settings), ThreadPool(threads))
    return detector.detect(snapshot_of(market), Context(known, reference=reference))


def groups(market, **options):
    return {finding.members for finding in detect(market, **options).findings}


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
    findings = detect(market, reference=reference).findings
    assert {finding.members for finding in findings} == rings
    by_size = sorted(findings, key=lambda finding: len(finding.members))
    assert 0 < by_size[0].margin < by_size[1].margin < by_size[2].margin < by_size[3].margin


def test_share_classes_do_not_shut_out_the_rest_of_their_ring(random):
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
    detection = detect(market)
    (finding,) = detection.findings
    assert finding.members == names[1:]
    position = detection.describe(finding).details["shared_positions"][0]
    assert position["weights"] == dict.fromkeys(names[1:], -5.0)


@pytest.mark.parametrize(
    ("accounts", "size"), [(3, 2), (4, 3), (5, 2), (5, 4), (10, 8), (20, 8), (50, 2), (50, 40)]
)
def test_a_ring_in_a_tiny_market(random, accounts, size):
    market = unrelated(random, [10] * accounts)
    assert groups(market) == set()
    ring = plant_ring(random, market, range(size), 8)
    assert groups(market) == {ring}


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
    null = Market.of(snapshot_of(held), one_sector, HoldingsSettings()).null
    columns = null.holders > 0
    appetite = null.appetite[null.indptr[:-1]]
    odds = np.outer(appetite, (null.pull * null.holders / (null.kinds - null.holders))[columns])
    chances = odds / (1 + odds)
    np.testing.assert_allclose(chances.sum(axis=0), null.holders[columns], rtol=0.05)
    np.testing.assert_allclose(chances.sum(axis=1), np.diff(null.indptr), rtol=0.05)
    assert (rarity(null, 0) >= 0).all()


@pytest.mark.parametrize("size", [2, 3, 6])
def test_scores_of_chance_groups_are_bounded_by_their_tail(random, size):
    held = unrelated(random, random.integers(5, 40, 600), 200)
    null = Market.of(snapshot_of(held), SECTORS, HoldingsSettings()).null
    members = np.concatenate([random.permutation(600) for _ in range(20 * size)])
    scores = score_groups(null, np.arange(0, len(members) + 1, size), members).overlap
    for bar in 1, 3, 5:
        assert np.mean(scores >= bar) <= math.exp(-bar)


def test_the_budget_is_shared_out_over_event_time(random):
    market = unrelated(random, [10] * 500)
    plant_ring(random, market, range(3), 8)
    snapshot = snapshot_of(market)

    def run(context, **settings):
        detector = HoldingsDetector(HoldingsSettings(**settings), ThreadPool(1))
        return detector.detect(snapshot, context)

    scan = run(Context()).findings[0].margin
    strict = run(Context(), false_alerts_per_year=0.001).findings[0].margin
    daily = run(Context(previous_time=START - DAY))
    assert scan - strict == pytest.approx(2)
    assert scan - daily.findings[0].margin == pytest.approx(math.log10(365.25 / 4))
    assert run(Context(previous_time=START, memo=daily.memo)).findings == daily.findings
    assert run(Context(), false_alerts_per_year=1e-200).findings == []


def test_a_known_group_stays_on_less_than_it_takes_to_form(random):
    market = unrelated(random, [10] * 1000)
    loose = [even(range(4), [900], range(start, start + 5)) for start in (1000, 2000, 3000)]
    market, ring = with_rows(market, *loose)
    assert groups(market) == set()
    (finding,) = detect(market, known=[ring]).findings
    assert finding.members == ring
    assert finding.margin < 0


def test_a_known_group_lets_go_of_strangers_and_takes_in_a_newcomer(random):
    market = unrelated(random, [10] * 1000)
    ring = plant_ring(random, market, range(5), 8)
    known = [(*ring[:4], account(500), "closed"), (account(600), account(601))]
    (finding,) = detect(market, known=known).findings
    assert finding.members == ring
    assert finding.margin > 0


def test_a_run_is_repeatable_on_any_pool_and_with_its_own_groups_known(random):
    market = unrelated(random, [10] * 3000, 300, specialists=0.3)
    for start in range(0, 600, 6):
        plant_ring(random, market, range(start, start + random.integers(2, 7)), 5 + start % 4)
    alone = detect(market, reference=Reference()).findings
    assert len(alone) > 20
    assert detect(market, reference=Reference(), threads=3).findings == alone
    known = [finding.members for finding in alone]
    assert groups(market, known=known, reference=Reference()) == set(known)
    assert len(set().union(*known)) == sum(map(len, known))


def test_the_papers_method_needs_three_and_ignores_rarity(random):
    market, names = with_rows(
        unrelated(random, [10] * 200), *[even(range(2))] * 3, *[even(range(4000, 4010))] * 2
    )
    (finding,) = detect(market, method="paper").findings
    assert finding.members == names[:3]
    assert finding.margin >= 0


def test_thin_and_absent_accounts_are_left_out(random):
    market, names = with_rows(unrelated(random, [10] * 50), {7: 1.0}, {7: 1.0})
    detector = HoldingsDetector(HoldingsSettings(), ThreadPool(1))
    snapshot = replace(snapshot_of(market), left_out={"old": LeftOut.STALE})
    detection = detector.detect(snapshot, Context())
    assert detection.left_out == {"old": LeftOut.STALE} | dict.fromkeys(names, LeftOut.THIN)
    assert detector.explain(snapshot, Context(), names[0]) == (LeftOut.THIN, [])
    assert detector.explain(snapshot, Context(), "old") == (LeftOut.STALE, [])
    assert detector.detect(snapshot_of(market[:1]), Context()) is None
    assert detector.detect(snapshot_of(market[50:]), Context([names])).findings == []
    nobody = replace(snapshot_of(market[:0]), left_out=dict.fromkeys(names, LeftOut.CLOSED))
    assert detector.detect(nobody, Context([names])).findings == []


def test_explain_names_the_nearest_accounts(random):
    market = unrelated(random, [10] * 300)
    ring = plant_ring(random, market, range(3), 8)
    detector = HoldingsDetector(HoldingsSettings(), ThreadPool(1))
    left_out, nearest = detector.explain(snapshot_of(market), Context(), ring[0])
    assert left_out is None
    assert {neighbour.account for neighbour in nearest[:2]} == set(ring[1:])
    assert nearest[0].similarity >= nearest[1].similarity > 0.75 > nearest[2].similarity


def test_evidence(random):
    basket = range(3000, 3008)
    core = [even(basket, [0, 3100]) | {3000: 5 + step / 10} for step in range(5)]
    edge, outsider = even(basket[:7], [0, 3200, 3201]), even(basket[:5], range(3300, 3305))
    market, names = with_rows(unrelated(random, [10] * 1000), *core, edge, outsider)
    snapshot = snapshot_of(market)
    snapshot.updated[1000] -= DAY
    detector = HoldingsDetector(HoldingsSettings(cutoff=0.24), ThreadPool(1))
    detection = detector.detect(snapshot, Context(reference=SECTORS))
    (finding,) = detection.findings
    observation, details = detection.describe(finding)

    assert finding.members == names[:6]
    assert observation.startswith("have 8 positions in common")
    assert json.loads(json.dumps(details, allow_nan=False)) == details
    assert details["dates"] == {"start": "2021-12-30T00:00:00Z", "end": "2021-12-31T00:00:00Z"}
    assert details["distance"] < 0.1 < 0.6 < details["background_distance"]
    positions = {position["instrument"]: position for position in details["shared_positions"]}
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
    detection = detect(vstack([market, market[[0] * 400]]).tocsr())
    observation, details = detection.describe(detection.findings[0])
    assert observation == "hold the same 80 positions in the same proportions"
    assert [len(position["weights"]) for position in details["shared_positions"]] == [20] * 30
    assert {(member["stability"], member["fit"]) for member in details["members"]} == {(1, 1)}
