"""Reading returns, prices and weights as they are typed: 1.234,5 and (0.3%) and $12."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringwatch.sources.files.report import quoted

UNREADABLE = np.inf  # a blank is NaN
MISSING = frozenset(
    {"", "-", "--", "---", ".", "na", "n/a", "n.a.", "#n/a", "#n/a n/a", "<na>"}
    | {"nan", "null", "none", "\\n"}
)
CURRENCY_CODE = "(?:usd|eur|gbp|chf|jpy|cny|rmb|hkd|cad|aud|inr)"
_CURRENCY = rf"(?:(?:us|hk|[acr])?\p{{Sc}}|{CURRENCY_CODE}|元)"
_EXPONENT = r"(?:e[+-]?[0-9]+)?"
_POINT = rf"^(?:[0-9]*|[1-9][0-9]{{0,2}}(?:,[0-9]{{2,3}})*,[0-9]{{3}})(?:\.[0-9]*)?{_EXPONENT}$"
_COMMA = rf"^(?:[0-9]*|[1-9][0-9]{{0,2}}(?:\.[0-9]{{3}})+)(?:,[0-9]+)?{_EXPONENT}$"
_SPACED = r"^[0-9]{1,3}(?:[ '\x{2019}][0-9]{3})+(?:[.,][0-9]*)?$"
_SHOWS_POINT = r"^-?(?:(?:0|[0-9]{4,})\.[0-9]+|[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,}))$"

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


class Amounts:
    """Reads one file's numbers. What they show of its decimal mark settles those like 1,234."""

    def __init__(self, decimal: str | None, separator: str) -> None:
        self.doubt = ""  # a number that the file does not settle
        self._given = decimal
        self._separator = separator  # none, in a format that has numbers of its own
        self._shown: set[str] = set()  # the decimal marks that the file has shown

    def read(self, cells: pl.Series) -> tuple[Floats, NDArray[np.bool_]]:
        """The numbers, and which of them had a % sign."""
        percent = np.zeros(len(cells), bool)
        if not cells.dtype.is_numeric():
            cells = cells.cast(pl.String)
        plain = cells.cast(pl.Float64, strict=False)
        numbers = plain.to_numpy(writable=True)
        if cells.dtype != pl.String:
            return numbers, percent
        if not self._shown and cells.head(10_000).str.contains(_SHOWS_POINT).any():
            self._shown.add(".")
        filled = (cells != "").fill_null(False)
        trusted = self._shown == {"."}
        rest = np.flatnonzero((filled & plain.is_null() if trusted else filled).to_numpy())
        if len(rest):
            numbers[rest], percent[rest] = self._spelled(cells.gather(rest))
        if trusted and self._shown != {"."}:
            return self.read(cells)
        return numbers, percent

    def _spelled(self, cells: pl.Series) -> tuple[Floats, NDArray[np.bool_]]:
        parts = _split(cells)
        point, comma = parts["point"], parts["comma"]
        for mark, fits, other in ((".", point, comma), (",", comma, point)):
            if (fits.is_not_null() & other.is_null()).any():
                self._shown.add(mark)
        ambiguous = cells.filter(point != comma)
        decimal = self._decimal(ambiguous, point) if len(ambiguous) else "."
        if not decimal:
            self.doubt = self.doubt or quoted(ambiguous[0])
        first, second = (comma, point) if decimal == "," else (point, comma)
        numbers = first.fill_null(second).fill_null(UNREADABLE).to_numpy(writable=True)
        numbers[parts["missing"].to_numpy()] = np.nan
        return numbers, parts["percent"].to_numpy()

    def _decimal(self, ambiguous: pl.Series, numbers: pl.Series) -> str | None:
        """The file's own evidence comes first, because an option covers every file of a run."""
        with_point = ambiguous.str.contains(".", literal=True)
        shown = set(self._shown)
        if not self._separator and with_point.any():  # these may be numbers, and not text at all
            shown.add(".")
        if len(shown) == 1:
            return shown.pop()
        if self._given or shown or not with_point.all() or self._separator == ";":
            return self._given
        # With nothing to go by, 1.234 is what it seems, unless it stands beside 987.
        beside_hundreds = (numbers.abs() >= 100).filter(numbers % 1 == 0).any()
        return "." if self._separator == "," or not beside_hundreds else None


def _split(cells: pl.Series) -> pl.DataFrame:
    """Each cell's value with a decimal `point` and `comma`, or null; `percent`; `missing`."""
    text, digits = pl.col("text"), pl.col("digits")
    tidy = text.str.normalize("NFKC").str.to_lowercase().str.strip_chars()
    bare = text.str.replace_all(rf" ?(?:%|{_CURRENCY}) ?", "")
    unsigned = digits.str.replace(r"^(?:\((.*)\)|[+-] ?(.*)|(.*)-)$", "$1$2$3")
    sign = pl.when(digits.str.contains(r"^[(-]|-$")).then(-1.0).otherwise(1.0)
    joined = digits.str.replace_all(r"[ '\x{2019}]", "")

    def value(pattern: str, thousands: str) -> pl.Expr:
        written = digits.str.replace_all(thousands, "", literal=True).str.replace(",", ".")
        number = written.cast(pl.Float64, strict=False) * pl.col("sign")
        return pl.when(digits.str.contains(pattern)).then(number)

    return (
        pl.LazyFrame({"text": cells})
        .select(tidy.str.replace_all(r"[\x{2010}-\x{2015}\x{2212}]", "-"))
        .with_columns(digits=bare)
        .with_columns(sign=sign, digits=unsigned)
        .with_columns(digits=pl.when(digits.str.contains(_SPACED)).then(joined).otherwise(digits))
        .select(
            point=value(_POINT, ","),
            comma=value(_COMMA, "."),
            percent=text.str.contains("%", literal=True),
            missing=text.is_in(sorted(MISSING)),
        )
        .collect()
    )


def classify(cells: list[str]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which cells are numbers, and which are words. A failed formula is neither."""
    texts = pl.Series(cells, dtype=pl.String)
    numbers, _ = Amounts(".", ",").read(texts)
    failed = texts.str.contains(r"^(#|-?inf$)").to_numpy()
    return np.isfinite(numbers), np.isinf(numbers) & ~failed
