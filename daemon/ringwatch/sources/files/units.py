"""Checking that a file's numbers are what it was given as: fractions, or prices."""

import numpy as np
from numpy.typing import NDArray

from ringwatch.bars import DAY
from ringwatch.sources.files.amounts import Floats
from ringwatch.sources.files.headers import VALUE_ROLE
from ringwatch.sources.files.not_data import missing_codes
from ringwatch.sources.files.report import Report, listed
from ringwatch.sources.files.rows import FileFacts

# No ordinary account moves by this much in a typical day, or in a typical longer period.
_LARGEST_DAILY_MOVE = 0.1
_LARGEST_LONGER_MOVE = 0.25
_ENOUGH_VALUES = 8
_MOST_CODES = 5  # more kinds of loss over 100% than this are no codes
_SAMPLE = 200_000


def settle_units(
    file: FileFacts,
    values: Floats,
    times: NDArray[np.int64],
    units: str | None,
    alone: bool,
    report: Report,
) -> None:
    if len(values) > _SAMPLE:
        values = values[np.random.default_rng(0).integers(len(values), size=_SAMPLE)]
    if len(values) >= _ENOUGH_VALUES and not values.any() and file.kind in ("returns", "holdings"):
        role = VALUE_ROLE[file.kind]
        question = (
            f"every {role} is zero. Choose among {listed(list(file.header))} with "
            f"--column {role}=HEADER."
        ) * (alone and role not in file.used)
    elif file.kind == "prices":
        question = _not_prices(file, values)
    elif file.kind == "trades":
        question = _no_sales(file, values)
    elif units:
        question = ""
    elif file.signed and file.unsigned and not (file.percent_header and not file.is_workbook):
        question = (
            f"some values have a % sign, as on {file.signed}, and some have none, as on "
            f"{file.unsigned}. Say what those with none are: --units percent or --units fraction."
        )
    elif file.kind != "returns" or file.signed:
        question = ""
    else:
        question = (
            _not_percent(file, values) if file.percent_header else not_fractions(values, times)
        )
    if question:
        report.ask(f"{file.kind} units", f"{file.where}: {question}")


def _not_prices(file: FileFacts, values: Floats) -> str:
    negative = len(np.unique(values[values < 0]))  # a code such as -99 counts once
    if file.signed or (negative > max(1, 0.2 * len(values))):
        cause = "they have % signs" if file.signed else "many are negative"
        return f"the values look like returns, not prices: {cause}. Give the file as --returns."
    return ""


def _no_sales(file: FileFacts, values: Floats) -> str:
    if not file.lacks_side or len(values) < _ENOUGH_VALUES or values.min() < 0:
        return ""
    return (
        f"every trade would be a purchase. If one of {listed(list(file.header))} says which are "
        "sales, give --column side=HEADER. If there are none, give --column side=."
    )


def _not_percent(file: FileFacts, values: Floats) -> str:
    moves = np.abs(values[values != 0])
    if not (file.is_workbook and len(moves)) or np.median(moves) * 100 > _LARGEST_DAILY_MOVE:
        return ""
    return (
        "the header says percent, but the values are as small as fractions, which is how a "
        "workbook stores cells formatted with %. Give --units fraction or --units percent."
    )


def not_fractions(values: Floats, times: NDArray[np.int64]) -> str:
    codes = np.unique(values[missing_codes("returns", values)])
    values = values[~np.isin(values, codes)] if len(codes) <= _MOST_CODES else values
    moves = np.abs(values[values != 0])
    if not len(moves):
        return ""
    typical = float(np.median(moves))
    steps = np.diff(np.unique(times))
    daily = len(steps) > 0 and np.median(steps) <= 3 * DAY
    largest = _LARGEST_DAILY_MOVE if daily else _LARGEST_LONGER_MOVE
    ruinous = np.sum(values < -1) > max(1, 0.01 * len(values))
    if typical <= (largest if len(moves) >= _ENOUGH_VALUES else 1) and not ruinous:
        return ""
    size = f"as fractions, the typical move would be {typical:.0%}"
    if values.min() >= 0:
        return (
            f"the values look like prices, not returns: none is negative and, {size}. Give the "
            "file as --prices. If they are returns, give --units percent or --units fraction."
        )
    return (
        f"the returns look like percentages: {size}, and the worst {values.min():.0%}. "
        "Give --units percent, or --units fraction if they are right."
    )
