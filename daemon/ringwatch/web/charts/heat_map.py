"""How closely each pair of members moves together."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_MOST_ACCOUNTS = 20
_FEWEST_BARS = 10
_STOPS = (-1, -0.5, 0, 0.5, 1)
_COLOURS = np.array(
    [(166, 62, 8), (243, 176, 118), (244, 246, 249), (146, 186, 238), (14, 70, 156)]
)


@dataclass(frozen=True)
class Cell:
    value: float | None
    colour: str


@dataclass(frozen=True)
class HeatMap:
    accounts: list[str]
    rows: list[list[Cell]]
    from_detector: bool  # otherwise they are plain correlations of the charted returns

    @property
    def scale(self) -> list[str]:
        return [_cell(quarters / 4).colour for quarters in range(-4, 5)]


def map_correlations(
    evidence: Mapping[str, Any], chart_data: Mapping[str, Any], members: Sequence[str]
) -> HeatMap | None:
    order = {account: place for place, account in enumerate(members)}
    given = evidence.get("correlations") or {}
    accounts, matrix = given.get("accounts"), given.get("matrix")
    if not (accounts and matrix):
        series = {a: row for a, row in (chart_data.get("returns") or {}).items() if a in order}
        if len(series) < 2:
            return None
        accounts, matrix = list(series), _plain_correlations(list(series.values()))
    inside = (place for place, account in enumerate(accounts) if account in order)
    shown = sorted(inside, key=lambda place: order[accounts[place]])[:_MOST_ACCOUNTS]
    rows = [[_cell(matrix[i][j] if i != j else None) for j in shown] for i in shown]
    if all(cell.value is None for row in rows for cell in row):
        return None
    return HeatMap([accounts[i] for i in shown], rows, matrix is given.get("matrix"))


def _plain_correlations(series: Sequence[Sequence[float | None]]) -> Any:
    """Each pair over the bars that both reported."""
    values = np.array(series, dtype=float)
    present, values = np.isfinite(values).astype(float), np.nan_to_num(values)
    shared, sums = present @ present.T, values @ present.T
    squares = shared * (values**2 @ present.T)
    spread = squares - sums**2
    varies = spread > 1e-9 * squares
    with np.errstate(all="ignore"):
        matrix = (shared * (values @ values.T) - sums * sums.T) / np.sqrt(spread * spread.T)
    return np.where((shared >= _FEWEST_BARS) & varies & varies.T, matrix, np.nan).tolist()


def _cell(value: float | None) -> Cell:
    if value is not None and math.isnan(value):
        value = None
    mixed = bytes(round(np.interp(value or 0, _STOPS, channel)) for channel in _COLOURS.T)
    return Cell(value, f"#{mixed.hex()}")
