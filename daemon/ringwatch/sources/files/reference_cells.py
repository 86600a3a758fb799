"""What a row of the accounts or instruments file says."""

from contextlib import suppress
from functools import lru_cache

from ringwatch.reference import Account, Instrument
from ringwatch.sources.files.amounts import MISSING
from ringwatch.sources.files.distinct import as_words, clean_id
from ringwatch.sources.files.not_data import is_just_total
from ringwatch.sources.files.report import quoted

# Read as text, these would give strangers one affiliation, and hold back alerts about them.
_UNKNOWN = MISSING | {"\u2013", "\u2014", "?", "unknown", "#ref!", "#value!"}
_YES = frozenset({"true", "t", "yes", "y", "x", "passive", "是"})
_NO = frozenset({"false", "f", "no", "n", "active", "否"}) | _UNKNOWN


def make_account(
    spellings: dict[str, str], name: str, affiliation: str, passive: str, portfolio: str
) -> Account:
    shared = "" if portfolio.lower() in _UNKNOWN else clean_id(portfolio)
    return Account(name, _category(spellings, affiliation), _is_set(passive), shared)


def make_instrument(spellings: dict[str, str], name: str, sector: str) -> Instrument:
    return Instrument(name, _category(spellings, sector))


@lru_cache(maxsize=64)
def _is_set(passive: str) -> bool:
    if passive.lower() in _YES | _NO:
        return passive.lower() in _YES
    with suppress(ValueError):
        if (number := float(passive.replace(",", "."))) in (0, 1):
            return number == 1
    raise ValueError(f"passive is {quoted(passive)}; write 1 or 0")


def _category(spellings: dict[str, str], text: str) -> str:
    """`Alpha Ltd.` and `ALPHA LTD` are one company, under the spelling that came first."""
    if text not in spellings:
        key = " ".join(as_words(text).split())
        unknown = text.lower() in _UNKNOWN or key in _UNKNOWN
        spellings[text] = "" if unknown else spellings.setdefault(key, text)
    return spellings[text]


def is_remark(name: str, cells: list[str]) -> bool:
    """A footer or a row of totals: words with no details, where an id would be."""
    if cells[0]:
        return False
    wordy = name.count(" ") > 1 or ": " in name or not any(map(str.isalnum, name))
    return is_just_total(name) or (wordy and not any(cells))
