"""Blocks of positions for which an account may have a taste: sectors, or a stand-in for them."""

import math
from collections.abc import Sequence
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ringwatch_algorithms.portfolios.distance import Portfolios, SparseRows

# Few and broad enough that a ring's own basket cannot pass for one.
_MOST_THEMES = 50
_ACCOUNTS_PER_THEME = 100
_MOST_HOLDINGS = 400_000
_STARTS = 4099
_ROUNDS = 20
_SMOOTHING = 0.2  # the share of an account's picks that ignore its theme


def given_sectors(portfolios: Portfolios) -> NDArray[np.integer] | None:
    """Each position's sector, with the unknown as one more. None if most holdings have none."""
    held, sector_of = portfolios.positions.indices, portfolios.sector_of
    known = np.bincount(sector_of)[sector_of] > 1
    return np.where(known, sector_of, known.argmin()) if 2 * known[held].sum() > len(held) else None


def infer_themes(
    positions: SparseRows, distinct: NDArray[np.int64], instruments: Sequence[str]
) -> NDArray[np.int64]:
    """Fit a mixture in which each account picks from one theme, and give each position its best."""
    step = np.diff(positions.indptr)[distinct].sum() // _MOST_HOLDINGS + 1
    positions = positions.take(distinct[::step])
    accounts = positions.height
    count = min(accounts // _ACCOUNTS_PER_THEME, math.isqrt(accounts // 6), _MOST_THEMES)
    if count < 2:
        return np.zeros(positions.width, np.int64)
    columns, indices = np.unique(positions.indices, return_inverse=True)
    held = csr_array((np.ones(len(indices), np.float32), indices, positions.indptr))
    usual = (held.sum(axis=0) / held.nnz)[:, None]
    # Starting values follow an instrument's name, so that a new instrument disturbs no other.
    keys = [crc32(instruments[column // 2].encode()) % _STARTS for column in columns.tolist()]
    picks = usual * (
        1 + np.random.default_rng(0).random((_STARTS, _MOST_THEMES), np.float32)[keys, :count]
    )
    for _ in range(_ROUNDS):
        odds = np.log((1 - _SMOOTHING) * picks / (picks.sum(axis=0) + 1e-9) + _SMOOTHING * usual)
        belongs = held @ odds
        belongs = np.exp(belongs - belongs.max(axis=1, keepdims=True))
        picks = held.T @ (belongs / belongs.sum(axis=1, keepdims=True))
    theme_of = count + np.arange(positions.width)  # one that nobody sampled holds is on its own
    theme_of[columns] = picks.argmax(axis=1)
    return theme_of
