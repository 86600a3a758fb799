"""What the density methods ask of a set of points."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from ringwatch_algorithms.density.arrays import Floats, Integers
from ringwatch_algorithms.density.growth import FREE
from ringwatch_algorithms.pool import ThreadPool

Result = TypeVar("Result")
Neighbours = tuple[Integers, Floats]

_COSINE_ROUNDING = 1e-12  # rows in proportion may be this far apart once scaled
_LARGEST = float(np.finfo(float).max)


class Space(ABC):
    """Exact neighbour searches among `size` points, from which clusters can be taken away."""

    multiplies = False  # whether its searches call BLAS

    def __init__(self, size: int, pool: ThreadPool) -> None:
        self.size = size
        self._labels = np.full(size, FREE, np.int32)
        self._pool = pool

    @abstractmethod
    def nearest(self, rows: Integers, count: int, limit: float, from_label: int = 0) -> Neighbours:
        """The `count` points nearest each of `rows`, itself included, in order: (rows, count).

        Only points within `limit` count, and only those free or labelled `from_label` or later.
        Spare places have an infinite distance and a valid index.
        """

    @abstractmethod
    def claim_within(self, rows: Integers, radius: float, label: int) -> Integers:
        """Label the free points within `radius` of any of `rows`; return them in rising order."""

    def take(self, points: Integers, labels: Integers) -> None:
        """Give these points their labels."""
        self._labels[points] = labels

    def free_all(self) -> None:
        self._labels[:] = FREE

    def _in_parts(self, work: Callable[[slice], Result], total: int, most: int) -> list[Result]:
        """Run `work` on even slices of at most `most`; a single one skips the pool's overhead."""
        if total <= most:
            return [work(slice(0, total))]
        threads = self._pool.threads
        parts = min(math.ceil(total / most / threads) * threads, total)
        slices = [slice(total * i // parts, total * (i + 1) // parts) for i in range(parts)]
        return self._pool.map(work, slices)


class VectorSpace(Space):
    """Dense points, searched by squared distance. Point p measures with its row of `weights`.

    With `cosine`, rows have unit length and half their squared distance is reported.
    """

    def __init__(
        self, points: Floats, pool: ThreadPool, weights: Floats | None = None, cosine: bool = False
    ) -> None:
        super().__init__(len(points), pool)
        self._points = points
        self._weights = np.ones((1, points.shape[1])) if weights is None else weights
        self._cosine = cosine

    def block(self, rows: Integers) -> Floats:
        """Unweighted distances from `rows` to every point, good to about eight digits."""
        centred, lengths = self._centred
        squares = lengths[rows, None] + lengths - 2 * centred[rows] @ centred.T
        squares[np.arange(len(rows)), rows] = 0
        return self._to_distances(np.maximum(squares, 0, out=squares))

    @cached_property
    def _centred(self) -> tuple[Floats, Floats]:
        centred = self._points - self._points.mean(axis=0)
        return centred, np.einsum("ij,ij->i", centred, centred)

    def _to_distances(self, squares: Floats) -> Floats:
        if not self._cosine:
            return np.sqrt(squares, out=squares)
        squares[squares <= 2 * _COSINE_ROUNDING] = 0
        return np.divide(squares, 2, out=squares)

    def _to_square(self, distance: float) -> float:
        """The largest square that is reported as at most `distance`, to the last bit."""
        distance = float(distance)
        if self._cosine:
            return min(2 * max(distance, _COSINE_ROUNDING), _LARGEST)
        square = min(distance * distance, _LARGEST)
        while square < _LARGEST and math.sqrt(math.nextafter(square, math.inf)) <= distance:
            square = math.nextafter(square, math.inf)
        return square


def blank_neighbours(rows: int, count: int) -> Neighbours:
    return np.empty((rows, count), np.int32), np.empty((rows, count))
