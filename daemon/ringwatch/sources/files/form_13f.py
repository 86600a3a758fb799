"""The SEC's Form 13F data set, whose three tables together make one table of holdings."""

from datetime import date

import polars as pl

from ringwatch.reference import Account, Instrument, Reference
from ringwatch.sources.files.opening import Source
from ringwatch.sources.files.report import Report

_FILING = "ACCESSION_NUMBER"
_COLUMNS = {
    "SUBMISSION.TSV": [_FILING, "FILING_DATE", "CIK", "PERIODOFREPORT"],
    "COVERPAGE.TSV": [_FILING, "AMENDMENTNO", "AMENDMENTTYPE", "FILINGMANAGER_NAME"],
    "INFOTABLE.TSV": [_FILING, "NAMEOFISSUER", "CUSIP", "VALUE", "PUTCALL"],
}
_FIRST_FILED_IN_DOLLARS = date(2023, 1, 3)  # before this, in thousands


def read_13f(files: list[Source], report: Report) -> list[Source]:
    """A table for each folder among these files that holds a data set."""
    by_name = {(file.path.parent, file.path.name.upper()): file for file in files}
    sources = []
    for folder in dict.fromkeys(folder for folder, _ in by_name):
        if all((folder, name) in by_name for name in _COLUMNS):
            tables = [_read(by_name[folder, name], _COLUMNS[name]) for name in _COLUMNS]
            holdings, names = _join(tables[0], tables[1], tables[2], report)
            sources.append(Source(folder, holdings.lazy(), names=names))
    return sources


def _read(table: Source, columns: list[str]) -> pl.DataFrame:
    # The SEC does not quote cells, so a quotation mark in a name is only that.
    return pl.read_csv(
        table.read_bytes(),
        separator="\t",
        quote_char=None,
        columns=columns,
        infer_schema=False,
        truncate_ragged_lines=True,
    )


def _join(
    submissions: pl.DataFrame, covers: pl.DataFrame, positions: pl.DataFrame, report: Report
) -> tuple[pl.DataFrame, Reference]:
    adds = pl.col("AMENDMENTTYPE").str.to_uppercase().eq_missing("NEW HOLDINGS")
    filings = (
        submissions.join(covers, on=_FILING)
        .join(positions, on=_FILING, how="semi")  # a notice lists no holdings
        .with_columns(
            pl.col("FILING_DATE").str.to_date("%d-%b-%Y"),
            pl.col("AMENDMENTNO").cast(pl.Int64, strict=False),
            pl.col("CIK").str.zfill(10),
        )
        .sort("FILING_DATE", "AMENDMENTNO", _FILING)
    )
    # A report, or a restatement, replaces all that its filer has filed for the period so far.
    version = (~adds).cum_sum()
    current = filings.filter((version == version.max()).over("CIK", "PERIODOFREPORT"))
    replaced = filings.join(current, on=_FILING, how="anti")[_FILING]
    report.note("13F filings replaced by a later one", replaced, len(replaced))
    positions = positions.with_columns(pl.col("CUSIP").str.strip_chars().str.to_uppercase())
    unit = pl.when(pl.col("FILING_DATE") < _FIRST_FILED_IN_DOLLARS).then(1000).otherwise(1)
    holdings = positions.join(current, on=_FILING, maintain_order="left").select(
        time="PERIODOFREPORT",
        account="CIK",
        instrument="CUSIP",
        weight=pl.col("VALUE").cast(pl.Float64, strict=False) * unit,
        option="PUTCALL",
        amendment=pl.when(adds).then(pl.lit("new holdings")).otherwise(pl.lit("restatement")),
    )
    filers = filings.select("CIK", "FILINGMANAGER_NAME").drop_nulls()
    issuers = positions.select("CUSIP", "NAMEOFISSUER").drop_nulls()
    return holdings, Reference(
        {cik: Account(name) for cik, name in filers.iter_rows()},
        {cusip: Instrument(name) for cusip, name in issuers.unique("CUSIP", keep="first").rows()},
    )
