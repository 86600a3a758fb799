"""Kernels that read tiles of rough float32 squared distances, and settle doubts exactly."""

from typing import NamedTuple

import numpy as np

from ringwatch_algorithms.compiled import kernel
from ringwatch_algorithms.density.arrays import ZERO, Floats, Integers, Mask
from ringwatch_algorithms.density.growth import FREE
from ringwatch_algorithms.density.selection import candidate_room, select, write_nearest
from ringwatch_algorithms.products import Indices, Singles


class Exact(NamedTuple):
    """A cell is off its true square s·scale by at most (stretch - 1)·s·scale + its row's slack."""

    points: Floats
    weights: Floats  # a row for each point, or one for all
    slacks: Floats
    stretch: float
    scale: float


@kernel(fastmath={"reassoc"})
def fill_terms(
    points: Floats, weights: Floats, varies: Mask, left: Singles, right: Singles
) -> Floats:
    """Write the two sides of the product, and return each point's weighted squared length."""
    dimensions, lengths = points.shape[1], np.empty(len(points))
    for row in range(len(points)):
        own, length, alike = row % len(weights), 0.0, 0.0
        for at in range(dimensions):
            value, weight = points[row, at], weights[own, at]
            left[row, at], right[row, at] = -2 * weight * value, value
            length += weight * value * value
            alike += 0.0 if varies[at] else weight * value * value
        term = dimensions
        for at in range(dimensions * (len(weights) > 1)):
            if varies[at]:
                left[row, term], right[row, term] = weights[own, at], points[row, at] ** 2
                term += 1
        left[row, term], right[row, term] = 1, alike
        left[row, term + 1], right[row, term + 1] = length, 1
        lengths[row] = length
    return lengths


@kernel(inline="always")
def _widened(cell: float, slack: float, stretch: float) -> float:
    """The highest cell that may belong to a pair no farther apart than this cell's."""
    return (cell + slack) * stretch * stretch * stretch + slack


@kernel()
def _measure(exact: Exact, row: int, found: Integers, held: int, squares: Floats) -> None:
    """Four sums at once, since each must add its terms in order to round as the tree's do."""
    points, weights, own = exact.points, exact.weights, row % len(exact.weights)
    for first in range(0, held, 4):
        places = first, min(first + 1, held - 1), min(first + 2, held - 1), min(first + 3, held - 1)
        a, b, c, d = found[places[0]], found[places[1]], found[places[2]], found[places[3]]
        to_a = to_b = to_c = to_d = 0.0
        for dimension in range(points.shape[1]):
            value, weight = points[row, dimension], weights[own, dimension]
            to_a += weight * (value - points[a, dimension]) ** 2
            to_b += weight * (value - points[b, dimension]) ** 2
            to_c += weight * (value - points[c, dimension]) ** 2
            to_d += weight * (value - points[d, dimension]) ** 2
        squares[places[0]], squares[places[1]] = to_a, to_b
        squares[places[2]], squares[places[3]] = to_c, to_d


@kernel(inline="always")
def _keep_up_to(values: Floats, indices: Integers, held: int, bound: float) -> int:
    kept = np.uint64(0)
    for at in range(held):
        value = values[at]
        values[kept], indices[kept] = value, indices[at]
        kept += np.uint64(value <= bound)
    return int(np.int64(kept))


