"""How series correlate in every trailing window at once, and what that is worth as evidence.

Evidence is in nats: minus the natural logarithm of a probability. A profile has a column for each
test window, and the four rows that are named below.
"""

import math

import numpy as np

from ringwatch.detectors.returns.panel import NEARLY, SHORTEST_WINDOW, Mask, Null, leading
from ringwatch.detectors.returns.regression import add
from ringwatch.detectors.returns.series import mean_size
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.compiled import VECTORISE, kernel

_Sums = tuple[float, float, float, float, float]

# The correlation and its degrees of freedom inside the window, and in all the bars before it.
CORRELATION, FREEDOM, EARLIER, EARLIER_FREEDOM = range(4)
PLAUSIBLE = 3.0  # nats; evidence under this is no evidence
_HIGHEST = 0.99  # rounding and softened outliers make a higher correlation mean no more


@kernel()
def everyone(rows: Rows) -> Mask:
    return leading(len(rows), len(rows))


@kernel()
def log_ratio(size: float, seen: float, expected: float) -> float:
    """The log-likelihood ratio, a bar, of the seen mean correlation over the expected one.

    Against an expected correlation of 0, this is ALC's likelihood.
    """
    seen, expected = min(seen, _HIGHEST), min(expected, _HIGHEST)
    along = max(1 + (size - 1) * seen, 1e-3) / (1 + (size - 1) * expected)
    ratio = along * (1 - expected) / (1 - seen)
    return max(size * math.log((ratio + size - 1) / size) - math.log(ratio), 0.0) / 2


@kernel()
def evidence(size: float, seen: float, freedom: float, expected: float) -> float:
    """The evidence that a mean correlation lies above the expected one."""
    if seen <= expected:
        return math.log(2)
    ratio = max(freedom - 1, 0.0) * log_ratio(size, seen, expected)
    return ratio + math.log(4 + 4 * math.pi * ratio) / 2


@kernel()
def log_choices(accounts: int, size: int) -> float:
    return math.lgamma(accounts + 1) - math.lgamma(size + 1) - math.lgamma(accounts - size + 1)


@kernel(fastmath=VECTORISE)
def bar_sums(scores: Rows, inside: Mask) -> Rows:
    """By bar: the sum of all pairs' products, what it would be at a correlation of 1, and the
    share of a whole bar that the members who moved amount to."""
    size, bars = 0, scores.shape[1]
    sums = np.zeros((3, bars), np.float32)
    totals, squares, moved = sums[0], sums[1], sums[2]
    for member in range(len(scores)):
        row, size = scores[member], size + inside[member]
        for bar in range(bars if inside[member] else 0):
            totals[bar] += row[bar]
            squares[bar] += row[bar] * row[bar]
            moved[bar] += np.float32(row[bar] != 0)
    for bar in range(bars):
        others = moved[bar] - np.float32(moved[bar] > 0)
        totals[bar] = totals[bar] * totals[bar] - squares[bar]
        squares[bar], moved[bar] = others * squares[bar], others / np.float32(size - 1)
    return sums


@kernel()
def group_profile(scores: Rows, inside: Mask, worth: float, null: Null) -> Floats:
    """Of the mean correlation among the two or more rows that are `inside`."""
    sums, profile = bar_sums(scores, inside), np.empty((4, len(null.windows)))
    cross, most, count, bar = 0.0, 1e-9, 1e-9, scores.shape[1]
    for step in range(len(null.windows)):
        while bar > scores.shape[1] - null.windows[step]:
            bar -= 1
            cross, most, count = cross + sums[0, bar], most + sums[1, bar], count + sums[2, bar]
        profile[CORRELATION, step], profile[EARLIER, step] = cross / most, most
        profile[FREEDOM, step] = worth / (1 / count + null.excess[step])
        profile[EARLIER_FREEDOM, step] = count
    for step in range(len(null.windows)):
        inside = profile[EARLIER, step]
        before = cross - profile[CORRELATION, step] * inside
        profile[EARLIER, step] = before / (most - inside + 1e-3)
        profile[EARLIER_FREEDOM, step] = count - profile[EARLIER_FREEDOM, step]
    return profile


