"""Questions that can only be asked once a whole input has been read."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ringwatch.bars import DAY, Bars, format_time
from ringwatch.sources.files.distinct import Codes
from ringwatch.sources.files.headers import ROLES, Chosen, match_header
from ringwatch.sources.files.report import Report, listed, quoted
from ringwatch.sources.files.rows import FileFacts

_FRIDAY, _SUNDAY = 4, 6
_EASTERNMOST_MIDNIGHT = 10 * 3_600_000  # as a time of day in UTC


def unused_columns(
    chosen: Chosen, files: list[FileFacts], used_elsewhere: Callable[[], set[str]]
) -> list[str]:
    """A --column must have its effect, even if it is mistyped and a usual name is there."""
    questions = []
    for role, name in chosen.items():
        headers = [file.header for file in files if role in ROLES[file.kind]]
        used = any(role in file.used for file in files)
        if name and headers and not used and role not in used_elsewhere():
            cause = f"there is no header {quoted(name)} among {listed(list(min(headers)))}"
            if any(match_header(header, name) for header in headers):
                cause = f"{quoted(name)} cannot have that role in the layout that was found"
            questions.append(f"--column {role}={name}: {cause}.")
    return questions


def check_tickers(files: list[FileFacts], report: Report) -> None:
    """Tickers are reused and renamed. They will do only if each goes with one security's id."""
    files = [file for file in files if file.id_pairs]
    if not files:
        return
    pairs = pl.concat([pairs for file in files for pairs in file.id_pairs]).unique().sort("*")
    for one, other in (("ticker", "id"), ("id", "ticker")):
        if len(shared := pairs.filter(pl.col(one).is_duplicated())):
            role, ticker, permanent = files[0].id_headers
            partners = shared.filter(pl.col(one) == shared[one][0])[other].to_list()
            report.ask(
                "ids",
                f"{files[0].where}: the columns {quoted(ticker)} and {quoted(permanent)} disagree, "
                f"as {quoted(shared[one][0])} goes with {listed(partners, 3)}. Choose the one that "
                f"tells securities apart with --column {role}=HEADER.",
            )
            return


def check_midnights(
    bars: Bars, stamps: NDArray[np.int64], stamp: Codes, account: Codes, where: str, report: Report
) -> None:
    """Midnight in Berlin is the evening before in UTC, so its weeks run from Sunday to Thursday."""
    if bars.zone or bars.length != DAY:
        return
    clock, weekday = stamps[:, 1] - stamps[:, 0], (stamps[:, 0] // DAY + 3) % 7
    clocks, sundays = np.unique(clock[weekday == _SUNDAY], return_counts=True)
    clocks = clocks[(sundays > 1) & (clocks >= _EASTERNMOST_MIDNIGHT)]
    early = np.isin(clock, np.setdiff1d(clocks, clock[weekday == _FRIDAY]))
    # A market that opens on Sunday evening has other times of day as well.
    if early.any() and np.any(2 * np.bincount(account, early[stamp]) > np.bincount(account)):
        report.ask(
            "timezone",
            f"{where}: times such as {format_time(int(stamps[early, 1][0]))} fall on Sundays and "
            "never on Fridays, so they look like local midnights written in UTC. Give the "
            "timezone of the easternmost market, as in --timezone Europe/Berlin, or --timezone "
            "UTC if the dates are right.",
        )
