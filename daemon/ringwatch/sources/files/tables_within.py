"""Noticing that another table, or another account's section, starts further down a file."""

from itertools import pairwise

import numpy as np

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
    if starts := repeats + titled:
        head = layout.table.head
        above = [row for row, after in pairwise(head) if after == head[layout.start - 1]]
        titles = ["".join(row) for row in above if count_filled(row) == 1]
        titles = titles or [block.keys["instrument"][row] for row in titled]
        raise ValueError(
            f"it has several sections{f' ({listed(titles)})' if titles else ''}, and the second "
            f"starts on {layout.table.unit} {block.lines[min(starts)]}. Give each a file of its "
            "own, or add columns that name each row's account and time."
        )
