"""The holdings detector under the engine, as portfolios change from day to day."""

import numpy as np

from harness.holdings_markets import (
    START,
    narrow_sectors,
    plant_ring,
    sectors,
    unrelated,
    updates_of,
)
from ringwatch.bars import DAY
from ringwatch.engine.engine import Engine
from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.steps import BarClosed
from ringwatch.settings.root import Settings
from ringwatch_algorithms.pool import ThreadPool


def alerts_on(engine, day, market):
    time = START + day * DAY
    engine.apply(HoldingsBatch(time, list(updates_of(market, time))))
    run, *_ = engine.apply(BarClosed("holdings", time))
    assert run.error is None
    return [(day, alert.type.rpartition(".")[2], alert.members) for alert in run.alerts]


def test_a_ring_forms_grows_and_dissolves_with_one_alert_each():
    random, engine = np.random.default_rng(0), Engine(Settings(), ThreadPool(1))
    before = unrelated(random, [10] * 400)
    whole = before.copy()
    ring = plant_ring(random, whole, range(5), 8)
    part = whole.copy()
    part.indices[40:50], part.data[40:50] = before.indices[40:50], before.data[40:50]
    alerts = []
    for day, market in enumerate([before] * 2 + [part] * 3 + [whole] * 3 + [before] * 3):
        alerts += alerts_on(engine, day, market)
    assert alerts == [(2, "formed", ring[:4]), (5, "grew", ring), (9, "dissolved", ring)]


def test_rings_on_the_edge_of_notice_do_not_flap():
    random, engine = np.random.default_rng(0), Engine(Settings(), ThreadPool(1))
    engine.use_reference(sectors())
    market = unrelated(random, [10] * 500)
    for start in range(0, 60, 3):
        plant_ring(random, market, range(start, start + 3), 5)
    alerts = []
    for day in range(25):
        noisy = market.copy()
        noisy.data *= random.lognormal(0, 0.05, noisy.nnz)
        alerts += alerts_on(engine, day, noisy)
    assert any(day for day, _, _ in alerts), "no ring was near enough to the edge"
    assert {kind for _, kind, _ in alerts} <= {"existing", "formed", "grew"}


def test_lasting_sector_funds_are_never_sent_but_a_ring_among_them_is():
    random, engine = np.random.default_rng(0), Engine(Settings(), ThreadPool(1))
    market, sent = narrow_sectors(random, 300).tolil(), []
    for quarter in range(12):
        redrawn = np.flatnonzero(random.random(300) < 0.2)
        market[redrawn] = narrow_sectors(random, 300)[redrawn]
        held, time = market.tocsr(), START + 91 * quarter * DAY
        if quarter == 11:
            ring = plant_ring(random, held, range(5), 8)
        engine.apply(HoldingsBatch(time, list(updates_of(held, time))))
        run, *_ = engine.apply(BarClosed("holdings", time))
        assert run.alerts
        sent += [alert.members for alert in run.alerts if not alert.held]
    assert sent == [ring]


def test_held_back_sectors_do_not_flap_and_hide_no_ring_that_forms_among_their_funds():
    random, engine = np.random.default_rng(0), Engine(Settings(), ThreadPool(1))
    market = narrow_sectors(random, 300)
    first, *later = (alerts_on(engine, day, market) for day in range(6))
    assert len(first) > 5
    assert not any(later)
    funds = max((members for _, _, members in first), key=len)
    ring = plant_ring(random, market, [int(name[1:]) for name in funds[:3]], 8)
    sent = []
    for time in range(START + 6 * DAY, START + 10 * DAY, DAY):
        engine.apply(HoldingsBatch(time, list(updates_of(market, time))))
        run, *_ = engine.apply(BarClosed("holdings", time))
        sent += [alert.members for alert in run.alerts if not alert.held]
    assert set(sent) == {ring}
