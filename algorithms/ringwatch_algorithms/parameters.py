"""Checks on the parameters that users pass."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_count(name: str, value: Any, least: int, most: float = math.inf) -> None:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        raise ValueError(f"{name} must be a whole number {_span(least, most)}, not {value!r}")


def check_number(name: str, value: Any, least: float, most: float = math.inf) -> None:
    if not (isinstance(value, Real) and least <= float(value) <= most):
        raise ValueError(f"{name} must be a number {_span(least, most)}, not {value!r}")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}")


def _span(least: float, most: float) -> str:
    return f"from {least:g} " + ("up" if most == math.inf else f"to {most:.8g}")
