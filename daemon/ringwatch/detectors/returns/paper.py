"""The paper's method as written: bootstrap ALC on one window of raw returns, and no test."""

import numpy as np

from ringwatch.detectors.returns.market import Market
from ringwatch.detectors.returns.roster import Entry
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.detectors.returns.significance import Group
from ringwatch.errors import UserError
from ringwatch_algorithms.alc.bootstrap import MOST_PAPER_SERIES, bootstrap
from ringwatch_algorithms.alc.scores import unit_rows
from ringwatch_algorithms.pool import Pool

_THRESHOLD = 0.75


def paper_groups(market: Market, settings: ReturnsSettings, pool: Pool) -> list[Entry]:
    if market.size > MOST_PAPER_SERIES:
        raise UserError(
            f'returns.method = "paper" compares at most {MOST_PAPER_SERIES:,} accounts, not '
            f"{market.size:,}; the default method has no such limit"
        )
    (window,) = market.searched
    labels, stability, _ = bootstrap(
        unit_rows(market.snapshot.values[-window:, market.columns].T),
        pool,
        n_resamples=settings.paper_resamples,
        threshold=_THRESHOLD,
        tolerance=None,
        refine=False,
        paper=True,
    )
    entries = []
    for label in np.flatnonzero(np.bincount(labels) > 1):
        group = Group(market, np.flatnonzero(labels == label))
        group.step = market.step_of(window)
        entries.append(Entry(group, margin=0.0, stability=stability[group.rows]))
    return entries
