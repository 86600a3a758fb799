"""An account's last few reports, kept so that a late one can take its place among them."""

from array import array
from itertools import pairwise

from ringwatch.feeds.holdings.batch import HoldingsUpdate
from ringwatch.feeds.holdings.changes import Pair
from ringwatch.feeds.holdings.portfolio import REPORTS_KEPT, Portfolio
from ringwatch.feeds.id_index import NEVER


def apply(held: Portfolio, update: HoldingsUpdate) -> bool:
    """Tell whether anything changed."""
    time, _, positions, whole = update
    if whole:
        return held.replace(time, positions)
    return sum(held.edit(time, *position) for position in positions.items()) > 0


def with_update(
    reports: list[Portfolio], bar: int, update: HoldingsUpdate
) -> list[Portfolio] | None:
    """The reports, oldest first, with copies of those from this bar on. None if none changes."""
    earlier = [held for held in reports if held.bar < bar]
    later = [held.copy() for held in reports[len(earlier) :]]
    if not (later and later[0].bar == bar) and (earlier or len(reports) < REPORTS_KEPT):
        report = earlier[-1].copy() if earlier else _empty(bar)
        report.bar, report.sold_out_at = bar, None
        report.previous = earlier[-1] if earlier else None
        later.insert(0, report)
    return earlier + later if sum(apply(held, update) for held in later) else None


def link(reports: list[Portfolio]) -> list[Portfolio]:
    """The same reports, of which the last leads to those that are kept. No given one changes."""
    linked, previous = reports[:-REPORTS_KEPT], None
    for held in reports[-REPORTS_KEPT:]:
        linked.append(previous := held.following(previous))
    return linked


def pairs_from(reports: list[Portfolio], bar: int) -> dict[int, Pair]:
    """The successive reports that end in this bar or later, by the bar of their trades."""
    pairs = {}
    for before, after in pairwise(reports):
        if after.bar < bar:
            continue
        sold = after.sold_out_at
        if sold is not None and before.bar < sold and not after.overlaps(before):
            cash = _empty(sold)
            pairs[sold], pairs[after.bar] = (before, cash), (cash, after)
        else:
            pairs[after.bar] = before, after
    return pairs


def _empty(bar: int) -> Portfolio:
    return Portfolio(bar, NEVER, [], array("d"))
