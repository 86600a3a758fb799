"""Records of one position each: rows of whole portfolios, or messages that change a position?"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from math import isclose
from typing import NamedTuple

from ringwatch.bars import format_short
from ringwatch.errors import UserError
from ringwatch.feeds.holdings.batch import HoldingsUpdate
from ringwatch.sources.files.report import quoted


class Listing(NamedTuple):
    """What an account's records of one time show."""

    several: bool
    complete: bool  # the weights add up to 100%
    closes: bool  # a zero stands among few other records; in a table it is one tiny weight of many
    difference: str  # between the two readings, if there is one


def are_table_rows(updates: Iterable[HoldingsUpdate], where: str, alone: bool) -> bool:
    """UserError if the two readings differ, and the records do not show which is meant.

    Unless they are `alone`, other files hold portfolios that they might replace or change.
    """
    listings = list(_listings(updates))
    disputed = [each for each in listings if each.difference]
    evidence = disputed or listings
    closing = sum(each.closes for each in evidence) >= 0.1 * len(evidence)
    if alone and not disputed:  # they still differ when published, or replayed into a state
        return any(each.several for each in listings) and not closing
    if sum(each.complete for each in evidence) >= 0.9 * len(evidence):
        return True
    if closing:
        return False
    raise UserError(
        f"{where}: {evidence[0].difference or 'other files have holdings too'}. If an account's "
        "records of one time are its whole portfolio, give --layout long. If each record changes "
        "one position, as on the topic, give --layout messages."
    )


def _listings(updates: Iterable[HoldingsUpdate]) -> Iterator[Listing]:
    """A table closes what it leaves out, and adds up what it repeats. Messages do neither."""
    ordered = sorted(updates, key=lambda update: (update.account, update.time))
    for account, history in groupby(ordered, lambda update: update.account):
        held, largest = set[str](), 0
        for time, records in groupby(history, lambda update: update.time):
            positions = [position for record in records for position in record.positions.items()]
            named, total = {name for name, _ in positions}, sum(weight for _, weight in positions)
            difference = ""
            if left_out := held - named:
                difference = (
                    f"{quoted(account)} has no record of {quoted(min(left_out))} on "
                    f"{format_short(time)}, which it may have sold or kept"
                )
            elif len(named) < len(positions):
                difference = f"{quoted(account)} has an instrument twice on {format_short(time)}"
            held, several = {name for name, weight in positions if weight}, len(positions) > 1
            complete = several and any(isclose(total, whole, rel_tol=0.02) for whole in (1, 100))
            yield Listing(several, complete, held < named and 2 * len(held) <= largest, difference)
            largest = max(largest, len(held))
