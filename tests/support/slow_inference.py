"""The rules for inferred trades, one position at a time, on a whole history of whole reports."""

from collections import Counter, defaultdict
from itertools import pairwise
from math import exp, log, sqrt
from statistics import median_high, median_low
from types import SimpleNamespace


def slow_trades(reports):
    """From {account: {day: positions}} to {(day, account, instrument): quantity}."""
    by_day = defaultdict(dict)
    for account, history in reports.items():
        for (since, old), (day, new) in pairwise(sorted(history.items())):
            by_day[day][account] = _compare(old, new, day - since)
    return {
        (day, account, name): quantity
        for day, pairs in by_day.items()
        for account, pair in pairs.items()
        for name in {*pair.old, *pair.new}
        if (quantity := _traded(pair, name, list(pairs.values())))
    }


def _gross(positions):
    return sum(map(abs, positions.values()))


def _compare(old, new, days):
    ratios = {name: log(new[name] / old[name]) for name in old if old[name] * new.get(name, 0) > 0}
    unchanged = sum(ratio == 0 for ratio in ratios.values())
    unit = "values" if len(ratios) > 1 else "either"
    unit = "shares" if unchanged and 2 * unchanged >= len(ratios) else unit
    fixed_total = abs(_gross(old) - _gross(new)) <= 0.02 * _gross(new)
    votes = [*ratios.values()] + [0] * (not fixed_total or not ratios)
    low, high = median_low(votes), median_high(votes)
    alone = len(ratios) == 1 and not fixed_total and high - low < log(50)
    low, high = (0, 0) if alone else (low, high)
    moves = {name: ratio - min(max(ratio, low), high) for name, ratio in ratios.items()}
    margin = log(1.25) + (0 if unit == "shares" else 0.06 * sqrt(days))
    return SimpleNamespace(**locals(), scale=(low + high) / 2)


def _resized(pair, name):
    move = pair.moves.get(name, 0)
    large = abs(move) > pair.margin / 2
    return large and abs(pair.new[name] * (1 - exp(-move))) > 0.001 * _gross(pair.new)


def _shared_move(name, unit, pairs):
    movers = [pair for pair in pairs if _resized(pair, name)]
    if not movers:
        return 0
    middle = median_low(pair.moves[name] for pair in movers)
    agreeing = sum(abs(pair.moves[name] - middle) <= pair.margin / 3 for pair in movers)
    steady = Counter(
        "shares" if pair.unit == "shares" else "values"
        for pair in pairs
        if name in pair.moves and abs(pair.moves[name]) <= pair.margin / 2
    )
    steady["either"] = min(steady["shares"], steady["values"])
    return middle if agreeing >= 2 and 2 * agreeing > len(movers) + steady[unit] else 0


def _is_cut(listed, other, days):
    size = len(listed)
    round_number = size % 5 == 0 and size >= (5 if days >= 20 else 10)
    return round_number and not size < len(other) < size + 5


def _traded(pair, name, pairs):
    before, after = pair.old.get(name, 0) * exp(pair.scale), pair.new.get(name, 0)
    shared = _shared_move(name, pair.unit, pairs)

    def clear(move):
        return all(abs(rest) > pair.margin and rest * move > 0 for rest in (move, move - shared))

    if name in pair.moves:
        rescaled = [abs(other.scale) > other.margin for other in pairs if len(other.moves) > 1]
        doubted = pair.alone and sum(rescaled) > 0.1 * len(rescaled)
        traded = _resized(pair, name) and clear(pair.moves[name]) and not doubted
        return after - before * exp(shared) if traded else 0
    lacking, holding = (pair.old, pair.new) if after else (pair.new, pair.old)
    if not (before and after) and _is_cut(lacking, holding, pair.days):
        if pair.unchanged and _gross(pair.new) > 200 and pair.days >= 20:
            return 0
        smallest = min(map(abs, lacking.values())) * (exp(pair.scale) if after else 1)
        above = max(log(abs(after or before) / smallest), 0)
        if not clear(above if after else -above):
            return 0
    return after - before
