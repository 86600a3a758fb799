"""How urgent an alert is. Only what is new and unexplained counts."""

from typing import NamedTuple

from ringwatch.detectors.analysis import Pattern
from ringwatch.tracking.holdback import Verdict

# Points. Held-back alerts rank lowest, then other news, and every lead ranks above both.
_HELD, _NEWS, _LEAD = 0, 15, 30
_FOR_STRENGTH, _FOR_BREADTH, _FOR_PATTERN, _FOR_CORROBORATION = 40, 12, 8, 10
_PATTERNS = {Pattern.AHEAD: "one trades ahead of another", Pattern.OPPOSITE: "on opposite sides"}


class Ranking(NamedTuple):
    priority: int
    severity: str
    reason: str


def rank(verdict: Verdict, parties: int, corroborated: bool, critical_margin: float) -> Ranking:
    if why := verdict.suppressed:
        lost = verdict.change.finding is None or (verdict.change.left and not verdict.change.joined)
        return Ranking(_HELD, "info" if lost else "warning", f"Held back, because {why}.")
    if not verdict.is_lead:
        return Ranking(_NEWS, "info", "It names no new tie between unrelated accounts.")
    pattern, margin = verdict.change.group.pattern, verdict.margin
    # Margins differ in scale between detectors. Each one's critical margin earns half the points.
    points = (
        _LEAD
        + _FOR_STRENGTH * margin / (margin + critical_margin)
        + _FOR_BREADTH * (1 - 2 / parties)
        + _FOR_PATTERN * (pattern in _PATTERNS)
        + _FOR_CORROBORATION * corroborated
    )
    strength = "only just pass" if margin < 2 else f"pass by {margin:.0f} powers of ten"
    reasons = [
        f"{parties} separate parties",
        *[_PATTERNS.get(pattern, "")] * (pattern in _PATTERNS),
        f"the new ties {strength}",
        *["another detector sees them too"] * corroborated,
    ]
    # A ring is caught just as it passes the test, so a narrow margin must still be a warning.
    severity = (
        "critical" if (corroborated and margin > 0) or margin >= critical_margin else "warning"
    )
    return Ranking(round(points), severity, "; ".join(reasons) + ".")