@kernel()
def nearest_in_rows(
    tile: Singles,
    exact: Exact,
    rows: Integers,
    columns: Integers,
    limit: float,
    out_indices: Integers,
    out_squares: Floats,
) -> None:
    """Deal a row's cells into groups. The K-th least group minimum bounds the K-th least cell."""
    size, count = len(columns), out_indices.shape[1]
    groups = min(size, max(3 * count, int(np.sqrt(size * count / 4))) // 32 * 32 + 32)
    minima = np.empty(groups, np.float32)
    squares, found = candidate_room(size)
    for turn, row in enumerate(rows):
        cells = tile[turn]
        for group in range(groups):
            minima[group] = np.inf
        for start in range(0, size, groups):
            for group in range(min(groups, size - start)):
                cell = cells[np.uint64(start + group)]
                minima[group] = cell if cell < minima[group] else minima[group]
        bound, held = limit * exact.scale * exact.stretch + exact.slacks[row], ZERO
        for group in range(groups):
            squares[held] = minima[group]
            held += minima[group] <= bound
        if held >= count:
            select(squares, found, ZERO, held, count - 1)
            bound = min(bound, _widened(squares[count - 1], exact.slacks[row], exact.stretch))
        held = ZERO
        for group in range(groups):
            if minima[group] <= bound:
                for at in range(group, size, groups):
                    found[np.uint64(held)] = columns[np.uint64(at)]
                    held += cells[np.uint64(at)] <= bound
        _measure(exact, row, found, held, squares)
        held = _keep_up_to(squares, found, held, limit)
        write_nearest(squares, found, held, out_squares[turn], out_indices[turn])


@kernel()
def nearest_in_lists(
    others: Indices,
    negated_cells: Singles,
    exact: Exact,
    start: int,
    stop: int,
    limit: float,
    out_indices: Integers,
    out_squares: Floats,
    unsure: Mask,
) -> None:
    """Measure each point's listed neighbours. It is unsure if its list ends in a near tie."""
    count, width = out_indices.shape[1], others.shape[1]
    squares, found = candidate_room(width + 1)
    for point in range(start, stop):
        cells = negated_cells[point]
        bound = _widened(-cells[max(count - 2, 0)], exact.slacks[point], exact.stretch)
        found[0], held = point, ZERO + 1
        while held <= width and others[point, held - 1] >= 0 and -cells[held - 1] <= bound:
            found[held] = others[point, held - 1]
            held += 1
        unsure[point] = held > width
        _measure(exact, point, found, held, squares)
        held = _keep_up_to(squares, found, held, limit)
        write_nearest(squares, found, held, out_squares[point], out_indices[point])


@kernel()
def mark_within(
    tile: Singles, exact: Exact, rows: Integers, columns: Integers, limit: float, hits: Mask
) -> None:
    """Threads may share `hits`: they only ever set one."""
    squares, found = candidate_room(ZERO + 1)
    for turn, row in enumerate(rows):
        bound, close = limit * exact.scale * exact.stretch + exact.slacks[row], False
        for at in range(len(columns)):  # vectorises, and most rows end here
            close |= tile[turn, at] <= bound
        for at in range(len(columns) * close):
            if tile[turn, at] <= bound and not hits[at]:
                found[0] = columns[at]
                _measure(exact, row, found, ZERO + 1, squares)
                if squares[0] <= limit:
                    hits[at] = True


@kernel(fastmath={"reassoc"})
def free_near_ball(points: Floats, labels: Integers, rows: Integers, limit: float) -> Integers:
    """The free points that a ball around the rows does not rule out of reach."""
    dimensions = points.shape[1]
    centre, found, held = np.zeros(dimensions), np.empty(len(points), np.int64), 0
    for row in rows:
        for dimension in range(dimensions):
            centre[dimension] += points[row, dimension] / len(rows)
    widest = 0.0
    for row in rows:
        widest = max(widest, _to_centre(points, row, centre))
    reach = (np.sqrt(widest) + np.sqrt(limit)) ** 2 * (1 + 1e-9)
    for point in range(len(points)):
        if labels[point] == FREE and _to_centre(points, point, centre) <= reach:
            found[held] = point
            held += 1
    return found[:held]


@kernel(fastmath={"reassoc"})
def _to_centre(points: Floats, point: int, centre: Floats) -> float:
    square = 0.0
    for dimension in range(len(centre)):
        square += (points[point, dimension] - centre[dimension]) ** 2
    return square
