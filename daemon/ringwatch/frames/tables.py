"""From a user's DataFrames to what the readers take, and from alerts to a DataFrame."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from ringwatch.errors import UserError
from ringwatch.sources.files.finding import Input
from ringwatch.sources.files.opening import Source
from ringwatch.tracking.alerts import Alert

_IDS = pl.List(pl.String)
_COLUMNS = {
    "priority": pl.Int64,
    "detector": pl.String,
    "pattern": pl.String,
    "members": _IDS,
    "member_count": pl.Int64,
    "log10_p": pl.Float64,
    "severity": pl.String,
    "suppressed": pl.String,
    "summary": pl.String,
    "priority_reason": pl.String,
    "instruments": _IDS,
    "affiliations": _IDS,
    "group": pl.String,
    "case": pl.String,
}
_CHANGES = {"time": pl.Datetime("ms", "UTC"), "type": pl.String, "held": pl.Boolean}
_MOVES = {"joined": _IDS, "left": _IDS, "parents": _IDS, "id": pl.String}


def to_inputs(kind: str, given: object) -> list[Input]:
    if isinstance(given, list | tuple):
        return [to_input(f"{kind}[{number}]", each) for number, each in enumerate(given)]
    return [] if given is None else [to_input(kind, given)]


def to_input(name: str, given: object) -> Input:
    label = Path(f"the {name} DataFrame")
    pandas = sys.modules.get("pandas")  # whoever has such a DataFrame has imported it
    if isinstance(given, str | os.PathLike):
        return Path(given).expanduser()
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        return Source(label, given.lazy())
    if pandas and isinstance(given, pandas.DataFrame | pandas.Series):
        return Source(label, _from_pandas(pandas.DataFrame(given), pandas))
    raise UserError(
        f"{name} must be a pandas or Polars DataFrame, or a path, not {type(given).__name__}"
    )


def _from_pandas(frame: Any, pandas: Any) -> pl.LazyFrame | bytes:
    """Polars' own conversion needs PyArrow, and leaves out the index."""
    index, counts_rows = frame.index, frame.index.names == [None] and frame.index.dtype.kind == "i"
    counts_rows = counts_rows and not (len(index) and index.min() > 19_000_000)  # not 20240131
    levels = [] if counts_rows else [index.get_level_values(at) for at in range(index.nlevels)]
    names = [
        level.name
        or ("time" if isinstance(level, pandas.DatetimeIndex | pandas.PeriodIndex) else "")
        for level in levels
    ]
    named = [(name, level) for name, level in zip(names, levels, strict=True) if name not in frame]
    columns = [(str(name), cells) for name, cells in (*named, *frame.items())]
    if frame.columns.nlevels > 1 or len(dict(columns)) < len(columns):
        return bytes(frame.to_csv(index=not counts_rows).encode())  # only text has such headers
    return pl.DataFrame({name: _from_column(cells) for name, cells in columns}).lazy()


def _from_column(cells: Any) -> pl.Series:
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf":
        return pl.Series(cells.to_numpy(), nan_to_null=True)
    if cells.dtype.kind == "f":
        return pl.Series(cells.to_numpy(float, na_value=np.nan), nan_to_null=True)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind == "M":
        return pl.Series(cells.to_numpy("datetime64[us]"))
    try:
        codes, distinct = cells.factorize()
    except TypeError:  # lists, which no role has
        codes, distinct = cells.astype(str).factorize()
    return pl.Series([*map(str, distinct), None], dtype=pl.String).gather(codes)


def alerts_frame(alerts: Sequence[Alert], *, changes: bool) -> pl.DataFrame:
    """`data` has the whole of each alert as JSON, because evidence differs between detectors."""
    schema: dict[str, Any] = (_CHANGES | _COLUMNS | _MOVES) if changes else dict(_COLUMNS)
    rows = [
        alert.data
        | {"time": alert.time, "type": alert.type, "held": alert.held, "id": alert.id}
        | {"members": list(alert.members), "log10_p": alert.data["evidence"]["log10_p"]}
        | {"data": msgspec.json.encode(alert.data).decode()}
        for alert in alerts
    ]
    schema["data"] = pl.String
    return pl.DataFrame({name: [row[name] for row in rows] for name in schema}, schema)
