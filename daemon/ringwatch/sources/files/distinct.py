"""Turning columns of ids and times into codes, with one look in Python at each distinct cell."""

import re
import unicodedata
import zlib

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringwatch.limits import MAX_ID_LENGTH
from ringwatch.sources.files.report import Report, quoted

Codes = NDArray[np.int32]
BLANK, UNUSABLE = -1, -2
_SLOT_BITS = 21
_SLOTS = 2**_SLOT_BITS
# Cells that stand for no id. NA, NAN and NULL are left alone, because they may be tickers.
_NO_ID = frozenset({"", "-", "--", "\u2013", "\u2014", "#N/A", "N/A", "n/a", "nan"})
_AS_NUMBER = r"^([0-9]+\.0|[0-9]([.,][0-9]+)?[eE]\+[0-9]+|[0-9]{1,3}([ ,][0-9]{3})+)$"
_FILLER = re.compile(r"([A-Z]{2})?(0{7,}|9{7,})|X{7,}")  # in place of a CUSIP, SEDOL or ISIN


class Distinct:
    def __init__(self) -> None:
        # A cache of codes by 64-bit hash, several times faster than Polars' own categories.
        self._hashes = np.zeros(_SLOTS, np.uint64)
        self._codes = np.zeros(_SLOTS, np.int32)

    def code(self, text: str) -> int:
        """The same text must always get the same code."""
        raise NotImplementedError

    def encode(self, cells: pl.Series) -> Codes:
        if not (cells.dtype.is_temporal() or cells.dtype.is_integer()):
            cells = as_text(cells)
        # The seed keeps a date apart from the integer that stores it. No hash is left as zero.
        hashes = cells.hash(zlib.crc32(str(cells.dtype).encode())).to_numpy() | np.uint64(1)
        slots = (hashes >> np.uint64(64 - _SLOT_BITS)).view(np.int64)
        codes: Codes = self._codes.take(slots)
        missed = np.flatnonzero(self._hashes.take(slots) != hashes)
        if len(missed):
            _, first, which = np.unique(hashes[missed], return_index=True, return_inverse=True)
            order = np.argsort(first)  # as they come, so that sorted ids get sorted codes
            first = missed[first]
            texts = as_text(cells.gather(first[order])).fill_null("").to_list()
            found = np.empty(len(first), np.int32)
            found[order] = list(map(self.code, texts))
            codes[missed] = found[which]
            self._hashes[slots[first]] = hashes[first]
            won = self._hashes[slots[first]] == hashes[first]
            self._codes[slots[first[won]]] = found[won]
        return codes


class Ids(Distinct):
    def __init__(self) -> None:
        super().__init__()
        self.codes: dict[str, int] = {}

    def code(self, text: str) -> int:
        name = text if text.isascii() and text.isalnum() and text != "nan" else clean_id(text)
        if not 0 < len(name) <= MAX_ID_LENGTH:
            return UNUSABLE if name else BLANK
        return self.codes.setdefault(name, len(self.codes))


class InstrumentIds(Ids):
    def code(self, text: str) -> int:
        return BLANK if _FILLER.fullmatch(text.strip()) else super().code(text)


def as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():  # pandas stores whole numbers so, once one of them is missing
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def clean_text(text: str) -> str:
    """The same text however it was typed: no padding, no special spaces, accents composed."""
    if not text.isascii():
        text = re.sub("[\xa0\u2007\u202f]", " ", unicodedata.normalize("NFC", text))
        text = re.sub("[\u200b\ufeff]", "", text).strip()
    return text.strip(" \t\r\n\0")


def clean_id(text: str) -> str:
    name = clean_text(text)
    if name.startswith('="') and name.endswith('"'):  # how exports make Excel keep zeros
        name = name[2:-1].strip()
    if name.isdecimal():  # full-width digits
        return unicodedata.normalize("NFKC", name)
    return "" if name in _NO_ID else name


def clean_ids(cells: pl.Series) -> pl.Series:
    """For ids too many to look at one by one. Null is no id."""
    if not cells.count():
        return as_text(cells)
    text = as_text(cells).str.strip_chars()
    none = text.is_in(sorted(_NO_ID)) | text.str.contains(f"^(?:{_FILLER.pattern})$")
    return text.set(none.fill_null(False), None)


def as_words(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".")


def has_words(cells: pl.Series, pattern: str) -> NDArray[np.bool_]:
    """Which cells start with the pattern, in a column of a few words."""
    if not cells.count():
        return np.full(len(cells), bool(re.match(pattern, "")))
    texts = as_text(cells).fill_null("")
    matching = [text for text in texts.unique() if re.match(pattern, as_words(text))]
    return texts.is_in(matching).to_numpy()


def note_spoiled(names: list[str], report: Report) -> None:
    """An id is never changed, so point out those that seem to have been mistyped or re-saved."""
    ids = pl.Series(names, dtype=pl.String)
    spoiled = ids.filter(ids.str.contains(_AS_NUMBER))
    what = "ids written like amounts, and kept as they are"
    report.note(what, map(quoted, spoiled), len(spoiled))
    loose = ids.str.normalize("NFKC").str.to_lowercase().str.replace(r"^0+|\.$", "")
    if loose.n_unique() < len(loose):
        twinned = loose.is_duplicated()
        twins = ids.filter(twinned).gather(loose.filter(twinned).arg_sort())
        what = "ids kept apart that differ only in leading zeros, case or a final point"
        report.note(what, map(quoted, twins), len(twins))


def sort_names(names: list[str], codes: Codes) -> list[str]:
    """The names in use, sorted. The codes are changed in place to index them."""
    used = np.zeros(len(names), bool)
    used[codes] = True
    order = sorted(np.flatnonzero(used).tolist(), key=names.__getitem__)
    ranks = np.zeros(len(names), np.int32)
    ranks[order] = np.arange(len(order))
    codes[:] = ranks[codes]
    return [names[code] for code in order]
