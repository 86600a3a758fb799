"""What plain ALC shows of a market before its factors are fitted: sectors, and outsize rings.

A ring that is a fifth of its market or more bends every principal component towards itself, so it
has to be set aside first.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ringwatch.detectors.returns.blocks import tightness
from ringwatch.detectors.returns.correlation import window_units
from ringwatch.detectors.returns.series import Accounts
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch_algorithms.alc.clustering import cluster
from ringwatch_algorithms.alc.partners import strongest_partners
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Labels, likelihood, summarise
from ringwatch_algorithms.pool import ThreadPool

_NEARLY = 0.8  # a ring is kept out of the factors before it is tight enough to report
_FLATTERY = 15  # bars
_SAMPLE = 512
_SMALLEST_SECTOR = 12  # accounts of the sample
_FEWEST_SECTORS = 3
_SECTORS_SHARE = 0.2  # of the market
_STANDING_EXTRA = 0.05
_ABOVE_SECTORS = 0.3
_LOOSEST_SECTOR = 0.15
_NO_SECTOR = 0.8  # a correlation that no ordinary sector reaches
_SAME_BLOCK = 0.7  # the correlation of two clusters' sums
_SMALL_MARKET = 64
_SUSPECT = 3.0  # nats a member, which chance clusters in a small market seldom reach
_COPY, _COPY_WINDOW, _COPIES_MATTER_UP_TO = 0.9, 32, 30_000
_OUTLIER = 4.0


class Survey(NamedTuple):
    rings: list[Accounts]
    standing: float  # the correlation at which a long-standing group stands out from the sectors


def survey(values: Rows, settings: ReturnsSettings) -> Survey:
    """`values` has one account a row, on a common scale."""
    sample = np.clip(values[:: len(values) // _SAMPLE + 1], -_OUTLIER, _OUTLIER)
    units, total = _beyond_market(sample, values.shape[1]), sample.sum(axis=0)
    blocks = []
    for rows in _clusters(_whole_clusters(units), _SMALLEST_SECTOR):
        others = (total - sample[rows].sum(axis=0))[:, None]
        blocks.append((tightness(sample[rows], others, 1)[0], rows, others))
    blocks.sort(key=lambda block: -block[0])

    sectors = [(correlation, len(rows)) for correlation, rows, _ in blocks]
    standing = _standing(sectors, len(sample), settings)
    rings = [
        _followers(values, sample[rows], others)
        for correlation, rows, others in blocks
        if correlation >= nearly(standing, values.shape[1], settings)
    ]
    if len(values) <= _SMALL_MARKET:
        rings += _recent_rings(sample, total, settings)
    return Survey([rows for rows in rings if len(rows)], standing)


def copies(values: Rows) -> Accounts:
    """Accounts that repeat an earlier one, such as share classes.

    Their doubled noise would pass for factors, except in a market so large that it averages out.
    """
    if len(values) > _COPIES_MATTER_UP_TO:
        return np.arange(0)
    units = _beyond_market(values, min(_COPY_WINDOW, values.shape[1]))
    pairs = strongest_partners(units, ThreadPool(1), count=4, floor=_COPY)
    return pairs.second.astype(np.intp)


def _beyond_market(values: Rows, window: int) -> Rows:
    """Unit rows of what the mean account leaves of the last bars."""
    units = window_units(values, window)
    market = units.sum(axis=0)
    market /= np.linalg.norm(market) + 1e-9
    return window_units(units - np.outer(units @ market, market), window)


def least_standing(settings: ReturnsSettings) -> float:
    """A group that was always there has no earlier bars to be set against, so it needs more."""
    if settings.standing_correlation is not None:
        return max(settings.standing_correlation, settings.min_correlation)
    return settings.min_correlation + _STANDING_EXTRA


def nearly(standing: float, bars: int, settings: ReturnsSettings) -> float:
    """The correlation from which a long-standing block is no factor.

    Sectors get no slack, and nor does a short history, which flatters any block.
    """
    if standing > least_standing(settings):
        return standing
    return _NEARLY * standing * (1 + _FLATTERY / bars)


def _whole_clusters(units: Rows) -> Labels:
    """ALC's clusters, each joined to the largest one with much the same sum. ALC splits rings."""
    labels = cluster(units)
    sums, sizes, _ = summarise(units, False, labels)
    sums = window_units(sums, units.shape[1])
    alike = (sums @ sums.T > _SAME_BLOCK) | np.eye(len(sums), dtype=bool)
    largest: Labels = (alike * sizes).argmax(axis=1)
    return largest[largest[labels]]


def _clusters(labels: Labels, smallest: int) -> list[Accounts]:
    """More than half of a market is the market."""
    sizes = np.bincount(labels)
    wanted = np.flatnonzero((sizes >= smallest) & (2 * sizes <= len(labels)))
    return [np.flatnonzero(labels == label) for label in wanted]


def _standing(
    blocks: Sequence[tuple[float, int]], accounts: int, settings: ReturnsSettings
) -> float:
    """From the blocks' correlations and sizes, tightest first."""
    sectors = [block for block in blocks if _LOOSEST_SECTOR <= block[0] < _NO_SECTOR]
    few = (
        len(sectors) < _FEWEST_SECTORS
        or sum(size for _, size in sectors) < _SECTORS_SHARE * accounts
    )
    if few or settings.standing_correlation is not None:
        return least_standing(settings)
    above = min(sectors[_FEWEST_SECTORS - 1][0] + _ABOVE_SECTORS, _NO_SECTOR)
    return max(above, least_standing(settings))


def _followers(values: Rows, members: Rows, market: Rows) -> Accounts:
    """Everyone who follows these members, beyond the market, half as closely as they do."""
    basis = np.linalg.qr(np.column_stack([market, members.sum(axis=0)])).Q
    basis[:, 1] *= np.sign(members.sum(axis=0) @ basis[:, 1])

    def fits(rows: Rows) -> Rows:
        along = rows @ basis
        spread = np.sqrt(np.maximum(np.vecdot(rows, rows) - along[:, 0] ** 2, 1e-9))
        return np.asarray(along[:, 1] / spread)

    return np.flatnonzero(fits(values) >= np.median(fits(members)) / 2)


def _recent_rings(values: Rows, total: Rows, settings: ReturnsSettings) -> list[Accounts]:
    """Among a few dozen accounts, even three are enough to bend the market towards themselves."""
    rings = []
    for window in sorted({min(w, values.shape[1]) for w in (*settings.windows, settings.history)}):
        for rows in _clusters(cluster(window_units(values, window)), 2):
            size, others = len(rows), (total - values[rows].sum(axis=0))[-window:, None]
            correlation, _ = tightness(values[rows, -window:], others, 1)
            evidence = window * likelihood(float(size), size * (1 + (size - 1) * correlation))
            if correlation >= settings.min_correlation and evidence > _SUSPECT * size:
                rings.append(rows)
    return rings
