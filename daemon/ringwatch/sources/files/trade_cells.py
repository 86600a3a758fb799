"""What a blotter's words mean: which rows are purchases, sales, cancelled, or no trade at all."""

import re
from enum import IntEnum

import numpy as np
import polars as pl

from ringwatch.limits import MAX_PRICE
from ringwatch.sources.files.amounts import Amounts, Floats, Mask
from ringwatch.sources.files.distinct import as_text, as_words, clean_ids, has_words
from ringwatch.sources.files.formats.table import Block
from ringwatch.sources.files.headers import FILLED, plain
from ringwatch.sources.files.layout import Layout
from ringwatch.sources.files.skipping import Fault

# The first word that fits decides, as in "You sold Best Buy". The digits are FIX's codes.
_SIDES = re.compile(
    r"(?P<BUY>^(b|p|l|by|bc|bt[oc]|1|\+1?|(open )?long|close short)$|买|申购"
    r"|\b(buy|bought|bot|purchased?|cover|subscription|kauf|achat|compra)\b)"
    r"|(?P<SELL>^(s|sse?|sl|st[oc]|[256]|-1?|(open )?short|close long)$|卖|赎回"
    r"|\b(sell|sold|sld|sale|redemption|verkauf|vente|venta)\b)"
    r"|(?P<NO_TRADE>红利|股息|利息|转入|转出|\b(div|interest|fee|tax|transfer|deposit|withdraw"
    r"|journal|split|reinvest|merger|expir|assign))"
)
_REVERSAL = re.compile(r"cancel\w*|cxl|\(ca\.?\)|storno")
_NOT_DONE = (
    r"(?!part).*\b(cancel|reject|expire)|canc?$|cxl|bust|void|delete|revers|unfill|fail|storn"
    r"|trade_?cancel|已撤|撤单|废单|未成交"
)
_REJECTED = r".*(reject|expire|unfill|fail|废单|未成交)"
_CORRECTED = r".*(correct|amend|replac|modif|rebook|更正)|corr$|g$"  # G is FIX's Trade Correct
_DONE = r"fill|execut|complete|done"
# An order, where others are said to be done.
_WAITING = r"open|pending(?!.*settl)|new|work|queue|submit"
_UNCLEAR, _UNCLEAR_REASON = r"c$", "rows with a status that may mean cancelled or complete"
_BUSTED = r"bust|void|revers"
_REMARK = r"(\w+ )?(cancell?ed|annulled)\b"
_ORDERED = {"quantity", "qty", "orderqty", "orderquantity"}
_YES = r"(y|yes|true|1|x)$"
_NO_ORIGINAL = r"(?i)^(0+|none|null|na)$"
NO_INSTRUMENT = "(cancelled)"  # stands in where a cancellation gives only an id


class Side(IntEnum):
    BLANK, BUY, SELL, NO_TRADE, UNKNOWN = range(5)


def read_side(written: str) -> Side:
    """The side of "Cancel Buy" is that of the trade it cancels."""
    match = _SIDES.search(text := _REVERSAL.sub("", as_words(written)).strip())
    return Side[str(match.lastgroup)] if match else Side.UNKNOWN if text else Side.BLANK


def _read_sides(cells: pl.Series) -> pl.Series:
    texts = as_text(cells).fill_null("")
    sides = {text: int(read_side(text)) for text in texts.unique()}
    return texts.replace_strict(sides, return_dtype=pl.Int32)


def _trade_ids(cells: pl.Series) -> pl.Series:
    """Where a column has blanks, as that of original ids does, pandas writes 101 as 101.0."""
    ids = clean_ids(cells)
    return ids.str.replace(r"^([0-9]+)\.0$", "$1") if ids.str.ends_with(".0").any() else ids


def split_bought_and_sold(block: Block) -> Block:
    """Rows with a column for purchases and one for sales, as a row with a side for each trade."""
    if "sold" not in block.keys:
        return block
    count = len(block.lines)
    cells = pl.concat([as_text(block.values), as_text(block.keys["sold"])])
    buys, sells = cells.str.contains("[1-9]").fill_null(False).to_numpy().reshape(2, count)
    row, is_sale = np.nonzero(np.stack([buys | ~sells, sells], axis=1))
    keys = {role: column.gather(row) for role, column in block.keys.items()}
    keys["side"] = pl.Series(["buy", "sell"]).gather(is_sale)
    if {"buy_price", "sell_price"} <= keys.keys():
        prices = as_text(keys["sell_price"]), as_text(keys["buy_price"])
        keys["price"] = prices[0].zip_with(keys["side"] == "sell", prices[1])
    for role in keys.keys() & {"id", "original_id"}:  # or a row's sale would correct its purchase
        ids = _trade_ids(keys[role])
        keys[role] = (ids + " sale").zip_with(pl.Series(buys[row] & (is_sale == 1)), ids)
    values = cells.gather(row + count * is_sale)
    return block._replace(lines=block.lines[row], keys=keys, values=values)


