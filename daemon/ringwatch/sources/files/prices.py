"""Turning prices into returns, without inventing a move across a gap."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ringwatch.bars import DAY
from ringwatch.errors import UserError
from ringwatch.limits import MAX_RETURN
from ringwatch.sources.files.distinct import Codes, sort_names
from ringwatch.sources.files.report import Report, quoted
from ringwatch.sources.files.rows import Rows
from ringwatch.sources.files.series import last_of_each

# Markets close for up to eleven days, at the Chinese New Year.
_LONGEST_HOLIDAY = 12 * DAY
_WEEKEND_TRADER = 0.1  # the share of its prices that such an account has on weekends


def to_returns(rows: Rows, bar_length: int, accept_any: bool, report: Report) -> Rows:
    """A return is the move from an account's price in the same bar or in the one before.

    The bars are those that the input mentions, so a holiday of the whole market is no gap.
    """
    entries = np.arange(len(rows.value), dtype=np.int32)[
        last_of_each(rows, rows.account, rows.stamp, len(rows.stamps), accept_any, report)
    ]
    account, stamp, price = rows.account[entries], rows.stamp[entries], rows.value[entries]
    bad = price <= 0
    rows.note(report, "skipped prices that are zero or negative", np.sort(entries[bad]))
    price[bad] = np.nan
    with np.errstate(over="ignore"):
        moves = price[1:] / price[:-1]
    moves -= 1
    del price
    same = (account[1:] == account[:-1]) & ~bad[1:]
    keep = same & (moves <= MAX_RETURN) & _adjacent(rows.stamps[:, 0], stamp, account, bar_length)
    after_gap = np.sort(entries[1:][same & ~keep])
    rows.note(report, "prices after a gap, which give no return", after_gap)
    if not keep.any():
        raise UserError(
            f"the prices in {rows.source} give no returns: no account has a price in two "
            "bars running. If accounts are priced on different days, set a longer bar."
        )
    account = account[1:][keep]
    accounts = sort_names(rows.accounts, account)
    lost = sorted(set(rows.accounts).difference(accounts))
    report.note("accounts left out, with no two prices running", map(quoted, lost), len(lost))
    return replace(
        rows, accounts=accounts, account=account, stamp=stamp[1:][keep], value=moves[keep]
    )


def _adjacent(
    bars: NDArray[np.int64], stamp: Codes, account: Codes, bar_length: int
) -> NDArray[np.bool_]:
    """Whether each price follows the one before it with no bar in between."""
    grid, place = np.unique(bars, return_inverse=True)
    weekend = ((grid // DAY + 3) % 7 >= 5) & (bar_length <= DAY)
    steps = np.diff(grid, prepend=grid[:1])
    usual = np.median(steps[1:]) if len(grid) > 1 else 0
    # A hole in the whole input, such as a missing year, counts as a bar that nobody has.
    holes = np.cumsum(steps > max(_LONGEST_HOLIDAY, 1.6 * usual))
    count = (np.arange(len(grid)) + holes).astype(np.int32)[place]
    adjacent: NDArray[np.bool_] = np.diff(count[stamp]) <= 1
    if weekend.any():
        # Another account's weekend prices do not make a gap in one that trades on weekdays.
        on_weekend = weekend[place][stamp]
        totals = np.bincount(account)
        rests = np.bincount(account[on_weekend], minlength=len(totals)) < _WEEKEND_TRADER * totals
        through = (np.cumsum(~weekend) + holes).astype(np.int32)[place][stamp]
        skipped = np.diff(through) - ~on_weekend[1:]
        adjacent |= rests[account[1:]] & (skipped <= 0)
    return adjacent
