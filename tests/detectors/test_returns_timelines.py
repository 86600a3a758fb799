"""The returns detector with the tracker, bar by bar: each event should be one alert."""

import numpy as np
import pytest

from harness.returns_markets import Ring, account, analyse, market, replay


def story(rings, bars, seed=0, accounts=60):
    return replay(market(seed, accounts, bars, rings, styles=1), first_run=75)


def kinds(alerts):
    return [alert.kind for alert in alerts]


@pytest.mark.parametrize("size", [3, 9])
def test_a_ring_forms_once_and_ends_once(size):
    ring = Ring(range(size), 0.93, 80, 150)
    alerts = story([ring], 210)
    assert kinds(alerts) in (["formed", "dissolved"], ["formed", "grew", "dissolved"])
    assert tuple(alerts[-1].data["members"]) == ring.members
    assert 80 < alerts[0].bar <= 115
    assert 150 < alerts[-1].bar <= 190


def test_newcomers_mostly_join_together():
    rings = [Ring(range(5), 0.85, 0, 90), Ring(range(8), 0.92, 90)]
    stories = [story(rings, 150, seed) for seed in range(8)]
    assert all(tuple(alerts[-1].data["members"]) == rings[1].members for alerts in stories)
    whole = [alerts[1].data for alerts in stories if kinds(alerts) == ["existing", "grew"]]
    assert len(whole) >= 5
    assert all(data["evidence"]["window"]["bars"] <= 60 for data in whole)  # since they came


def test_a_member_that_stops_leaves():
    alerts = story([Ring(range(6), 0.85, 0, 90), Ring(range(5), 0.85, 90)], 150)
    assert kinds(alerts) == ["existing", "shrank"]
    assert alerts[1].data["left"] == [account(5)]


def test_two_rings_merge():
    apart = [Ring(range(4), 0.85, 0, 90), Ring(range(4, 8), 0.85, 0, 90)]
    alerts = story([*apart, Ring(range(8), 0.85, 90)], 150)
    assert kinds(alerts) == ["existing", "existing", "merged"]


def test_a_ring_splits():
    apart = [Ring(range(4), 0.85, 90), Ring(range(4, 8), 0.85, 90)]
    alerts = story([Ring(range(8), 0.85, 0, 90), *apart], 170)
    assert kinds(alerts) == ["existing", "split", "split"]
    assert {tuple(alert.data["members"]) for alert in alerts[1:]} == {r.members for r in apart}


def test_an_account_changes_rings():
    before = [Ring(range(5), 0.85, 0, 90), Ring(range(5, 9), 0.85, 0, 90)]
    alerts = story([*before, Ring(range(4), 0.85, 90), Ring(range(4, 9), 0.85, 90)], 160)
    assert sorted(kinds(alerts)) == ["existing", "existing", "grew", "shrank"]


def test_a_member_with_a_gap_stays():
    returns = market(0, 60, 180, [Ring(range(5), 0.85)])
    returns[0, 90:120] = np.nan
    assert kinds(replay(returns, first_run=75)) == ["existing"]


def test_a_ring_is_found_as_soon_whichever_windows_are_due():
    """Between grid times only the shortest window is searched, and this ring needs a longer one."""
    returns = market(3, 60, 190, [Ring(range(3), 0.6, 100)], styles=1)
    formed = next(alert.bar for alert in replay(returns, first_run=100) if alert.kind == "formed")
    provable = next(bar for bar in range(100, 190) if analyse(returns[:, : bar + 1]).propose())
    assert provable <= formed <= provable + 3