def _cancelled_pattern(layout: Layout) -> str:
    """What the status column says of a trade that does not stand."""
    status = plain(layout.header[layout.keys["status"]]) if "status" in layout.keys else ""
    if "cancel" in status:
        return _YES
    if status == "remarks":
        return _REMARK
    fix_code = "|h$" if status in ("exectype", "executiontype") else ""  # FIX's Trade Cancel
    # In a list of orders, what was filled stands even if the rest was cancelled.
    filled = any(plain(layout.header[at]) in FILLED for at in layout.values)
    orders = filled and _ORDERED & set(map(plain, layout.header))
    return (_BUSTED if orders else _NOT_DONE) + fix_code


class TradeCells:
    """Reads the columns that only trades have."""

    def __init__(self, layout: Layout, amounts: Amounts) -> None:
        self._amounts, self._cancelled = amounts, _cancelled_pattern(layout)

    def details(self, block: Block) -> pl.DataFrame:
        """Read before the quantities, because prices show which mark is the decimal one."""
        blank = pl.repeat(None, len(block.lines), dtype=pl.String, eager=True)
        prices, _ = self._amounts.read(block.keys.get("price", blank))
        prices[~((prices > 0) & (prices <= MAX_PRICE))] = np.nan
        status = block.keys.get("status", blank)
        sides = block.keys.get("side", blank)
        original = _trade_ids(block.keys.get("original_id", blank))
        cancelled = has_words(status, self._cancelled)
        rejected = cancelled & has_words(status, _REJECTED)
        return pl.DataFrame(
            {
                "price": prices,
                "id": _trade_ids(block.keys.get("id", blank)),
                "original": original.set(original.str.contains(_NO_ORIGINAL), None),
                "side": _read_sides(sides),
                "reversal": has_words(sides, f".*({_REVERSAL.pattern})"),
                "cancelled": cancelled,
                "rejected": rejected,
                "cancel_rejected": rejected & has_words(status, ".*cancel"),
                "corrected": has_words(status, _CORRECTED),
                "waiting": has_words(status, _WAITING),
                "done": has_words(status, _DONE),
                "unclear": has_words(status, _UNCLEAR),
            }
        )

    def sign(self, block: Block, details: pl.DataFrame, quantities: Floats) -> list[Fault]:
        """Make sales negative, and complete the details, in place. Return the rows to leave out."""
        side, names = details["side"].to_numpy(), details["original"].is_not_null().to_numpy()
        has_id = details["id"].is_not_null().to_numpy() | names
        sells, positive, negative = side == Side.SELL, quantities > 0, quantities < 0
        backwards = (side == Side.BUY) & negative
        reversal = details["reversal"].to_numpy() | (backwards & names)
        cancels = details["cancelled"].to_numpy() | reversal
        details.replace_column(
            details.get_column_index("reversal"), pl.Series("reversal", reversal)
        )
        details.insert_column(0, pl.Series("negative", negative))
        unsigned = (sells & positive & ~cancels).any()
        unknown = (side == Side.UNKNOWN) | ((side == Side.BLANK) & positive & unsigned)
        quantities[sells & positive | backwards] *= -1
        quantities[cancels & ~np.isfinite(quantities)] = 0
        refused = details["cancel_rejected"].to_numpy() | details["rejected"].to_numpy() & reversal
        return [
            Fault("", "rows that are not trades", side == Side.NO_TRADE),
            Fault("", "rejected cancellations", refused),
            Fault("status", _UNCLEAR_REASON, details["unclear"].to_numpy(), tolerated=False),
            Fault("", "cancelled rows", cancels & (quantities == 0) & ~has_id),
            Fault("", "rows with a quantity of zero", (quantities == 0) & ~has_id),
            Fault(
                "side", "rows that say neither buy nor sell", unknown & (quantities != 0) & ~cancels
            ),
            Fault("side", "purchases of a negative quantity", backwards & ~cancels),
        ]


def with_stand_in(instruments: pl.Series, details: pl.DataFrame, quantities: Floats) -> pl.Series:
    """A row that cancels a trade by its id needs no instrument."""
    cancels = details["cancelled"] | details["reversal"] | pl.Series(quantities == 0)
    cancels &= details["id"].is_not_null() | details["original"].is_not_null()
    if not cancels.any():
        return instruments
    return as_text(instruments).set(cancels & clean_ids(instruments).is_null(), NO_INSTRUMENT)


def changes_another(details: pl.DataFrame, faults: list[Fault]) -> Mask:
    """The rows that cannot be skipped, because the trade that they name would then stand."""
    names = details["original"].ne_missing(details["id"]) & details["original"].is_not_null()
    harmless = [fault.rows for fault in faults if not fault.role]
    harmless += [details["rejected"].to_numpy(), details["waiting"].to_numpy()]
    changes: Mask = names.to_numpy() & ~np.any(harmless, axis=0)
    return changes
