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
from ringwatch.sources.files.headers import VALUE_ROLE, Kind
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


def to_inputs(kind: Kind, given: object) -> list[Input]:
    if isinstance(given, list | tuple):
        return [to_input(kind, each, f"[{number}]") for number, each in enumerate(given)]
    return [] if given is None else [to_input(kind, given)]


def to_input(kind: Kind, given: object, place: str = "") -> Input:
    label = Path(f"the {kind}{place} DataFrame")
    pandas = sys.modules.get("pandas")  # whoever has such a DataFrame has imported it
    if isinstance(given, str | os.PathLike):
        return Path(given).expanduser()
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        return Source(label, given.lazy())
    if pandas and isinstance(given, pandas.Series):
        given = given.to_frame(VALUE_ROLE.get(kind) if given.name is None else given.name)
    if pandas and isinstance(given, pandas.DataFrame):
        return Source(label, _from_pandas(given, kind))
    raise UserError(
        f"{kind}{place} must be a pandas or Polars DataFrame, or a path, not {type(given).__name__}"
    )


def _from_pandas(frame: Any, kind: Kind) -> pl.LazyFrame | bytes:
    """Polars' own conversion needs PyArrow, and leaves out the index."""
    index, counts_rows = frame.index, frame.index.names == [None] and frame.index.dtype.kind == "i"
    counts_rows = counts_rows and not (len(index) and index.min() > 190_000)  # not 202401
    levels = [] if counts_rows else [index.get_level_values(at) for at in range(index.nlevels)]
    # An index with no name holds ids in a list of accounts, and beside the dates after `stack()`.
    has_ids = kind in ("accounts", "instruments") or (kind != "trades" and len(levels) > 1)
    named = [(_level_name(level, has_ids), level) for level in levels]
    named = [(name, level) for name, level in named if name not in frame]
    columns = [(_as_text(name), cells) for name, cells in (*named, *frame.items())]
    if frame.columns.nlevels > 1 or len(dict(columns)) < len(columns):
        return bytes(frame.to_csv(index=not counts_rows).encode())  # only text has such headers
    return pl.DataFrame({name: _from_column(cells) for name, cells in columns}).lazy()


def _level_name(level: Any, has_ids: bool) -> Any:
    if level.inferred_type in ("datetime64", "period"):
        return level.name or "time"
    return level.name or ("id" if has_ids and level.inferred_type == "string" else "")


def _from_column(cells: Any) -> pl.Series:
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf":
        return pl.Series(cells.to_numpy(), nan_to_null=True)
    if cells.dtype.kind == "f":
        return pl.Series(cells.to_numpy(float, na_value=np.nan), nan_to_null=True)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "Mm":
        return pl.Series(cells.to_numpy(f"{cells.dtype.kind}8[us]"))
    try:
        codes, distinct = cells.factorize()
    except TypeError:  # lists, which no role has
        codes, distinct = cells.astype(str).factorize()
    texts = list(map(_as_text, distinct))
    if cells.dtype.name.startswith("period"):  # a week is written as its first day/its last day
        texts = [text.rpartition("/")[2] for text in texts]
    return pl.Series([*texts, None], dtype=pl.String).gather(codes)


def _as_text(value: object) -> str:
    """pandas turns whole numbers into floats once one is missing, and ids must not change."""
    return str(value).removesuffix(".0" if isinstance(value, float) else "")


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
