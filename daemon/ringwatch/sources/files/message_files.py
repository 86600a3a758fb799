"""JSON Lines of messages, read by the topics' own decoders so that they mean the same."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby, repeat
from pkgutil import resolve_name

import numpy as np

from ringwatch.bars import to_millis
from ringwatch.catalog import FEEDS
from ringwatch.errors import UserError
from ringwatch.feeds.decoding import Decoded, Decoder, Record
from ringwatch.feeds.holdings.batch import HoldingsBatch, HoldingsUpdate
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.rules import read_object
from ringwatch.feeds.steps import Batch
from ringwatch.feeds.trades.batch import TradeBatch
from ringwatch.settings.files import FileSettings
from ringwatch.settings.root import Settings
from ringwatch.sources.files.flat_records import are_table_rows
from ringwatch.sources.files.formats.text import numbered_lines, read_block
from ringwatch.sources.files.headers import ROLES, Kind, find_roles, match_header
from ringwatch.sources.files.joining import join_batches
from ringwatch.sources.files.opening import JSON, Source, split_suffix
from ringwatch.sources.files.reading import check_size
from ringwatch.sources.files.report import Report, name_files
from ringwatch.sources.files.series import too_many
from ringwatch.sources.files.units import not_fractions

_FIRST_LINES = 200
# A topic would ignore these fields, and so misread a record that has one.
_ONLY_IN_TABLES = {"status", "original_id", "option", "amendment", "asset_class"}


def split_messages(
    sources: list[Source], kind: Kind, settings: Settings, report: Report
) -> tuple[list[Source], dict[str, list[Batch]]]:
    """The sources that are tables, and the batches of those that are messages, by file name."""
    flaws: dict[Source, list[str]] = {source: [] for source in sources}
    read = {source: _read(source, kind, settings, flaws[source]) for source in sources}
    flat = [source for source in sources if read[source] and _are_flat(read[source])]
    if flat and settings.files.layout != "messages":
        updates = (update for source in flat for update in _updates(read[source]))
        where = name_files([str(source.path) for source in flat])
        if are_table_rows(updates, where, alone=len(flat) == len(sources)):
            read |= {source: [] for source in flat}
    messages = {}
    for source in filter(read.get, sources):
        messages[str(source.path)] = read[source]
        what = "rejected in whole or in part, as on the topic"
        report.note(what, flaws[source], len(flaws[source]))
        if not settings.files.units and (question := _not_fractions(read[source])):
            report.ask("returns units", f"{source.path}: {question}")
    return [source for source in sources if not read[source]], messages


def _read(source: Source, kind: Kind, settings: Settings, flaws: list[str]) -> list[Batch]:
    """Nothing if the file is a table instead. What the topic would reject is added to `flaws`."""
    options = settings.files
    if options.layout == "long" or kind not in FEEDS or split_suffix(source.path)[1] not in JSON:
        return []
    decoder: Decoder = resolve_name(FEEDS[kind].decoder)(settings.bars)
    now, lines, batches, rejected = to_millis(datetime.now(UTC)), 0, list[Batch](), list[str]()
    with source.open_text(options) as file:
        for numbers, written in numbered_lines(read_block(file), file):
            records: list[Record] = list(zip(numbers, repeat(None), map(str.encode, written)))
            if not lines and _is_table(decoder.decode(records[:_FIRST_LINES], now), kind, options):
                return []
            lines += len(records)
            results = decoder.decode(records, now)
            batches += _fewer([decoded.batch for decoded in results if decoded.batch])
            for decoded in results:
                if decoded.flaw:
                    place = f"{source.path.name} line {decoded.records[0][0]} ({decoded.flaw[:99]})"
                    flaws.append(place)
                    rejected += [] if decoded.batch else [place]
            check_size(settings, kind, sum(batch.size for batch in batches), 0)
    if too_many(len(rejected), lines):
        raise UserError(
            f"{len(rejected):,} of the {lines:,} messages in {source.path} would be rejected, "
            f"such as {rejected[0]}. To read its records as rows of a table, give --layout long."
        )
    return batches


def _not_fractions(batches: list[Batch]) -> str:
    if not (returns := [each for each in batches if isinstance(each, ReturnBatch)]):
        return ""
    values = np.concatenate([each.values for each in returns], dtype=np.float64)
    return not_fractions(values, np.array([each.bar for each in returns]))


def _fewer(batches: list[Batch]) -> list[Batch]:
    """A file that is sorted by account gives a batch for each line. Only ids need that order."""
    if any(isinstance(batch, TradeBatch) and batch.ids for batch in batches):
        return batches
    by_bar = groupby(sorted(batches, key=lambda batch: batch.bar), lambda batch: batch.bar)
    return [join_batches(list(same_bar)) for _, same_bar in by_bar]


def _is_table(first: list[Decoded], kind: Kind, options: FileSettings) -> bool:
    """Whether the first records, or the options, say something that a topic would not heed."""
    good = [record for each in first if each.batch for record in each.records]
    if not good or options.layout == "messages":
        return not good
    fields = list({name for _, _, value in good for name in read_object(value)})
    chosen = [(role, name) for role, name in options.columns.items() if role in ROLES[kind]]
    if any(role != name and (not name or match_header(fields, name)) for role, name in chosen):
        return True
    if kind == "returns":  # single returns mean the same either way, and a table is checked more
        return "returns" not in fields or options.units == "percent"
    only_in_tables = _ONLY_IN_TABLES | ({"side"} if kind == "holdings" else set())
    return bool(only_in_tables & find_roles(fields, kind, {}).keys())


def _updates(batches: list[Batch]) -> Iterator[HoldingsUpdate]:
    return (u for batch in batches if isinstance(batch, HoldingsBatch) for u in batch.updates)


def _are_flat(batches: list[Batch]) -> bool:
    """Whether they are holdings, and never give a portfolio in one message."""
    return isinstance(batches[0], HoldingsBatch) and not any(u.whole for u in _updates(batches))
