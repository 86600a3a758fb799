"""Files of returns, prices, holdings and trades, as the batches that the engine takes."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ringwatch.bars import DAY, format_short
from ringwatch.errors import UserError
from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.trades.batch import TradeBatch
from ringwatch.reference import Reference
from ringwatch.settings.root import Settings
from ringwatch.sources.files.finding import Input, find_sources
from ringwatch.sources.files.headers import ROLES, Kind, match_header
from ringwatch.sources.files.portfolios import Portfolios, make_portfolios
from ringwatch.sources.files.prices import to_returns
from ringwatch.sources.files.reference import columns_used, with_names
from ringwatch.sources.files.report import Report, counted, listed, quoted
from ringwatch.sources.files.rows import Rows, check_accounts, read_rows
from ringwatch.sources.files.series import Series, is_first, join_series, make_series
from ringwatch.sources.files.times import Until
from ringwatch.sources.files.trades import Trades, make_trades

Feed = Series | Portfolios | Trades
_SPANS = {"d": DAY, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


@dataclass(frozen=True)
class History:
    returns: Series | None
    holdings: Portfolios | None
    trades: Trades | None
    names: Reference  # of accounts and instruments, where the data itself gives them
    summary: list[str]  # what was read and what was skipped, for stderr

    def _feeds(self) -> list[Feed]:
        return [feed for feed in (self.returns, self.holdings, self.trades) if feed]

    def batches(self) -> Iterator[ReturnBatch | HoldingsBatch | TradeBatch]:
        """One batch for each feed and bar, in bar order: returns, then holdings, then trades."""
        feeds = [feed.batches() for feed in self._feeds()]
        return heapq.merge(*feeds, key=lambda batch: batch.bar)

    def ids(self) -> tuple[list[str], list[str]]:
        """Every account, and every instrument."""
        instruments = [feed.instruments for feed in (self.holdings, self.trades) if feed]
        return _union([feed.accounts for feed in self._feeds()]), _union(instruments)

    def __len__(self) -> int:
        return sum(map(_count_bars, self._feeds()))


def _union(lists: list[list[str]]) -> list[str]:
    return lists[0] if len(lists) == 1 else sorted(set().union(*lists))


def read_history(
    settings: Settings,
    returns: Sequence[Input] = (),
    prices: Sequence[Input] = (),
    holdings: Sequence[Input] = (),
    trades: Sequence[Input] = (),
    until: str | None = None,
) -> History:
    """A path is a file, a folder or a glob. A UserError names all that the files leave open."""
    given: dict[Kind, Sequence[Input]] = {"prices": prices, "returns": returns}
    given |= {"holdings": holdings, "trades": trades}
    last = Until(until, settings.bars, settings.files.date_order) if until else None
    feeds = {"returns": Report(), "holdings": Report(), "trades": Report()}
    reports = {kind: feeds.get(kind, feeds["returns"]) for kind in given}
    read: dict[Kind, Rows] = {}
    names = Reference()
    for kind in filter(given.get, given):
        sources = list(find_sources(given[kind], reports[kind]))
        read[kind] = read_rows(settings, kind, sources, reports[kind])
        names = reduce(with_names, [each.names for each in reversed(sources)] + [names])
        del sources  # they may hold whole tables
    questions = _unused_columns(settings, read)
    questions += [line for report in feeds.values() for line in report.questions()]
    if questions:
        raise UserError("\n".join(questions))
    for kind in read:
        if not len(read[kind].value):
            notes = reports[kind].notes()
            raise UserError("\n".join([f"found no {kind} in {read[kind].source}", *notes]))
    if last:
        read = {kind: rows.until(last) for kind, rows in read.items()}
        read = {kind: rows for kind, rows in read.items() if len(rows.value)}
        if not read:
            raise UserError(f"all of the data is later than --until {until}")
    series, portfolios, dealt, summary = None, None, None, []
    if read.keys() & {"returns", "prices"}:
        source = " and ".join(read[kind].source for kind in read if kind in ("returns", "prices"))
        series = _series(settings, read, feeds["returns"])
        summary += _summarise("returns", series, source, feeds["returns"], settings.bars.length)
    if "holdings" in read:
        rows = read["holdings"]
        portfolios = make_portfolios(rows, settings.files.duplicates == "last", feeds["holdings"])
        length = settings.bars.length
        summary += _summarise("holdings", portfolios, rows.source, feeds["holdings"], length)
    if "trades" in read:
        rows = read["trades"]
        dealt = make_trades(rows, settings.files.duplicates == "last", feeds["trades"])
        summary += _summarise("trades", dealt, rows.source, feeds["trades"], settings.bars.length)
    return History(series, portfolios, dealt, names, summary)


def _unused_columns(settings: Settings, read: dict[Kind, Rows]) -> list[str]:
    """A --column must not pass without effect, as when it is mistyped and a usual name is there."""
    files = [file for rows in read.values() for file in rows.files]
    questions = []
    for role, name in settings.files.columns.items():
        headers = [file.header for file in files if role in ROLES[file.kind]]
        used = any(role in file.used for file in files)
        if name and headers and not used and role not in columns_used(settings):
            among = f"there is no header {quoted(name)} among {listed(list(min(headers)))}"
            if any(match_header(header, name) for header in headers):
                among = f"{quoted(name)} cannot have that role in the layout that was found"
            questions.append(f"--column {role}: {among}.")
    return questions


def _series(settings: Settings, read: dict[Kind, Rows], report: Report) -> Series:
    """Takes the returns and prices out of `read`, so that their memory goes back early."""
    accept_any = settings.files.duplicates == "last"
    parts = []
    if "prices" in read:
        rows = to_returns(read.pop("prices"), settings.bars.length, accept_any, report)
        if not len(rows.value):
            raise UserError(
                f"the prices in {rows.source} give no returns: no account has a price in two "
                "bars running. If accounts are priced on different days, set a longer bar."
            )
        parts.append(make_series(rows, accept_any, report))
    if "returns" in read:
        parts.append(make_series(read.pop("returns"), accept_any, report))
    series = parts[0] if len(parts) == 1 else join_series(parts, report)
    check_accounts(settings, "returns", len(series.accounts))
    return series


def _count_bars(feed: Feed) -> int:
    return int(is_first(feed.stamps[:, 0]).sum())


def _summarise(name: str, feed: Feed, source: str, report: Report, bar_length: int) -> list[str]:
    steps = np.diff([] if isinstance(feed, Trades) else feed.times_of_busiest())
    spacing = int(np.quantile(steps, 0.4, method="lower")) if len(steps) else bar_length
    apart = f"times are about {_span(spacing)} apart, but the bar setting is {_span(bar_length)}"
    if spacing < bar_length / 1.5:
        inside = "returns are compounded" if name == "returns" else "the last portfolio counts"
        report.note(f"{apart}: inside a bar, {inside}")
    elif spacing > bar_length * 1.5 and name == "returns":
        report.note(f"{apart}: most bars are empty")
    first, last = (format_short(int(bar)) for bar in feed.stamps[[0, -1], 0])
    return [
        f"{name}: {counted(len(feed.accounts), 'account')}, {counted(_count_bars(feed), 'bar')}, "
        f"{first} to {last}, {counted(len(feed.value), 'value')} from {source}",
        *report.notes(),
    ]


def _span(milliseconds: int) -> str:
    unit = next((unit for unit, size in _SPANS.items() if milliseconds >= 0.95 * size), "ms")
    return f"{round(milliseconds / _SPANS[unit], 1):g}{unit}"
