"""The members' cumulative returns, with the alert's window marked."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

_LEAD_IN = 40  # the fewest bars shown before the window, for contrast
_TIME_TICKS = 5


@dataclass(frozen=True)
class Line:
    account: str
    path: str
    change: float  # since zero on the chart


@dataclass(frozen=True)
class ReturnsChart:
    width: ClassVar = 620
    height: ClassVar = 290
    left: ClassVar = 52
    right: ClassVar = 610
    top: ClassVar = 22
    bottom: ClassVar = 264
    lines: list[Line]
    levels: list[tuple[float, float]]  # height on the chart, and the return there
    level_format: str
    times: list[tuple[float, str]]
    window: tuple[float, float] | None
    zero_at_window: bool
    late_start: str | None  # the first bar that was kept, if the window began before it


def chart_returns(chart_data: Mapping[str, Any], window: Mapping[str, Any]) -> ReturnsChart | None:
    times, series = chart_data.get("times") or [], chart_data.get("returns") or {}
    if len(times) < 2 or not series:
        return None
    # Column 0 is the level before the first bar, so column c is the level after bar c - 1.
    start, end = 0, 0
    if window.get("start") and window.get("end"):
        start, end = bisect_left(times, window["start"]), bisect_right(times, window["end"])
    first = max(0, start - max(_LEAD_IN, end - start))
    returns = np.array(list(series.values()), dtype=float)[:, first:]
    levels = _cumulative(returns, start - first)
    reported = np.pad(~np.isnan(returns), ((0, 0), (1, 0)), "edge") & np.isfinite(levels)
    if not reported.any():
        return None

    box = ReturnsChart
    ticks = _round_steps(min(levels[reported].min(), 0), max(levels[reported].max(), 0))
    extent, heights = (ticks[0], ticks[-1]), (box.bottom, box.top)
    xs = np.linspace(box.left, box.right, levels.shape[1])
    ys = np.interp(levels, extent, heights)
    dated = np.unique(np.linspace(1, len(xs) - 1, _TIME_TICKS).round().astype(int))
    labels = _time_labels(times, [times[first + column - 1] for column in dated])
    decimals = max(0, -math.floor(math.log10(100.001 * (ticks[1] - ticks[0]))))
    return ReturnsChart(
        lines=[
            Line(account, _path(xs, ys[row], reported[row]), levels[row][reported[row]][-1])
            for row, account in enumerate(series)
            if reported[row].any()
        ],
        levels=list(zip(np.interp(ticks, extent, heights).round(1), ticks, strict=True)),
        level_format=f".{decimals}%",
        times=list(zip(xs[dated].round(1), labels, strict=True)),
        window=(round(xs[start - first], 1), round(xs[end - first], 1)) if end > start else None,
        zero_at_window=0 < start < end,
        late_start=times[0] if end and window["start"] < times[0] else None,
    )


def _cumulative(returns: NDArray[np.float64], zero: int) -> NDArray[np.float64]:
    """Each series starts the window at zero, so that those which move together overlap there."""
    growth = 1 + np.nan_to_num(returns)
    with np.errstate(all="ignore"):
        before = 1 / np.cumprod(growth[:, :zero][:, ::-1], axis=1)[:, ::-1]
        after = np.cumprod(growth[:, zero:], axis=1)
    levels = np.hstack([before, np.ones((len(growth), 1)), after]) - 1
    return np.where(np.abs(levels) < 1e12, levels, np.nan)


def _round_steps(low: float, high: float) -> list[float]:
    rough = max(high - low, 1e-6) / 6
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * m for m in (1, 2, 5, 10) if power * m >= rough)
    lowest = math.floor(low / step)
    return [n * step for n in range(lowest, max(math.ceil(high / step), lowest + 1) + 1)]


def _path(xs: NDArray[Any], ys: NDArray[Any], reported: NDArray[np.bool_]) -> str:
    """Broken where the account reported nothing. A lone bar shows as a dot."""
    parts, drawing = [], False
    for x, y, present in zip(xs.tolist(), ys.tolist(), reported.tolist(), strict=True):
        if present:
            parts.append(f"L{x:.1f} {y:.1f}" if drawing else f"M{x:.1f} {y:.1f}h0")
        drawing = present
    return "".join(parts)


def _time_labels(times: Sequence[str], chosen: Sequence[str]) -> list[str]:
    if times[0][:10] == times[-1][:10]:
        return [time[11:19] for time in chosen]
    if all(time.endswith("T00:00:00Z") for time in times):
        return [time[:10] for time in chosen]
    return [f"{time[5:10]} {time[11:16]}" for time in chosen]
