"""What a blotter's words mean: which rows are purchases, sales, cancelled, or no trade at all."""

import re
from enum import IntEnum

import numpy as np
import polars as pl

from ringwatch.limits import MAX_PRICE
from ringwatch.sources.files.amounts import Amounts, Floats
from ringwatch.sources.files.distinct import Distinct, as_words, clean_ids, has_words
from ringwatch.sources.files.formats.table import Block
from ringwatch.sources.files.layout import Layout
from ringwatch.sources.files.skipping import Fault

# The first word that fits decides, as in "You sold Best Buy". The digits are FIX's codes.
_SIDES = re.compile(
    r"(?P<BUY>^(b|p|l|by|bc|bt[oc]|1|\+1?|long|cover)$|买"
    r"|\b(buy|bought|bot|purchased?|kauf|achat|compra)\b)"
    r"|(?P<SELL>^(s|ss|sl|st[oc]|[256]|-1?|short)$|卖"
    r"|\b(sell|sold|sld|sale|verkauf|vente|venta)\b)"
    r"|(?P<NO_TRADE>红利|股息|利息|转入|转出|\b(div|interest|fee|tax|transfer|deposit|withdraw"
    r"|journal|split|reinvest|merger|expir|assign))"
)
_REVERSAL = re.compile(r"cancel\w*|cxl|\(ca\.?\)|storno")
_NOT_DONE = (
    r"(?!part).*\b(cancel|reject|expire)|cxl|bust|void|delete|revers|unfill|fail|storn"
    r"|已撤|撤单|废单|未成交"
)
_DONE = r"fill|execut|complete|done"
_WAITING = r"open|pending|new|work|queue|submit"  # an order, where others are said to be done
_YES = r"(y|yes|true|1|x)$"


class Side(IntEnum):
    BLANK, BUY, SELL, REVERSAL, NO_TRADE, UNKNOWN = range(6)


def read_side(written: str) -> Side:
    text = as_words(written)
    match = _SIDES.search(bare := _REVERSAL.sub("", text).strip())
    side = Side[str(match.lastgroup)] if match else Side.UNKNOWN if text else Side.BLANK
    return Side.REVERSAL if bare != text and side in (Side.BUY, Side.SELL) else side


class _Sides(Distinct):
    def code(self, text: str) -> int:
        return read_side(text)


class TradeCells:
    """Reads the columns that only trades have."""

    def __init__(self, layout: Layout, amounts: Amounts) -> None:
        self._amounts, self._sides = amounts, _Sides()
        status = layout.header[layout.keys["status"]] if "status" in layout.keys else ""
        self._cancelled = _YES if "cancel" in status.lower() else _NOT_DONE

    def details(self, block: Block) -> pl.DataFrame:
        """Read before the quantities, because prices show which mark is the decimal one."""
        blank = pl.repeat(None, len(block.lines), dtype=pl.String, eager=True)
        prices, _ = self._amounts.read(block.keys.get("price", blank))
        prices[~((prices > 0) & (prices <= MAX_PRICE))] = np.nan
        status = block.keys.get("status", blank)
        waiting = has_words(status, _WAITING) & has_words(status, _DONE).any()
        return pl.DataFrame(
            {
                "price": prices,
                "id": clean_ids(block.keys.get("id", blank)),
                "side": self._sides.encode(block.keys.get("side", blank)),
                "cancelled": has_words(status, self._cancelled),
                "waiting": waiting,
            }
        )

    def sign(self, block: Block, details: pl.DataFrame, quantities: Floats) -> list[Fault]:
        """Make sales negative and cancelled trades zero, in place. Return the rows to leave out."""
        side, cancelled = details["side"].to_numpy(), details["cancelled"].to_numpy()
        has_id = details["id"].is_not_null().to_numpy()
        sells, positive = side == Side.SELL, quantities > 0
        unsigned = (sells & positive).any()
        unknown = (side == Side.UNKNOWN) | ((side == Side.BLANK) & positive & unsigned)
        quantities[sells] = -np.abs(quantities[sells])
        quantities[cancelled] = 0
        backwards = (side == Side.BUY) & (quantities < 0)
        return [
            Fault("", "rows that are not trades", side == Side.NO_TRADE),
            Fault("", "orders that are not filled", details["waiting"].to_numpy()),
            Fault("", "cancelled rows", cancelled & ~has_id),
            Fault("", "rows with a quantity of zero", (quantities == 0) & ~has_id),
            Fault("side", "rows that say neither buy nor sell", unknown & (quantities != 0)),
            Fault("side", "purchases of a negative quantity", backwards),
        ]