@kernel(fastmath=VECTORISE, forceinline=True)
def _tie_sums(row: Rows, total: Rows, inside: bool, counted: Mask, start: int, end: int) -> _Sums:
    """What goes into a row's correlation with a sum, less itself if it is `inside`."""
    own, zero = np.float32(inside), np.float32(0)
    cross, peaks, bars, squares, others = zero, zero, zero, zero, zero
    for bar in range(np.uint64(start), np.uint64(end)):  # unsigned: no test for a negative index
        rest = (total[bar] - own * row[bar]) * np.float32(counted[bar])
        product, counts = row[bar] * rest, np.float32(rest != 0)
        cross, peaks, bars = cross + product, peaks + product * product, bars + counts
        squares, others = squares + row[bar] * row[bar] * counts, others + rest * rest
    return float(cross), float(peaks), float(bars), float(squares), float(others)


@kernel(forceinline=True)
def _combined(a: _Sums, b: _Sums, times: float) -> _Sums:
    cross, peaks, bars = a[0] + times * b[0], a[1] + times * b[1], a[2] + times * b[2]
    return cross, peaks, bars, a[3] + times * b[3], a[4] + times * b[4]


@kernel(forceinline=True)
def _tie(sums: _Sums, excess: float) -> tuple[float, float]:
    """The correlation and its degrees of freedom."""
    cross, peaks, bars, squares, others = sums
    scale = max(squares * others, 1e-6)
    mean = cross / math.sqrt(scale)
    # Large moves in the same few bars, beyond what the correlation implies, count as fewer bars.
    return mean, 1 / (max(1 / max(bars, 1e-9), peaks / scale / (1 + 2 * mean**2)) + excess)


@kernel(fastmath=VECTORISE)
def total_of(values: Rows) -> float:
    total = np.float32(0)
    for place in range(len(values)):
        total += values[place]
    return float(total)


@kernel(fastmath=VECTORISE)
def sum_of(scores: Rows, chosen: Mask) -> Rows:
    total = np.zeros(scores.shape[1], np.float32)
    for member in range(len(scores)):
        if chosen[member]:
            add(total, scores[member], 1.0)
    return total


@kernel(fastmath=VECTORISE)
def member_profiles(scores: Rows, inside: Mask, counted: Mask, worth: Floats, null: Null) -> Floats:
    """Each row's tie, over its `counted` bars, to the other rows that are `inside`."""
    total, bars = sum_of(scores, inside), scores.shape[1]
    profiles = np.empty((len(scores), 4, len(null.windows)), np.float64)
    for member in range(len(scores)):
        row, own, profile, end = scores[member], counted[member], profiles[member], bars
        whole, later = (
            _tie_sums(row, total, inside[member], own, 0, bars),
            (0.0, 0.0, 0.0, 0.0, 0.0),
        )
        for step in range(len(null.windows)):
            start = bars - null.windows[step]
            later = _combined(later, _tie_sums(row, total, inside[member], own, start, end), 1.0)
            earlier, end = _combined(whole, later, -1.0), start
            profile[CORRELATION, step], freedom = _tie(later, null.excess[step])
            profile[FREEDOM, step] = worth[member] * freedom
            profile[EARLIER, step] = _tie(earlier, 0.0)[0] if earlier[2] else 0.0
            profile[EARLIER_FREEDOM, step] = earlier[2]
    return profiles


@kernel(fastmath=VECTORISE)
def member_fits(
    scores: Rows, inside: Mask, wanted: Mask, step: int, null: Null
) -> tuple[Floats, Floats]:
    """The same in one window, and only for the rows that are `wanted`: correlation and freedom."""
    bars, first = scores.shape[1], scores.shape[1] - null.windows[step]
    total, fits, freedoms = sum_of(scores, inside), np.zeros(len(scores)), np.zeros(len(scores))
    moved = np.empty(bars, np.bool_)
    for member in range(len(scores)):
        if wanted[member]:
            row = scores[member]
            for bar in range(np.uint64(first), np.uint64(bars)):
                moved[bar] = row[bar] != 0
            sums = _tie_sums(row, total, inside[member], moved, first, bars)
            fits[member], freedoms[member] = _tie(sums, null.excess[step])
    return fits, freedoms


@kernel()
def best_window(
    profile: Floats, size: float, new: float, standing: Floats
) -> tuple[int, float, bool]:
    """The most telling window, its evidence, and whether it is tight. A tight one is preferred.

    It takes a correlation of `new` if that is twice what came before, and otherwise of `standing`,
    which is given for each window that counts. Chance is reckoned from about as high a correlation
    as the earlier bars show, if they show one clearly.
    """
    best, most, best_is_tight = 0, -1.0, False
    for step in range(len(standing)):
        mean, earlier = profile[CORRELATION, step], profile[EARLIER, step]
        error = 1 / math.sqrt(profile[EARLIER_FREEDOM, step] * min(size - 1, 3) + 1e-9)
        arrived = profile[EARLIER_FREEDOM, step] < 1 and step < profile.shape[1] - 1
        is_tight = mean >= (new if arrived or 2 * (earlier + 2 * error) <= mean else standing[step])
        if is_tight or not best_is_tight:
            usual = earlier - (2 * error) ** 2 / earlier if earlier > 2 * error else 0.0
            found = evidence(size, mean, profile[FREEDOM, step], usual)
            if found > most or is_tight > best_is_tight:
                best, most, best_is_tight = step, found, is_tight
    return best, most, best_is_tight


