"""Writing small input files, and reading them back as plain dictionaries."""

from pathlib import Path

import pytest
import xlsxwriter

from ringwatch.bars import format_short
from ringwatch.errors import UserError
from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.settings.root import Settings
from ringwatch.sources.files.history import read_history


def write(folder: Path, content: str | bytes, name: str = "data.csv") -> Path:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_workbook(path: Path, **sheets) -> Path:
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return path


class Reading(dict):
    """By time and account: a return, or a portfolio."""

    summary = ""


def read(kind, *paths, settings=None, **files) -> Reading:
    history = read_history(Settings(files=files, **settings or {}), **{kind: paths})
    reading = Reading()
    reading.summary = "\n".join(history.summary)
    for batch in history.batches():
        if isinstance(batch, ReturnBatch):
            accounts = [batch.accounts[code] for code in batch.codes]
            entries = zip(batch.times.tolist(), accounts, batch.values.tolist(), strict=True)
        else:
            entries = (update[:3] for update in batch.updates)
        for time, account, value in entries:
            assert (format_short(time), account) not in reading
            reading[format_short(time), account] = value
    return reading


def read_trades(*paths, settings=None, until=None, **files) -> list[tuple]:
    """Each trade's time, account, instrument, quantity, price and id."""
    history = read_history(Settings(files=files, **settings or {}), trades=paths, until=until)
    return [
        (
            format_short(int(batch.times[at])),
            batch.accounts[batch.codes[at]],
            batch.instruments[batch.instrument_codes[at]],
            batch.quantities[at],
            batch.prices[at] if batch.prices[at] > 0 else None,
            batch.ids and batch.ids[at],
        )
        for batch in history.batches()
        for at in range(len(batch.codes))
    ]


def refusal(kind, *paths, **options) -> str:
    with pytest.raises(UserError) as error:
        read(kind, *paths, **options)
    return str(error.value)
