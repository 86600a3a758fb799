"""What a row of holdings says beside its weight: short, an option, cash, or an amendment."""

import re

import numpy as np
import polars as pl

from ringwatch.sources.files.amounts import MISSING, Floats
from ringwatch.sources.files.distinct import as_text, has_words
from ringwatch.sources.files.formats.table import Block
from ringwatch.sources.files.skipping import Fault

_SHORT = r"^(short|s|sell|空|空头|-1?)$"
_LONG = rf"^(long|l|buy|b|cash|多|多头|\+?1|\+|{'|'.join(map(re.escape, sorted(MISSING)))}|n\.a)$"


class PositionCells:
    def details(self, block: Block) -> pl.DataFrame:
        def says(role: str, pattern: str) -> np.ndarray:
            cells = block.keys.get(role)
            return np.zeros(len(block.lines), bool) if cells is None else has_words(cells, pattern)

        return pl.DataFrame(
            {
                "cash": says("asset_class", r"^(cash(?! (equit|bond))|money market)"),
                "security": says("asset_class", r"^((cash )?equit|stock|stk|common|etf)"),
                "adds": says("amendment", r"^(new|add)"),
                "restates": says("amendment", r"^(restate|replace)"),
            }
        )

    def sign(self, block: Block, details: pl.DataFrame, weights: Floats) -> list[Fault]:
        """Make short positions negative, in place. Return the rows to leave out."""
        if "side" not in block.keys:
            return []
        sides = as_text(block.keys["side"]).fill_null("").replace("-", "")
        short = has_words(sides, _SHORT)
        weights[short] = -np.abs(weights[short])
        unknown = ~short & ~has_words(sides, _LONG) & np.isfinite(weights)
        return [Fault("side", "rows that say neither long nor short", unknown, tolerated=False)]


def with_options(block: Block) -> Block:
    """A put, a call and the share are three instruments, though they may have one id."""
    if not block.keys.keys() & {"option", "asset_class"}:
        return block
    roles = block.keys.keys() & {"instrument", "option", "asset_class", "expiry", "strike"}
    cells = {role: as_text(block.keys[role]).str.strip_chars() for role in roles}
    if "strike" in cells:  # 50.00 is 50
        cells["strike"] = cells["strike"].str.replace(r"(\.\d*[1-9])0+$|\.0+$", "$1")
    if "option" in cells:
        codes = {"P": "PUT", "PE": "PUT", "C": "CALL", "CE": "CALL"}
        written = pl.col("option").str.to_uppercase().replace(codes)
    else:
        written = pl.col("asset_class").str.to_uppercase()
    name, right = pl.col("instrument"), written.str.extract(r"\b(PUT|CALL)S?\b")
    terms = [pl.col(role).replace("", None) for role in ("expiry", "strike") if role in cells]
    option = pl.concat_str(name, right, *terms, separator=" ", ignore_nulls=True)
    named = pl.when(right.is_not_null() & (name != "")).then(option).otherwise(name)
    instruments = pl.DataFrame(cells).select(named).to_series()
    return block._replace(keys={**block.keys, "instrument": instruments})
