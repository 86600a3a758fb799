"""Values that are no data: codes for a missing value, rows of totals, and cash."""

import re

import numpy as np

from ringwatch.sources.files.amounts import CURRENCY_CODE, Floats, Mask
from ringwatch.sources.files.distinct import Codes
from ringwatch.sources.files.headers import Kind

# 99, 99.9, 999, 9999.99 and the like, and the same as percentages.
_NINES = np.array([(10**n - 1) / 10**places for n in range(2, 10) for places in range(n + 1)])
_SUM = r"((grand |sub-? ?)?totals?|summe|gesamt\w*|net assets)"
_TOTAL = re.compile(rf"{_SUM}\b.*|.*\b{_SUM}:?|.*(合计|总计|小计).*", re.IGNORECASE)
# Total Stock Market ETF and Total SA are securities, whatever their size.
_SECURITY = re.compile(
    r"total .*\b(etf|index|trust|return|market|(?<!total )fund|inc|corp|ltd|plc|s\.?[ae])\b"
    r"(?! value)",
    re.IGNORECASE,
)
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

    labels = [bool(_TOTAL.fullmatch(name)) and not _SECURITY.match(name) for name in names]
    called = np.array(labels)[instrument]
    rest = sums(~called)
    complete = np.isclose(rest, 100, _ROUNDING) | np.isclose(rest, 1, _ROUNDING)
    least = np.where(complete, 2 * _ROUNDING, 0.9) * np.abs(rest)
    totals: Mask = called & ((np.abs(sums(called)) >= least) & (rest != 0))[owner]
    # Under any other label, a total looks like a position of one half, unless it completes 100%.
    # Words among codes are totals if they repeat the rest: once, or twice with subtotals.
    words = np.array([not (_LIKE_A_CODE.fullmatch(name) or is_cash(name)) for name in names])
    if 0 < words.mean() < 0.5:
        worded = words[instrument] | called
        coded, several = sums(~worded), np.bincount(owner, ~worded) > 1
        repeats = [np.isclose(sums(worded), times * coded, _ROUNDING) for times in (1, 2, 3)]
        totals |= worded & (np.any(repeats, axis=0) & several & ~complete)[owner]
    # Any label is a total if it is that half, and comes last, in most portfolios.
    tested = ~complete & (np.bincount(owner) > 3)
    last_line = np.zeros(len(rest), line.dtype)
    np.maximum.at(last_line, owner, line)
    last = np.flatnonzero((line == last_line[owner]) & tested[owner])
    half = last[np.abs(2 * value[last] - rest[owner[last]]) < _ROUNDING * value[last]]
    usual = np.bincount(instrument[half], minlength=len(names)) > max(2, tested.sum() / 2)
    totals[half] |= usual[instrument[half]]
    return totals
