"""What an analyst is shown about a group of portfolios."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringwatch.bars import format_time
from ringwatch.detectors.analysis import Evidence, Members
from ringwatch.detectors.holdings.market import UNLISTED, HoldingsMarket
from ringwatch.detectors.holdings.stability import stabilities
from ringwatch.feeds.snapshot import place_of
from ringwatch_algorithms.density.outline import outline_group
from ringwatch_algorithms.portfolios.distance import SparseRows, pair_distances

_MOST_POSITIONS = 30
_MOST_WEIGHTS = 20
_MOST_OUTSIDERS = 5
_CANDIDATES = 15
# Evidence is written for many groups in a run, so the most popular positions' holders go unread.
_MOST_POSTINGS = 20_000
_BACKGROUND_PAIRS = 4000
_BACKGROUND_HOLDINGS = 4_000_000  # broad portfolios get fewer pairs


class _Basket(NamedTuple):
    """Every position that any member holds."""

    positions: NDArray[np.int32]
    members: NDArray[np.int64]  # how many hold each
    holders: NDArray[np.int64]  # the same in the whole market
    weights: NDArray[Any]  # summed over the members' portfolios, each of unit length


class EvidenceWriter:
    def __init__(self, market: HoldingsMarket) -> None:
        self._market = market

    def describe(self, members: Members) -> Evidence:
        market, cutoff = self._market, self._market.settings.cutoff
        accounts: dict[int, list[str]] = {}
        for name, row in zip(members, market.rows(members).tolist(), strict=True):
            if row >= 0:
                accounts.setdefault(row, []).append(name)
        if len(accounts) < 2:
            return Evidence("no longer have two separate portfolios to compare", {})
        rows, names = np.array(list(accounts)), list(accounts.values())
        basket = self._basket(rows)
        near = self._near(basket, rows)
        everyone, measured = np.append(rows, near), []

        def distances(points: NDArray[np.integer], landmarks: NDArray[np.integer]) -> NDArray[Any]:
            matrix = pair_distances(market.portfolios, everyone[landmarks, None], everyone[points])
            others = len(landmarks) - np.bincount(landmarks, minlength=len(points))
            measured.append(matrix.sum(axis=0) / others)
            return matrix.T

        outline = outline_group(distances, len(rows), len(near))
        inner, outer = np.split(measured[0], [len(rows)])
        similarity = np.round(1 - measured[0], 3).tolist()
        stability = stabilities(market.portfolios, rows, cutoff).round(2).tolist()
        listed = [
            {"account": name, "stability": stability[m], "role": role, "fit": similarity[m]}
            for places, role in [(outline.core, "core"), (outline.edge[::-1], "edge")]
            for m in places.tolist()
            for name in names[m]
        ]
        # A group of clones has no outline to speak of, so the cut-off also makes an outsider near.
        is_near = outer <= cutoff
        is_near[outline.beyond] = True
        outsiders = [o for o in outer.argsort(kind="stable") if is_near[o]]
        places = [place_of(market.snapshot, member["account"]) for member in listed]
        updated = market.snapshot.updated[places]
        shared = self._shared_positions(basket, places[:_MOST_WEIGHTS])
        details = {
            "dates": {
                "start": format_time(int(updated.min())),
                "end": format_time(int(updated.max())),
            },
            "distance": round(float(inner.mean()), 3),
            "background_distance": round(self._background, 3),
            "shared_positions": shared,
            "members": listed,
            "outsiders": [
                {"account": market.name(near[o]), "similarity": similarity[len(rows) + o]}
                for o in outsiders[:_MOST_OUTSIDERS]
            ],
        }
        instruments = list(dict.fromkeys(position["instrument"] for position in shared))
        observation = self._observation(basket, len(rows), float(inner.mean()))
        return Evidence(observation, details, instruments)

    @cached_property
    def _by_position(self) -> SparseRows:
        return self._market.portfolios.positions.transposed()

    @cached_property
    def _background(self) -> float:
        """The mean distance between two accounts picked at random."""
        size, random = self._market.size, np.random.default_rng(0)
        pairs = min(_BACKGROUND_PAIRS, _BACKGROUND_HOLDINGS * size // len(self._market.sent.data))
        first = random.integers(size, size=pairs)
        second = (first + random.integers(1, size, pairs)) % size
        return float(pair_distances(self._market.portfolios, first, second).mean())

    def _basket(self, rows: NDArray[np.int64]) -> _Basket:
        held, starts = self._market.portfolios.positions.take(rows), self._by_position.indptr
        positions, column, members = np.unique(
            held.indices, return_inverse=True, return_counts=True
        )
        holders = starts[positions + 1] - starts[positions]
        return _Basket(positions, members, holders, np.bincount(column, held.data))

    def _near(self, basket: _Basket, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """The outsiders with the largest products with the basket, reading its rarest part."""
        order = basket.holders.argsort(kind="stable")
        read = order[: max(basket.holders[order].cumsum().searchsorted(_MOST_POSTINGS), 1)]
        postings = self._by_position.take(basket.positions[read])
        holders, holder = np.unique(postings.indices, return_inverse=True)
        weights = basket.weights[read].repeat(basket.holders[read])
        products = np.bincount(holder, postings.data * weights)
        best = holders[np.argsort(-products, kind="stable")[: _CANDIDATES + len(rows)]]
        funds = self._market.fund
        return np.sort(best[~np.isin(funds[best], funds[rows])][:_CANDIDATES]).astype(np.int64)

    def _shared_positions(self, basket: _Basket, places: list[int]) -> list[dict[str, Any]]:
        market, sent = self._market, self._market.sent
        rarity = np.log(market.size / basket.holders)
        order = np.lexsort((-np.abs(basket.weights), -(basket.members - 1) * rarity))
        order = order[basket.members[order] > 1][:_MOST_POSITIONS]
        weights: dict[int, dict[str, float]] = {p: {} for p in basket.positions[order].tolist()}
        for place in places:
            span = slice(sent.indptr[place], sent.indptr[place + 1])
            for position, weight in zip(
                sent.indices[span].tolist(), sent.data[span].tolist(), strict=True
            ):
                if position in weights:
                    weights[position][market.snapshot.accounts[place]] = weight
        listed = []
        for position, count, rare in zip(
            weights, basket.holders[order].tolist(), rarity[order].round(2).tolist(), strict=True
        ):
            instrument = market.snapshot.instruments[position // 2]
            name, sector = market.reference.instruments.get(instrument, UNLISTED)
            facts = {"instrument": instrument, "name": name, "sector": sector}
            listed.append(facts | {"holders": count, "rarity": rare, "weights": weights[position]})
        return listed

    def _observation(self, basket: _Basket, size: int, distance: float) -> str:
        common = int((basket.members == size).sum())
        usual = int((2 * basket.members > size).sum())
        if distance == 0 and common == len(basket.positions):
            return f"hold the same {_positions(common)} in the same proportions"
        shared = (
            f"{_positions(common)} in common"
            if 2 * common > usual or not usual
            else f"{_positions(usual)} that most of them hold"
        )
        # Rounding must not call portfolios that differ 100% alike.
        alike = f"have {shared}, and their portfolios are {min(1 - distance, 0.99):.0%} alike"
        if size == self._market.size:
            return alike
        return f"{alike} against {1 - self._background:.0%} for two accounts at random"


def _positions(count: int) -> str:
    return f"{count:,} position{'s' * (count != 1)}"
