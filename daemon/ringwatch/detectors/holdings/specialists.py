"""Sectors that nobody has named, and that are too narrow to be inferred as themes.

Three funds that pick from one small industry share rare stocks without being related. The sign of
such an industry is that other accounts hold parts of the same list too. So the accounts unlike a
portfolio are fitted with a mixture, in which a share of them are specialists, whose odds on its
positions are raised by a tilt. A sample of portfolios shows how often that fits in this market,
which is the prior. A group is then judged under the posterior for its own anchor, with no tilt on
the positions that are seen to belong to other sectors.
"""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ringwatch.detectors.holdings.groups import RowGroups
from ringwatch.detectors.holdings.null import Null, count_classes
from ringwatch.detectors.holdings.shared_lists import SharedLists
from ringwatch.detectors.holdings.significance import crowding, holding_chance
from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.portfolios.distance import Portfolios, pair_distances

_TILTS = 2.0 ** np.arange(1, 9)
_MOST_SAMPLED = 500
_MOST_PEERS = 5000
_CLASSES_PER_FOLD = 4
_FITTING_ROUNDS = 50
# The gain in log likelihood with which a sample shows that there are specialists at all.
_CLEAR = 5.0


class Specialists:
    def __init__(
        self, null: Null, portfolios: Portfolios, distinct: NDArray[np.int64], cutoff: float
    ) -> None:
        """`distinct` has one row for each list of positions."""
        self._null, self._portfolios, self._cutoff = null, portfolios, cutoff
        self._breadths = np.diff(null.indptr)
        sample, peers = (distinct[:: len(distinct) // n + 1] for n in (_MOST_SAMPLED, _MOST_PEERS))
        self._peers, self._holders = peers, self._held(peers).T.tocsr()
        _, self._sizes, self._class_of = count_classes(self._breadths[peers], _CLASSES_PER_FOLD)
        self._class_odds = np.bincount(self._class_of, null.row_odds[peers]) / self._sizes
        self._shares: NDArray[np.float64]
        self._shares = 0.5 ** np.arange(1.0, max(len(peers).bit_length(), 2))  # down to one peer
        self._fits: dict[int, NDArray[np.float64]] = {}

        # Short lists and broad portfolios each have a prior of their own.
        grade, fits = self._grade(sample), self._fit(sample)
        self._priors = {g: _fit_prior(fits[grade == g]) for g in np.unique(grade).tolist()}

    def discounts(
        self, groups: RowGroups, anchors: NDArray[np.int64], literal: Null
    ) -> NDArray[np.float64]:
        """How much of each group's score specialists would explain.

        `literal` counts every clone as a holder, as the test of a group of clones does.
        """
        priors = [self._priors.get(grade) for grade in self._grade(anchors).tolist()]
        matters = (groups.sizes > 1) & np.array([prior is not None for prior in priors], bool)
        chosen, explained = np.flatnonzero(matters), np.zeros(groups.total)
        if not len(chosen):
            return explained
        odds = self._fit(anchors[chosen]) + [priors[group] for group in chosen]
        posterior = odds - np.logaddexp.reduce(odds, axis=(1, 2), initial=0, keepdims=True)
        others = groups.keep(matters[groups.labels] & (groups.rows != anchors[groups.labels]))
        elsewhere = self._shared_lists.elsewhere(self._held(anchors[chosen]))
        spans = np.append(others.indptr[chosen], len(others.rows))
        ratios = _member_ratios(literal, spans, others.rows, anchors[chosen], elsewhere)
        each = np.logaddexp(np.log1p(-self._shares), np.log(self._shares) + ratios[:, :, None])
        together = np.add.reduceat(each, spans[:-1])
        explained[chosen] = np.logaddexp.reduce(posterior + together, axis=(1, 2))
        return np.maximum(explained, 0)

    @cached_property
    def _shared_lists(self) -> SharedLists:
        return SharedLists(self._held(self._peers))

    def _held(self, rows: NDArray[np.int64]) -> csr_array:
        return (self._portfolios.positions.take(rows).matrix() != 0).astype(np.int32)

    def _grade(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.log(self._breadths[rows]).astype(np.int64)

    def _fit(self, anchors: NDArray[np.int64]) -> NDArray[np.float64]:
        """By anchor, tilt and share: the log of the peers' likelihood ratio."""
        missing = np.array(sorted(set(anchors.tolist()) - self._fits.keys()), np.int64)
        for start in range(0, len(missing), _MOST_SAMPLED):
            rows = missing[start : start + _MOST_SAMPLED]
            shared = self._held(rows) @ self._holders
            # An account within the cut-off may be in a ring with the anchor, so it shows no sector.
            anchor = rows.repeat(np.diff(shared.indptr))
            much = np.flatnonzero(2 * shared.data >= self._breadths[anchor])
            apart = pair_distances(
                self._portfolios, anchor[much], self._peers[shared.indices[much]]
            )
            shared.data[much[apart <= self._cutoff]] = 0
            peers = shared.indptr.astype(np.int64), self._class_of[shared.indices], shared.data
            fits = _log_ratios(
                self._null, rows, *peers, self._sizes, self._class_odds, self._shares
            )
            self._fits.update(zip(rows.tolist(), fits, strict=True))
        return np.array([self._fits[anchor] for anchor in anchors.tolist()])


def _fit_prior(fits: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """The log odds of each tilt and share against no specialists, by expectation maximisation."""
    logs = np.column_stack([np.zeros(len(fits)), fits.reshape(len(fits), -1)])
    scale = logs.max(axis=1)
    ratios = np.exp(logs - scale[:, None])
    weights = np.append(fits[0].size, np.ones(fits[0].size)) / (2 * fits[0].size)
    for _ in range(_FITTING_ROUNDS):
        weights = np.maximum(weights * ((1 / (ratios @ weights)) @ ratios) / len(fits), 1e-12)
    # One chance pair gives two large gains, and shows nothing about the market.
    if np.sort(np.log(ratios @ weights) + scale)[:-2].sum() < _CLEAR:
        return None
    odds: NDArray[np.float64] = np.log(weights[1:] / weights[0]).reshape(fits.shape[1:])
    return odds


@kernel()
def _log_ratios(
    null: Null,
    anchors: NDArray[np.int64],
    indptr: NDArray[np.int64],
    classes: NDArray[np.int64],
    shared: NDArray[np.int32],
    class_sizes: NDArray[np.int64],
    class_odds: NDArray[np.float64],
    shares: NDArray[np.float64],
) -> NDArray[np.float64]:
    """`classes` and `shared` give, for each anchor, its peers' breadths and positions in common."""
    ratios = np.zeros((len(anchors), len(_TILTS), len(shares)))
    for at, row in enumerate(anchors):
        table = np.zeros((len(class_sizes), null.indptr[row + 1] - null.indptr[row] + 1))
        for peer in range(indptr[at], indptr[at + 1]):
            table[classes[peer], shared[peer]] += 1
            table[classes[peer], 0] -= 1
        for breadth in range(len(table)):
            table[breadth, 0] += class_sizes[breadth]
            for index, tilt in enumerate(_TILTS):
                normaliser = _log_normaliser(null, row, class_odds[breadth], tilt)
                for held, count in enumerate(table[breadth]):
                    if count:
                        excess = math.expm1(min(held * math.log(tilt) - normaliser, 500))
                        for step, share in enumerate(shares):
                            ratios[at, index, step] += count * math.log1p(share * excess)
    return ratios


@kernel()
def _member_ratios(
    null: Null,
    groups: NDArray[np.int64],
    members: NDArray[np.int64],
    anchors: NDArray[np.int64],
    elsewhere: NDArray[np.bool_],
) -> NDArray[np.float64]:
    """By tilt, the log of how much likelier a specialist is to share this much with its anchor.

    Members are drawn as the test draws them, so that all of its surprise can be discounted.
    Positions not shared prove nothing: some lie outside the anchor's sector.
    `elsewhere` marks the anchors' positions, end to end, that are known to.
    """
    indptr, indices = null.indptr, null.indices
    in_sector, start = np.zeros(len(null.holders), np.bool_), 0
    ratios, drawn = np.zeros((len(members), len(_TILTS))), np.zeros(len(null.holders), np.int64)
    for group, anchor in enumerate(anchors):
        basket = indices[indptr[anchor] : indptr[anchor + 1]]
        drawn[basket], in_sector[basket] = 1, ~elsewhere[start : start + len(basket)]
        start += len(basket)
        for earlier, place in enumerate(range(groups[group], groups[group + 1])):
            row, accounts = members[place], null.kinds - 1.0 - earlier
            usual = _surprise(null, row, drawn, accounts, in_sector, 0.0)
            for index, tilt in enumerate(_TILTS):
                ratios[place, index] = usual - _surprise(
                    null, row, drawn, accounts, in_sector, tilt
                )
            for position in indices[indptr[row] : indptr[row + 1]]:
                drawn[position] += drawn[position] > 0
        drawn[basket] = 0
    return ratios


@kernel()
def _surprise(
    null: Null,
    row: int,
    drawn: NDArray[np.int64],
    accounts: float,
    in_sector: NDArray[np.bool_],
    tilt: float,
) -> float:
    """At an account's holding the drawn positions that it does. With no tilt, its themes count."""
    total, shared, expected = 0.0, 0, 0.0
    for entry in range(null.indptr[row], null.indptr[row + 1]):
        position = null.indices[entry]
        if drawn[position]:
            tilted = tilt > 0 and in_sector[position]
            odds = tilt * null.row_odds[row] if tilted else null.entry_odds[entry]
            left = null.holders[position] - drawn[position]
            chance = holding_chance(odds * null.column_odds[position], left, accounts)
            total, shared, expected = total - math.log(chance), shared + 1, expected + chance
    return total + crowding(null.indptr[row + 1] - null.indptr[row], shared, expected)


@kernel()
def _log_normaliser(null: Null, anchor: int, row_odds: float, tilt: float) -> float:
    """A tilt makes holding n of the anchor's positions `tilt**n / normaliser` times likelier."""
    total = 0.0
    for entry in range(null.indptr[anchor], null.indptr[anchor + 1]):
        odds = row_odds * _odds(null, null.indices[entry])
        total += math.log((1 + tilt * odds) / (1 + odds))
    return total


@kernel(inline="always")
def _odds(null: Null, position: int) -> float:
    """Of holding a position that the anchor holds, for an account with row odds of 1.

    They are never 0, so that a position which nobody else holds speaks against a tilt.
    """
    holders = null.holders[position]
    return float(null.column_odds[position] * max(holders - 1, 1) / (null.kinds + 1 - holders))
