"""Noticing that another table, or another account's section, starts further down a file."""

from itertools import pairwise

import numpy as np
import polars as pl

from ringwatch.sources.files.amounts import Floats
from ringwatch.sources.files.formats.table import Block
from ringwatch.sources.files.header_row import count_filled
from ringwatch.sources.files.headers import is_known
from ringwatch.sources.files.layout import Layout
from ringwatch.sources.files.report import listed

_ACCOUNT_TITLE = r"(?i)^\W*(account|acct|portfolio|fund|client)\b\D{0,12}\d"


def repeated_headers(layout: Layout, block: Block, numbers: Floats) -> list[int]:
    """The rows that repeat the header, as in joined exports. ValueError for any other header."""
    columns = [*layout.keys.values(), *layout.values]
    names, width = [layout.header[at] for at in columns], len(layout.values)
    # Accounts may be numbers, so a wide table's header is known by its first cell too.
    worded = np.isinf(numbers).any(axis=1) & ~np.isfinite(numbers).any(axis=1)
    if "time" in block.keys and width > 1 and block.keys["time"].dtype == block.values.dtype:
        labels = block.keys["time"].cast(str).fill_null("").str.strip_chars(" \ufeff")
        worded |= (labels == layout.header[layout.keys["time"]]).to_numpy()
    repeats = []
    for row in np.flatnonzero(worded)[:100_000].tolist():
        found = [block.keys[role][row] for role in layout.keys]
        found += block.values.slice(row * width, width).to_list()
        cells = [str(cell or "").strip(" \ufeff") for cell in found]
        same_start = cells[0] and cells[0] == names[0] and any(cells[1:])
        if cells == names:
            repeats.append(row)
        elif same_start or len(set(filter(is_known, cells))) > 1:
            raise ValueError(
                f"a second table, with other columns, starts on {layout.table.unit} "
                f"{block.lines[row]}; give each table a file of its own"
            )
    return repeats


def refuse_sections(layout: Layout, block: Block, numbers: Floats, repeats: list[int]) -> None:
    """For a file of positions or trades whose account or time is given from outside."""
    bare = np.flatnonzero(np.isnan(numbers[:, 0]))
    labels = block.keys["instrument"].gather(bare).cast(str)
    titled = bare[labels.str.contains(_ACCOUNT_TITLE).fill_null(False).to_numpy()].tolist()
    head = layout.table.head
    above = [row for row, after in pairwise(head) if repeats and after == head[layout.start - 1]]
    titles = ["".join(row) for row in above if count_filled(row) == 1]
    titles = titles or [block.keys["instrument"][row] for row in titled]
    if titles or (repeats and not _told_apart(block, repeats, numbers)):
        raise ValueError(
            f"it has several sections{f' ({listed(titles)})' if titles else ''}, and the second "
            f"starts on {layout.table.unit} {block.lines[min(repeats + titled)]}. Give each a "
            "file of its own, or add columns that name each row's account and time."
        )


def _told_apart(block: Block, repeats: list[int], numbers: Floats) -> bool:
    """Whether each section has times or accounts of its own, as joined exports of one fund do."""
    keys = {role: block.keys[role] for role in ("time", "account") if role in block.keys}
    section = np.searchsorted(repeats, np.arange(len(numbers)))
    rows = pl.DataFrame({**keys, "section": section}).filter(np.isfinite(numbers[:, 0])).unique()
    return bool(keys) and rows.drop("section").is_unique().all()
