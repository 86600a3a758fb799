"""Choosing among several columns that could each fill a role, by what their cells hold."""

import re
from statistics import correlation

import numpy as np

from ringwatch.sources.files.amounts import MISSING, Amounts
from ringwatch.sources.files.formats.table import text_series
from ringwatch.sources.files.header_row import edges
from ringwatch.sources.files.headers import ROLES, SECURITY_IDS, TICKERS, Chosen, Found, Kind, plain
from ringwatch.sources.files.layout import Layout
from ringwatch.sources.files.report import listed
from ringwatch.sources.files.trade_cells import Side, read_side

_ZERO = re.compile(r"[-+$]?[0.,]+ ?%?")
_CODE = re.compile(r"[-+.\d]+|[LlPp]")  # a side only under a header that says so
_POSITION = re.compile("long|short", re.IGNORECASE)
_ENOUGH_ROWS = 6


def weigh_candidates(layout: Layout, found: Found, kind: Kind, chosen: Chosen) -> None:
    """Change `found` where the cells speak against the header with the best name."""
    for role in ("account", "instrument", "weight", "quantity", "return", "price"):
        if role in chosen or len(found.get(role, [])) != 1:
            continue
        taken = {at for other in found.keys() - {role} for at in found[other]}
        names = {at: plain(layout.header[at]) for at in edges(layout.header) if at not in taken}
        columns = [at for name in ROLES[kind][role] for at in names if names[at] == name]
        if len(columns) < 2 or found[role][0] not in columns:
            continue
        columns = columns[columns.index(found[role][0]) :]
        filled = {at: sum(map(_has_content, layout.column(at))) for at in columns}
        columns = [at for at in columns if 4 * filled[at] >= max(filled.values())]
        found[role] = columns[:1]
        if names[columns[0]] in TICKERS and (
            ids := [c for c in columns if names[c] in SECURITY_IDS]
        ):
            found[f"{role} id"] = ids[:1]  # read as well, to see that the two agree
        if role == "weight" and len(columns) > 1 and _disagree(layout, found, columns[:2]):
            layout.unknown.append(role)
            layout.hint = (
                f" The columns {listed([layout.header[c] for c in columns[:2]])} disagree."
            )
    if kind == "trades":
        if "side" not in chosen:
            _find_side(layout, found)
        _choose_quantities(found, chosen)


def _has_content(cell: str) -> bool:
    return cell.lower() not in MISSING and not (len(cell) < 12 and _ZERO.fullmatch(cell))


def _disagree(layout: Layout, found: Found, columns: list[int]) -> bool:
    """Whether two measures of size rank the first portfolio's positions unlike each other."""
    rows = [row for row in layout.table.head[layout.start :] if len(row) >= len(layout.header)]
    keys = [found[role][0] for role in ("time", "account") if role in found]
    rows = [row for row in rows if all(row[at] == rows[0][at] for at in keys)]
    cells = text_series([row[at] for row in rows for at in columns])
    sizes = np.abs(Amounts(".", ",").read(cells)[0].reshape(-1, 2))
    sizes = sizes[np.isfinite(sizes).all(axis=1)]
    # Equal weights say nothing about the order.
    if min(len(np.unique(each)) for each in sizes.T) < max(_ENOUGH_ROWS, len(sizes) / 2):
        return False
    ranks = sizes.argsort(axis=0).argsort(axis=0)
    return correlation(*ranks.T.tolist()) < 0.5


def _find_side(layout: Layout, found: Found) -> None:
    """A column called Type may hold anything, so go by what the cells say."""
    named = found.pop("side", [])
    taken = {at for columns in found.values() for at in columns}
    worded = [at for at in edges(layout.header) if not layout.mostly(at, _CODE.fullmatch)]
    columns = named + [at for at in worded if at not in taken]
    # Beside Buy and Sell, a column of Long and Short describes the position, not the trade.
    for at in sorted(columns, key=lambda at: layout.mostly(at, _POSITION.fullmatch)):
        sides = list(map(read_side, layout.column(at)))
        dealt = sides.count(Side.BUY) + sides.count(Side.SELL)
        if dealt > sides.count(Side.UNKNOWN):
            found["side"] = [at]
            return
    if named and plain(layout.header[named[0]]) != "type":
        found["side"] = named


def _choose_quantities(found: Found, chosen: Chosen) -> None:
    """One column of quantities with a side, or else one of purchases and one of sales."""
    one_column = "quantity" in chosen or {"quantity", "side"} <= found.keys()
    if {"bought", "sold"} <= found.keys() and ("bought" in chosen or not one_column):
        found["quantity"] = found.pop("bought")
    else:
        for role in ("bought", "sold", "buy_price", "sell_price"):
            found.pop(role, None)
