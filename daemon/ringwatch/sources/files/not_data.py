"""Values that are no data: codes for a missing value, rows of totals, and cash."""

import re

import numpy as np
from numpy.typing import NDArray

from ringwatch.sources.files.amounts import Floats
from ringwatch.sources.files.distinct import Codes
from ringwatch.sources.files.headers import Kind

Mask = NDArray[np.bool_]
# 99, 99.9, 999, 9999.99 and the like, and the same as percentages.
_NINES = np.array([(10**n - 1) / 10**places for n in range(2, 10) for places in range(n + 1)])
_SUM = r"((grand |sub-? ?)?totals?|summe|gesamt\w*|net assets)"
_TOTAL = re.compile(rf"{_SUM}\b.*|.*\b{_SUM}:?|.*(合计|总计|小计).*", re.IGNORECASE)
_CURRENCY = "(usd|eur|gbp|chf|jpy|cny|hkd|cad|aud|inr)"
_CASH = re.compile(
    rf"\W*({_CURRENCY}[\W_]*)?(cash|kasse|barbestand|liquidität)([\W_]*{_CURRENCY})?\W*|{_CURRENCY}"
    r"|cash ?(&|and\b|/|equiv|balance|collateral|sweep).*|money market|pending activity"
    r"|(net )?other (net )?assets.*|现金.*|银行存款.*",
    re.IGNORECASE,
)
_LIKE_A_CODE = re.compile(r"[A-Z0-9][-A-Z0-9./:_]*|\S*\d\S*")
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


def is_total(name: str) -> bool:
    return bool(_TOTAL.fullmatch(name))


def is_cash(name: str) -> bool:
    return bool(_CASH.fullmatch(name))


def find_totals(names: list[str], instrument: Codes, owner: Codes, value: Floats) -> Mask:
    """Rows that add up the rest of their portfolio, as a company that is called Total does not."""
    called = np.array(list(map(is_total, names)))[instrument]
    rest = np.bincount(owner, np.where(called, 0, value))
    claimed = np.bincount(owner, np.where(called, np.abs(value), 0))
    totals: Mask = called & ((claimed >= 0.9 * np.abs(rest)) & (rest != 0))[owner]
    # Under any other label, a total looks like a position of one half. So it must not complete
    # 100%, and must either be words among codes or be found in most portfolios.
    whole = np.isclose(rest, 100, _ROUNDING) | np.isclose(rest, 1, _ROUNDING)
    tested = (np.bincount(owner) > 3) & ~whole
    half = np.flatnonzero(np.abs(2 * value - rest[owner]) < _ROUNDING * value)
    half = half[tested[owner[half]]]
    if len(half):
        coded = np.array([bool(_LIKE_A_CODE.fullmatch(name)) for name in names])
        usual = np.bincount(instrument[half], minlength=len(names)) > max(2, tested.sum() / 2)
        totals[half] |= (usual | (~coded & (coded.mean() > 0.5)))[instrument[half]]
    return totals
