"""Values that are no data: codes for a missing value, rows of totals, and cash."""

import re
from collections.abc import Callable

import numpy as np

from ringwatch.sources.files.amounts import CURRENCY_CODE, Floats, Mask
from ringwatch.sources.files.distinct import Codes
from ringwatch.sources.files.headers import Kind

# 99, 99.9, 999, 9999.99 and the like, and the same as percentages.
_NINES = np.array([(10**n - 1) / 10**places for n in range(2, 10) for places in range(n + 1)])
_SUM = r"((grand |sub-? ?)?totals?|summe|gesamt\w*|net assets)"
_ENDS_AS_TOTAL = re.compile(rf".*\b{_SUM}:?|.*(合计|总计|小计).*", re.IGNORECASE)
_STARTS_AS_TOTAL = re.compile(rf"{_SUM}\b.*", re.IGNORECASE)
_WHOLE = "(accounts?|portfolios?|funds|firm|all|overall|(net )?assets|(market )?value|holdings)"
_JUST_TOTAL = re.compile(rf"({_WHOLE} )?{_SUM}( {_WHOLE})?:?|合计|总计|(?-i:Sum)", re.IGNORECASE)
_CASH = re.compile(
    rf"\W*({CURRENCY_CODE}[\W_]*)?(cash|kasse|barbestand|liquidität)([\W_]*{CURRENCY_CODE})?\W*"
    rf"|{CURRENCY_CODE}|cash ?(&|and\b|/|equiv|balance|collateral|sweep).*|money market"
    r"|pending activity|(net )?other (net )?assets.*|[a-z]{3}xx\*+|现金.*|银行存款.*",
    re.IGNORECASE,
)
_LIKE_A_CODE = re.compile(r"[A-Z0-9][-A-Z0-9./:_]*|\S*[\d.]\S+|\S*\d")
_ROUNDING = 0.02
_UNLISTED = 0.1  # the share of a total that may be in rows with no instrument


def missing_codes(kind: Kind, values: Floats) -> Mask:
    """Numbers that stand for no value, among the values of one file."""
    codes = np.zeros(len(values), bool)
    if kind == "returns":
        odd = np.flatnonzero((values <= -0.98) | (values > 9.98))
        codes[odd] = (values[odd] < -1) | _is_nines(values[odd])
    elif kind == "holdings":  # -99 may be a short position, but hardly the only one
        odd = np.flatnonzero(values < 0)
        codes[odd] = (values[odd] <= -99).all() and _is_nines(values[odd]).all()
    elif kind == "prices":  # and 9999 may be a price, but hardly among prices of 50
        odd = np.flatnonzero(values >= 9999)
        nines = _is_nines(values[odd])
        codes[odd] = nines & (np.count_nonzero(values >= 5000) == nines.sum())
    return codes


def _is_nines(values: Floats) -> Mask:
    return np.isin(np.abs(values).round(9), _NINES.round(9))


def is_just_total(name: str) -> bool:
    """Whether it cannot well be the name of an account, as Total Return Fund is."""
    return bool(_JUST_TOTAL.fullmatch(name))


def is_cash(name: str) -> bool:
    return bool(_CASH.fullmatch(name))


def find_totals(
    names: list[str], instrument: Codes, owner: Codes, value: Floats, line: Codes
) -> Mask:
    """Rows that add up the rest of their portfolio, as a company that is called Total does not."""

    def sums(rows: Mask) -> Floats:
        return np.asarray(np.bincount(owner, np.where(rows, value, 0)), np.float64)

    def labelled(test: Callable[[str], object]) -> Mask:
        return np.array([bool(test(name)) for name in names])

    words = ~(labelled(_LIKE_A_CODE.fullmatch) | labelled(is_cash))
    among_codes = words.mean() < 0.5
    # Among names, one that starts with Total may well be a fund's.
    starts = labelled(_STARTS_AS_TOTAL.fullmatch)
    called = labelled(is_just_total) | labelled(_ENDS_AS_TOTAL.fullmatch) | (starts & among_codes)
    called = called[instrument]
    rest = sums(~called)
    totals: Mask = called & ((np.abs(sums(called)) >= 0.9 * np.abs(rest)) & (rest != 0))[owner]
    # Under any other label, a total looks like a position of one half, unless it completes 100%.
    tested = ~(np.isclose(rest, 100, _ROUNDING) | np.isclose(rest, 1, _ROUNDING))
    # Odd labels are totals if they repeat the rest: once, or twice with subtotals.
    odd = (words if among_codes else starts)[instrument] | called
    others, several = sums(~odd), np.bincount(owner, ~odd) > 1
    repeats = [np.isclose(sums(odd), times * others, _ROUNDING) for times in (1, 2, 3)]
    totals |= odd & (np.any(repeats, axis=0) & several & tested)[owner]
    # A last row that is about that half is a total if it says so, or is in most portfolios.
    tested &= np.bincount(owner) > 3
    final_line = np.zeros(len(rest), line.dtype)
    np.maximum.at(final_line, owner, line)
    last = np.flatnonzero((line == final_line[owner]) & tested[owner])
    label, gap = instrument[last], np.abs(2 * value[last] - rest[owner[last]])
    half = gap < _ROUNDING * value[last]
    usual = np.bincount(label[half], minlength=len(names)) > max(2, tested.sum() / 2)
    totals[last] |= (half & usual[label]) | (starts[label] & (gap < _UNLISTED * value[last]))
    return totals
