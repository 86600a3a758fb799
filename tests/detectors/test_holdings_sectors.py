"""A narrow sector's funds are never sent as a ring, and a ring is not taken for a sector."""

import numpy as np
import pytest
from scipy.sparse import csr_array, vstack

from harness.holdings_markets import (
    account,
    analyse,
    narrow_sectors,
    plant_ring,
    sectors,
    snapshot_of,
    unrelated,
)
from ringwatch.reference import Reference

NOT_GIVEN = Reference()


@pytest.fixture
def random():
    return np.random.default_rng(0)


def sent(market, reference=NOT_GIVEN):
    findings = analyse(snapshot_of(market), reference).propose()
    return {found.accounts.members for found in findings if not found.explained_by}


def with_one_sector(random, accounts, funds):
    """The first accounts are the funds of the market's only sector, which has 12 stocks."""
    own = narrow_sectors(random, funds, 12, count=1, funds=1)
    own.resize(funds, 600)
    return vstack([own, narrow_sectors(random, accounts - funds, funds=0)]).tocsr()


@pytest.mark.parametrize(
    ("accounts", "stocks", "funds", "quarters"),
    [
        (300, 15, 0.3, 40),
        (300, 12, 0.3, 40),
        (100, 15, 0.3, 40),
        (150, 25, 0.5, 40),
        (1000, 15, 0.05, 20),
        (3000, 12, 0.3, 5),
    ],
)
def test_unnamed_sectors_keep_to_the_budget(random, accounts, stocks, funds, quarters):
    markets = (narrow_sectors(random, accounts, stocks, funds=funds) for _ in range(quarters))
    assert sum(len(sent(market)) for market in markets) <= 1


def test_named_sectors_keep_to_the_budget_however_narrow(random):
    markets = (narrow_sectors(random, 300, 12) for _ in range(20))
    assert sum(len(sent(market, sectors(480, 40))) for market in markets) <= 1


@pytest.mark.parametrize(("size", "least"), [(2, 12), (3, 17), (5, 19), (40, 20)])
def test_a_basket_across_narrow_sectors_is_a_ring(random, size, least):
    markets = [narrow_sectors(random, 300) for _ in range(20)]
    rings = [plant_ring(random, market, range(size), 8) for market in markets]
    assert sum(ring in sent(market) for ring, market in zip(rings, markets, strict=True)) >= least


@pytest.mark.parametrize(("accounts", "size"), [(200, 40), (100, 60), (1000, 50), (1000, 200)])
def test_a_large_ring_is_not_taken_for_a_sector(random, accounts, size):
    for _ in range(5):
        market = narrow_sectors(random, accounts, count=20, funds=0)
        ring = plant_ring(random, market, range(size), 8)
        (found,) = sent(market)
        assert len(set(found) ^ set(ring)) <= size // 50


def test_many_rings_do_not_pass_for_a_market_of_sectors(random):
    market = unrelated(random, [10] * 1000)
    rings = {plant_ring(random, market, range(5 * n, 5 * n + 2 + n % 4), 8) for n in range(20)}
    found = sent(market)
    assert len(found) == len(rings)
    assert all(any(set(group) <= set(ring) for ring in rings) for group in found)


@pytest.mark.parametrize(("accounts", "funds"), [(200, 20), (500, 200)])
def test_a_lone_sector_is_held_back_with_the_reason(random, accounts, funds):
    analysis = analyse(snapshot_of(with_one_sector(random, accounts, funds)), NOT_GIVEN)
    (found,) = analysis.propose()
    assert set(found.accounts.members) <= set(map(account, range(funds)))
    assert "one narrow sector" in found.explained_by
    assert analysis.compare(found.accounts.members[:3]).explained_by == found.explained_by
    # Its margin must not count towards any other alert.
    assert analysis.score([found.accounts])[0].margin < 0


def test_two_funds_with_the_same_list_from_a_narrow_sector_are_not_sent(random):
    twins = np.zeros((2, 490))
    twins[:, 480:] = random.uniform(3, 8, (2, 10))
    for funds, expected in (0.3, set()), (0, {(account(0), account(1))}):
        market = narrow_sectors(random, 300, 12, funds=funds)
        market.resize(300, 490)
        assert sent(vstack([csr_array(twins), market]).tocsr()) == expected
