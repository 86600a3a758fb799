"""A DataFrame, or a Parquet file."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from ringwatch.sources.files.formats.table import (
    BLOCK_CELLS,
    Block,
    Table,
    Wanted,
    frame_block,
    head_rows,
)


@dataclass(kw_only=True)
class Frame(Table):
    source: pl.LazyFrame

    def blocks(self, wanted: Wanted) -> Iterator[Block]:
        used = sorted({*wanted.keys.values(), *wanted.values})
        place = {column: index for index, column in enumerate(used)}
        wanted = wanted._replace(
            keys={role: place[column] for role, column in wanted.keys.items()},
            values=[place[column] for column in wanted.values],
        )
        size, done = max(256, BLOCK_CELLS // max(len(wanted.values), 1)), 0
        for frame in self.source.select(pl.nth(used)).collect_batches(chunk_size=size):
            yield frame_block(frame, done + 1, wanted)
            done += frame.height


def open_frame(source: pl.LazyFrame) -> Table:
    # Database drivers give a time of day as the time since midnight.
    clocks = pl.selectors.duration().dt.total_nanoseconds().cast(pl.Time, strict=False)
    source = source.with_columns(clocks)
    names = source.collect_schema().names()
    columns = map(_as_text, source.head(head_rows(len(names))).collect())
    head = [names, *map(list, zip(*columns, strict=True))]
    rows = source.select(pl.len()).collect().item()
    return Frame(head=head, named=True, unit="row", rows=rows, source=source)


def _as_text(column: pl.Series) -> list[str]:
    return ["" if value is None else str(value) for value in column.to_list()]