@kernel()
def telling_window(profile: Floats, size: float) -> int:
    """The window with most evidence of any tie, or the longest if none has much."""
    best, most = len(profile[0]) - 1, 2 * PLAUSIBLE
    for step in range(profile.shape[1]):
        found = evidence(size, profile[CORRELATION, step], profile[FREEDOM, step], 0.0)
        if found > most:
            best, most = step, found
    return best


@kernel()
def doubt(profile: Floats, size: float, tight: float, below: float) -> tuple[float, int]:
    """The evidence that a tie has lately been weaker than it was, and the window that says so.

    Only windows with a correlation under `below` count, and none longer than the best one.
    """
    lowest = below
    for step in range(profile.shape[1]):
        lowest = min(lowest, profile[CORRELATION, step])
    if lowest == below:
        return 0.0, 0
    best, worst, most = telling_window(profile, size), 0, 0.0
    for step in range(best + 1):
        seen, freedom, was = profile[CORRELATION, step], profile[FREEDOM, step], 0.0
        between = profile[EARLIER_FREEDOM, step] - profile[EARLIER_FREEDOM, best]
        if between >= SHORTEST_WINDOW:
            was = (
                profile[CORRELATION, best] + (profile[CORRELATION, best] - seen) * freedom / between
            )
        found = shortfall(size, seen, freedom, max(was, profile[CORRELATION, best]), tight, below)
        if found > most:
            worst, most = step, found
    return most, worst


@kernel()
def shortfall(
    size: float, seen: float, freedom: float, was: float, tight: float, below: float
) -> float:
    """The evidence that a correlation, if under `below`, is not what it was or is not tight."""
    expected = max(NEARLY * min(was, 1.0), tight)
    if seen >= min(expected, below):
        return 0.0
    # A ring's shared moves are fat-tailed, so a partial fall may be no more than a calm spell.
    weight = 1.0 if seen < below / 2 else 0.5
    return weight * max(freedom, 0.0) * log_ratio(size, max(seen, 0.0), expected)


@kernel()
def shared_volatility(scores: Rows, window: int) -> float:
    """In standard errors, how the sizes of the rows' moves correlated before the window."""
    size, bars = len(scores), scores.shape[1] - window
    sizes = np.zeros((size, bars), np.float32)
    for member in range(size):
        row = scores[member, :bars]
        usual = mean_size(row)
        for bar in range(bars):
            sizes[member, bar] = abs(row[bar]) - usual if row[bar] else 0.0
    sums = bar_sums(sizes, everyone(sizes))
    pairs = total_of(sums[2]) * size * (size - 1) / 2
    return float(total_of(sums[0]) / (total_of(sums[1]) + 1e-9) * math.sqrt(pairs))


@kernel()
def sign_evidence(scores: Rows, window: int, correlation: float) -> float:
    """Evidence against random signs, which holds whatever the sizes of the moves are.

    Each member in turn bets on its sign from the members before it. If signs are coin tosses, each
    bet is fair, so the winnings reach W with a probability of at most 1 / W. Most that do so
    overshoot, so it is lower by about the spread of their logarithm (Bahadur and Rao).
    """
    rho = min(max(correlation, 0.0), _HIGHEST**5)
    total, winnings, variance = np.zeros(window), 0.0, 0.0
    for member in range(len(scores)):
        row, squares, moves = scores[member, scores.shape[1] - window :], 1e-9, 0
        for bar in range(window):
            squares, moves = squares + row[bar] * row[bar], moves + (row[bar] != 0)
        scale, weight = math.sqrt(moves / squares), rho / (1 + (member - 1) * rho)
        slope = 2 * weight / (1 - member * rho * weight)
        for bar in range(window):
            odds = slope * total[bar] * row[bar] * scale
            chance = 1 / (1 + math.exp(min(-odds, 50.0)))
            winnings += math.log(2 * chance)
            variance += chance * (1 - chance) * odds * odds
            total[bar] += row[bar] * scale
    return winnings + math.log(1 + 2 * math.pi * variance) / 2 * (winnings > 0)
