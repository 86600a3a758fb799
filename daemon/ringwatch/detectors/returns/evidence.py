"""What an alert says about a group."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ringwatch.bars import format_short, format_time
from ringwatch.detectors.analysis import Evidence
from ringwatch.detectors.returns.onset import Onset
from ringwatch.detectors.returns.panel import Signed
from ringwatch.detectors.returns.regression import unit_rows
from ringwatch.detectors.returns.scores import Scores
from ringwatch.detectors.returns.sides import side_labels
from ringwatch.detectors.returns.stability import nearest_outsiders, stability
from ringwatch_algorithms.alc import scores as library
from ringwatch_algorithms.alc.scores import Rows
from ringwatch_algorithms.alc.search import Floats
from ringwatch_algorithms.density.outline import outline_points

_OUTSIDERS_SHOWN = 5
_HEAT_MAP_ACCOUNTS = 20


def describe(
    scores: Scores,
    group: Signed,
    began: Onset,
    joined: Collection[str] = (),
    stabilities: Floats | None = None,
) -> Evidence:
    """The evidence in the bars since the tie began."""
    window, bars = scores.bars - began.bar, scores.snapshot.bars.tolist()
    rivals, similarities = nearest_outsiders(scores, group, window)
    if stabilities is None:
        stabilities = stability(scores, group, rivals, window)
    units, outside = (unit_rows(part.of(scores.values), window) for part in (group, rivals))
    outline = outline_points(units, outside)
    edge, beyond = set(outline.edge.tolist()), set(outline.beyond.tolist())
    fits = np.vecdot(units, unit_rows(units.sum(axis=0) - units, window))
    names, order = scores.names(group.rows), np.argsort(-fits, kind="stable").tolist()
    sides = side_labels(scores, group) if group.has_sides else {}
    shown = _shown(order, [name in joined for name in names])
    unturned = units[shown] * group.signs[shown, None]

    raw = scores.snapshot.values[-window:, scores.columns[group.rows]].T * group.signs[:, None]
    background = scores.background(window)
    correlation, factors = _rounded(_mean_correlation(units)), len(scores.model.loadings)
    details: dict[str, Any] = {
        "window": {
            "bars": window,
            "start": format_time(bars[began.bar]),
            "end": format_time(scores.snapshot.time),
        },
        "onset": None
        if began.from_start
        else {
            "earliest": format_time(bars[began.earliest]),
            "latest": format_time(bars[began.latest]),
        },
        "correlation": correlation,
        "raw_correlation": _rounded(_mean_correlation(library.unit_rows(raw))),
        "background_correlation": _rounded(background.sum() / max(len(background), 1)),
        "factors_removed": factors,
        "members": [
            {
                "account": names[place],
                "stability": _rounded(stabilities[place]),
                "role": "edge" if place in edge else "core",
                "fit": _rounded(fits[place]),
            }
            | ({"side": sides[names[place]]} if sides else {})
            for place in order
        ],
        "outsiders": [
            {
                "account": name,
                "similarity": _rounded(similarities[place]),
                "borders": place in beyond,
            }
            for place, name in enumerate(scores.names(rivals.rows[:_OUTSIDERS_SHOWN]))
        ],
        "correlations": {
            "accounts": [names[place] for place in shown],
            "matrix": (unturned @ unturned.T).astype(float).round(2).tolist(),
        },
    }
    how = "as two opposite sides" if sides else "together"
    observation = f"moved {how} over the {window} bars since {format_short(bars[began.bar])}"
    if began.earliest < began.latest:
        earliest, latest = format_short(bars[began.earliest]), format_short(bars[began.latest])
        observation += f" (the start lies between {earliest} and {latest})"
    observation += f", with a mean correlation of {correlation:.2f}"
    observation += " once one side is reversed" if sides else ""
    observation += " after common market moves are taken out" if factors else ""
    return Evidence(observation, details)


def _shown(order: list[int], joined: list[bool]) -> list[int]:
    """For the heat map: newcomers, beside the best of those whom they joined."""
    new, old = [n for n in order if joined[n]], [n for n in order if not joined[n]]
    old = old[: max(_HEAT_MAP_ACCOUNTS - len(new), _HEAT_MAP_ACCOUNTS // 4)]
    return old + new[: 3 * _HEAT_MAP_ACCOUNTS]  # any more would not fit in an alert


def _mean_correlation(units: Rows) -> float:
    total, size = units.sum(axis=0), len(units)
    return float(total @ total - np.vdot(units, units)) / (size * (size - 1))


def _rounded(value: float) -> float:
    return round(float(value), 3) + 0.0  # adding zero turns -0.0 into 0.0
