"""JSON Lines of messages, read by the topics' own decoders so that they mean the same."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, compress, count, groupby, repeat
from pkgutil import resolve_name

import numpy as np

from ringwatch.bars import to_millis
from ringwatch.catalog import FEEDS
from ringwatch.errors import UserError
from ringwatch.feeds.decoding import Decoded, Decoder, Record
from ringwatch.feeds.holdings.batch import HoldingsBatch
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.rules import read_object
from ringwatch.feeds.steps import Batch
from ringwatch.feeds.trades.batch import TradeBatch
from ringwatch.settings.root import Settings
from ringwatch.sources.files.formats.text import read_block
from ringwatch.sources.files.headers import ROLES, Kind, find_roles
from ringwatch.sources.files.joining import join_batches
from ringwatch.sources.files.opening import JSON, Source, explaining, split_suffix
from ringwatch.sources.files.reading import check_size
from ringwatch.sources.files.report import Report
from ringwatch.sources.files.series import too_many
from ringwatch.sources.files.times import Until
from ringwatch.sources.files.units import not_fractions

_FIRST_LINES = 200
# A topic would ignore these fields, and so misread a record that has one.
_ONLY_IN_TABLES = {"status", "option", "amendment", "asset_class"}


@dataclass
class Messages:
    ordered: list[Batch]  # by bar, and inside a bar as in the files

    def __post_init__(self) -> None:
        self.size = sum(batch.size for batch in self.ordered)
        self.stamps = np.array([(batch.bar, batch.times[0]) for batch in self.ordered])
        accounts, instruments = set[str](), set[str]()
        for batch in self.ordered:
            accounts.update(map(batch.accounts.__getitem__, batch.codes.tolist()))
            if isinstance(batch, HoldingsBatch):
                instruments.update(*(update.positions for update in batch.updates))
            elif isinstance(batch, TradeBatch):
                instruments.update(map(batch.instruments.__getitem__, batch.instrument_codes))
        self.accounts, self.instruments = sorted(accounts), sorted(instruments)

    def batches(self) -> Iterator[Batch]:
        return iter(self.ordered)


def gather_messages(files: Iterable[list[Batch]], until: Until | None) -> Messages | None:
    batches = list(chain.from_iterable(files))
    if until:
        stamps = (np.stack([np.full(each.size, each.bar), each.times], 1) for each in batches)
        batches = [each.keep(until.admits(at)) for each, at in zip(batches, stamps, strict=True)]
    batches = sorted((each for each in _corrected(batches) if each.size), key=lambda b: b.bar)
    return Messages(batches) if batches else None


def read_messages(source: Source, kind: Kind, settings: Settings, report: Report) -> list[Batch]:
    """Nothing if the file is a table instead, as it is when an option says how to read it."""
    options = settings.files
    renamed = any(role in ROLES[kind] and role != name for role, name in options.columns.items())
    as_table = renamed or options.layout or options.units == "percent"
    if as_table or kind not in FEEDS or split_suffix(source.path)[1] not in JSON:
        return []
    decoder: Decoder = resolve_name(FEEDS[kind].decoder)(settings.bars)
    encoding = options.encoding_of(source.path)
    now, lines, batches, rejected = to_millis(datetime.now(UTC)), 0, list[Batch](), list[str]()
    with explaining(source.path, encoding), source.open() as raw:
        for records in _records(io.TextIOWrapper(raw, encoding)):
            if not lines and not _are_messages(decoder.decode(records[:_FIRST_LINES], now), kind):
                return []
            lines += len(records)
            results = decoder.decode(records, now)
            batches += _fewer([decoded.batch for decoded in results if decoded.batch])
            for decoded in results:
                if decoded.flaw:
                    place = f"{source.path.name} line {decoded.records[0][0]} ({decoded.flaw[:99]})"
                    report.note("rejected in whole or in part, as on the topic", [place])
                    rejected += [] if decoded.batch else [place]
            check_size(settings, kind, sum(batch.size for batch in batches), 0)
    if too_many(len(rejected), lines):
        raise UserError(
            f"{len(rejected):,} of the {lines:,} messages in {source.path} would be rejected, "
            f"such as {rejected[0]}. To read its records as rows of a table, give --layout long."
        )
    _check_meaning(source, batches, options.units, report)
    return batches


def _fewer(batches: list[Batch]) -> list[Batch]:
    """A file that is sorted by account gives a batch for each line. Only ids need that order."""
    if any(isinstance(batch, TradeBatch) and batch.ids for batch in batches):
        return batches
    by_bar = groupby(sorted(batches, key=lambda batch: batch.bar), lambda batch: batch.bar)
    return [join_batches(list(same_bar)) for _, same_bar in by_bar]


def _are_messages(first: list[Decoded], kind: Kind) -> bool:
    good = [record for each in first if each.batch for record in each.records]
    fields = list({name for _, _, value in good for name in read_object(value)})
    only_in_tables = _ONLY_IN_TABLES | ({"side"} if kind == "holdings" else set())
    return bool(good) and not only_in_tables & find_roles(fields, kind, {}).keys()


def _check_meaning(source: Source, batches: list[Batch], units: str | None, report: Report) -> None:
    """A table that was saved as JSON Lines looks like messages."""
    if not units and (returns := [each for each in batches if isinstance(each, ReturnBatch)]):
        values = np.concatenate([each.values for each in returns], dtype=np.float64)
        if question := not_fractions(values, np.array([each.bar for each in returns])):
            report.ask("returns units", f"{source.path}: {question}")
    updates = (u for each in batches if isinstance(each, HoldingsBatch) for u in each.updates)
    if not all(update.whole for update in updates):
        report.note(
            "a record with an instrument changes just that position, as on the topic; "
            "--layout long reads an account's records of one time as its whole portfolio"
        )


def _records(file: io.TextIOWrapper) -> Iterator[list[Record]]:
    done = 0
    while text := read_block(file):
        lines = text.removeprefix("\ufeff").removesuffix("\n").encode().split(b"\n")
        yield list(compress(zip(count(done + 1), repeat(None), lines), map(bytes.strip, lines)))
        done += len(lines)


def _corrected(batches: Sequence[Batch]) -> list[Batch]:
    """A correction may move a trade to an earlier bar, where sorting would put it first."""
    earliest: dict[tuple[str, str], int] = {}
    kept = []
    for batch in reversed(batches):
        stands = np.ones(batch.size, bool)
        if isinstance(batch, TradeBatch):
            for at, key in enumerate(batch.ids or ()):
                if key is not None:
                    trade = batch.accounts[batch.codes[at]], key
                    earliest[trade] = min(earliest.get(trade, batch.bar), batch.bar)
                    stands[at] = earliest[trade] == batch.bar
        kept.append(batch if stands.all() else batch.keep(stands))
    return kept[::-1]
