"""Files of returns, prices, holdings and trades, as the batches that the engine takes."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from ringwatch.bars import DAY, format_short
from ringwatch.errors import UserError
from ringwatch.feeds.steps import Batch
from ringwatch.reference import Reference
from ringwatch.settings.root import Settings
from ringwatch.sources.files.checks import unused_columns
from ringwatch.sources.files.finding import Input, find_sources
from ringwatch.sources.files.headers import Kind
from ringwatch.sources.files.joining import join_batches
from ringwatch.sources.files.message_files import split_messages
from ringwatch.sources.files.messages import Messages, gather_messages
from ringwatch.sources.files.portfolios import Portfolios, make_portfolios
from ringwatch.sources.files.prices import to_returns
from ringwatch.sources.files.reading import check_size, read_rows
from ringwatch.sources.files.reference import with_names
from ringwatch.sources.files.report import Report, counted, name_files
from ringwatch.sources.files.rows import Rows
from ringwatch.sources.files.series import Series, bar_spans, join_series, make_series
from ringwatch.sources.files.times import Until
from ringwatch.sources.files.trades import Trades, make_trades

Part = Series | Portfolios | Trades | Messages
_SPANS = {"d": DAY, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


@dataclass
class History:
    parts: list[tuple[str, Part]] = field(default_factory=list)  # each with its feed
    names: Reference = field(default_factory=Reference)  # where the data itself gives them
    summary: list[str] = field(default_factory=list)  # what was read and what was skipped
    unreached: str = ""  # why it cannot follow trades that an earlier run stored

    def batches(self) -> Iterator[Batch]:
        """One batch for each feed and bar, in bar order: returns, then holdings, then trades."""
        merged = heapq.merge(*(part.batches() for _, part in self.parts), key=lambda b: b.bar)
        for _, batches in groupby(merged, lambda batch: (batch.bar, batch.feed)):
            yield join_batches(list(batches))

    def ids(self) -> tuple[list[str], list[str]]:
        """Every account, and every instrument."""
        accounts = [part.accounts for _, part in self.parts]
        instruments = [part.instruments for _, part in self.parts if not isinstance(part, Series)]
        return sorted(set().union(*accounts)), sorted(set().union(*instruments))

    def __len__(self) -> int:
        return len({(feed, bar) for feed, part in self.parts for bar in _bars(part)})

    def add(self, feed: str, part: Part, source: str) -> None:
        self.parts.append((feed, part))
        bars, values = _bars(part), part.size if isinstance(part, Messages) else len(part.value)
        self.summary.append(
            f"{feed}: {counted(len(part.accounts), 'account')}, {counted(len(bars), 'bar')}, "
            f"{format_short(bars[0])} to {format_short(bars[-1])}, "
            f"{counted(values, 'value')} from {source}"
        )


def read_history(
    settings: Settings,
    returns: Sequence[Input] = (),
    prices: Sequence[Input] = (),
    holdings: Sequence[Input] = (),
    trades: Sequence[Input] = (),
    until: str | None = None,
    used_elsewhere: Callable[[], set[str]] = set,
) -> History:
    """A path is a file, a folder or a glob. A UserError names all that the files leave open.

    `used_elsewhere` gives the roles whose --column is meant for the accounts or instruments.
    """
    given: dict[Kind, Sequence[Input]] = {"prices": prices, "returns": returns}
    given |= {"holdings": holdings, "trades": trades}
    last = Until(until, settings.bars, settings.files.date_order) if until else None
    feeds = {"returns": Report(), "holdings": Report(), "trades": Report()}
    reports = {kind: feeds.get(kind, feeds["returns"]) for kind in given}
    history, read = History(), dict[Kind, Rows]()
    messages: dict[str, dict[str, list[Batch]]] = {}
    for kind in given:
        sources = list(find_sources(given[kind], reports[kind]))
        for source in sources:
            history.names = with_names(source.names, history.names)
        tables, messages[kind] = split_messages(sources, kind, settings, reports[kind])
        if tables:
            read[kind] = read_rows(settings, kind, tables, reports[kind])
    files = [file for rows in read.values() for file in rows.files]
    questions = unused_columns(settings.files.columns, files, used_elsewhere)
    if questions := questions + [line for each in feeds.values() for line in each.questions()]:
        raise UserError("\n".join(questions))
    for kind in list(read):
        if not len(read[kind].value):
            notes = reports[kind].notes()
            raise UserError("\n".join([f"found no {kind} in {read[kind].source}", *notes]))
        read[kind] = read[kind].until(last) if last else read[kind]
        if not len(read[kind].value):
            del read[kind]
    for feed, report in feeds.items():
        if names := [read[kind].source for kind in read if reports[kind] is report]:
            history.add(feed, _from_tables(feed, read, settings, report), " and ".join(names))
        if part := gather_messages(messages[feed].values(), last):
            history.add(feed, part, f"the messages in {name_files(list(messages[feed]))}")
            check_size(settings, feed, part.size, len(part.accounts))
        history.summary += report.notes()
    history.unreached = feeds["trades"].unreached
    if not history.parts:
        raise UserError(f"all of the data is later than --until {until}")
    return history


def _from_tables(feed: str, read: dict[Kind, Rows], settings: Settings, report: Report) -> Part:
    """Takes the rows out of `read`, so that their memory goes back early."""
    accept_any, bar_length = settings.files.duplicates == "last", settings.bars.length
    part: Series | Portfolios
    if feed == "trades":
        return make_trades(read.pop("trades"), settings.files, report)
    if feed == "holdings":
        part = make_portfolios(read.pop("holdings"), accept_any, report)
    else:
        parts = []
        if "prices" in read:
            rows = to_returns(read.pop("prices"), bar_length, accept_any, report)
            parts.append(make_series(rows, accept_any, report))
        if "returns" in read:
            parts.append(make_series(read.pop("returns"), accept_any, report))
        part = parts[0] if len(parts) == 1 else join_series(parts, report)
        check_size(settings, feed, 0, len(part.accounts))
    steps = np.diff(part.times_of_busiest())
    spacing = int(np.quantile(steps, 0.4, method="lower")) if len(steps) else bar_length
    apart = f"times are about {_span(spacing)} apart, but the bar setting is {_span(bar_length)}"
    if spacing < bar_length / 1.5:
        inside = "returns are compounded" if feed == "returns" else "the last portfolio counts"
        report.note(f"{apart}: inside a bar, {inside}")
    elif spacing > bar_length * 1.5 and feed == "returns":
        report.note(f"{apart}: most bars are empty")
    return part


def _bars(part: Part) -> list[int]:
    return [bar for bar, _, _ in bar_spans(part.stamps[:, 0])]


def _span(milliseconds: int) -> str:
    unit = next((unit for unit, size in _SPANS.items() if milliseconds >= 0.95 * size), "ms")
    return f"{round(milliseconds / _SPANS[unit], 1):g}{unit}"
