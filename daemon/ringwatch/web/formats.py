"""How values are written in pages."""

import json
import math
from datetime import datetime
from urllib.parse import quote

from markupsafe import Markup

from ringwatch.store.queries.alerts import AlertItem

_LABELS = {"known_set_added": "Marked as related", "known_set_ended": "Known set ended"}


def when(moment: datetime | str | None) -> str:
    """Just the date, when it is midnight."""
    if not moment:
        return ""
    written = moment if isinstance(moment, str) else moment.isoformat()
    return written[:19].replace("T", " ").removesuffix(" 00:00:00")


def p_value(log10_p: float) -> Markup:
    """From the logarithm, because the value itself may be too small for a float."""
    if log10_p >= -3:
        return Markup("{:.2g}").format(10 ** min(log10_p, 0))
    exponent = math.floor(log10_p + 0.002)  # so that 9.96 becomes 1.0, not 10.0
    digits = 10 ** (log10_p - exponent)
    return Markup("{:.1f}&times;10<sup>&minus;{}</sup>").format(digits, -exponent)


def probability(value: float) -> Markup:
    return p_value(math.log10(value))


def label(name: str) -> str:
    return _LABELS.get(name) or name.rpartition(".")[2].replace("_", " ").capitalize()


def change(alert: AlertItem) -> str:
    """The type says `grew` whenever someone joins, even if more leave."""
    if not alert.type.endswith(("grew", "shrank")) or not (alert.joined or alert.left):
        return label(alert.type)
    if alert.joined and alert.left:
        return f"{len(alert.joined):,} joined, {len(alert.left):,} left"
    return f"{label(alert.type)} by {len(alert.joined or alert.left):,}"


def duration(seconds: float) -> str:
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if abs(seconds) >= length:
            return plural(round(seconds / length, 1), unit)
    return plural(round(seconds, 1), "second")


def amount(value: object) -> str:
    """A quantity, a price or a sum, with the digits that matter at its size."""
    if not isinstance(value, int | float):
        return figure(value)
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:,.6g}"


def figure(value: object, form: str = "z.2f") -> str:
    return format(value, form) if isinstance(value, int | float) else "\N{EN DASH}"


def plural(count: float, noun: str) -> str:
    return f"{amount(count)} {noun}{'s' * (count != 1)}"


def segment(key: str) -> str:
    return quote(key, safe="")


def indented(value: object) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False)


_ALL = (when, p_value, probability, label, change, duration, amount, figure, plural, indented)
FILTERS = {function.__name__: function for function in _ALL}
