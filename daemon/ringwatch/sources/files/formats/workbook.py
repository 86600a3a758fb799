"""Excel workbooks."""

import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass

import fastexcel
import numpy as np
import polars as pl

from ringwatch.sources.files.formats.table import Block, Table, Wanted, frame_block, head_rows

MAX_UNPACKED_BYTES = 2**30
_TITLE_ROWS = 20


@dataclass(kw_only=True)
class Sheet(Table):
    frame: pl.DataFrame

    def blocks(self, wanted: Wanted) -> Iterator[Block]:
        yield frame_block(self.frame.slice(wanted.start), wanted.start + 1, wanted)


def open_workbook(content: bytes, names: list[str]) -> list[Table]:
    """The first sheet of `names` that the workbook has, or else every visible sheet."""
    if content.startswith(b"PK"):  # every kind but .xls is a zip file
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise ValueError("it unpacks to more than the limit of 1 GiB; save it as CSV")
    elif not content.startswith(b"\xd0\xcf"):
        raise ValueError("it is not a workbook, despite its name; open it and save it as CSV")
    try:
        book = fastexcel.read_excel(content)
        sheets = book.sheet_names
        named = [each for name in names for each in sheets if each.casefold() == name.casefold()]
        loaded = (_load(book, name, hidden_too=bool(named)) for name in named[:1] or sheets)
        return [sheet for sheet in loaded if sheet]
    except fastexcel.FastExcelError as error:
        raise ValueError(str(error).splitlines()[0]) from None


def _load(book: fastexcel.ExcelReader, name: str, hidden_too: bool) -> Sheet | None:
    shown = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if shown.visible != "visible" and not hidden_too:
        return None
    frame = shown.to_polars()
    if frame.width:
        # As text, a number is rounded to nine decimal places. As a number, an id loses its zeros.
        exact = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
        frame = pl.DataFrame(list(map(_unrounded, frame, exact)))
    first = frame.head(head_rows(frame.width) + _TITLE_ROWS)
    head = [[cell or "" for cell in row] for row in first.rows()]
    return Sheet(head=head, sheet=name, unit="row", rows=frame.height, frame=frame)


def _unrounded(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    exact = numbers.to_numpy()
    same = (texts.cast(pl.Float64, strict=False).to_numpy() == exact) | np.isnan(exact)
    return texts if same.all() else texts.zip_with(pl.Series(same), numbers.cast(pl.String))
