"""The returns detector."""

import math

import numpy as np

from ringwatch.detectors.detection import Context, Detection, Evidence, Finding, Neighbour, Standing
from ringwatch.detectors.returns.evidence import describe
from ringwatch.detectors.returns.market import Market
from ringwatch.detectors.returns.paper import paper_groups
from ringwatch.detectors.returns.roster import Entry, Roster
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.feeds.returns.snapshot import ReturnsSnapshot
from ringwatch.feeds.snapshot import LeftOut
from ringwatch_algorithms.pool import Pool, serial_blas

_NEAREST = 10


class ReturnsDetector:
    """BLAS is held to one thread throughout: on more, its sums come out in another order."""

    def __init__(self, settings: ReturnsSettings, pool: Pool) -> None:
        if settings.method == "paper":
            raw = {"max_factors": 0, "windows": (settings.paper_window,)}
            settings = settings.model_copy(update=raw)
        self._settings, self._pool = settings, pool
        self._latest: Market | None = None

    def detect(self, snapshot: ReturnsSnapshot, context: Context) -> Detection | None:
        if self._too_short(snapshot):
            return None
        self._latest = None
        with serial_blas:
            self._latest = market = Market(snapshot, context.known, self._settings)
            entries = {_finding(entry): entry for entry in self._entries(market)}

        def evidence(finding: Finding) -> Evidence:
            with serial_blas:
                entry = entries[finding]
                return describe(entry.group, entry.stability, entry.newcomers)

        findings = sorted(entries, key=lambda finding: (finding.log10_p, finding.members))
        return Detection(findings, market.left_out, evidence)

    def explain(self, snapshot: ReturnsSnapshot, context: Context, account: str) -> Standing:
        """Answers from the residuals of the last run, if that was on this snapshot."""
        if self._too_short(snapshot):
            return Standing(LeftOut.NEW, ())
        market = self._latest
        if market is None or market.snapshot is not snapshot:
            with serial_blas:
                self._latest = market = Market(snapshot, context.known, self._settings)
        if account in market.left_out:
            return Standing(market.left_out[account], ())
        (row,) = market.rows([account])
        units = market.units(market.searched[len(market.searched) // 2])
        similarities = np.vecdot(units, units[row])
        nearest = np.argsort(-similarities, kind="stable")[: _NEAREST + 1]
        nearest = nearest[nearest != row][:_NEAREST]
        rounded = similarities[nearest].astype(float).round(3).tolist()
        return Standing(None, list(map(Neighbour, market.names(nearest), rounded)))

    def _too_short(self, snapshot: ReturnsSnapshot) -> bool:
        return len(snapshot.bars) < min(self._settings.min_bars, self._settings.history)

    def _entries(self, market: Market) -> list[Entry]:
        if market.size < 2:
            return []
        if self._settings.method == "paper":
            return paper_groups(market, self._settings, self._pool)
        return Roster(market, self._settings).build(self._pool)


def _finding(entry: Entry) -> Finding:
    group, ln10 = entry.group, math.log(10)
    log10_p = min(-group.surprise, 0.0) / ln10
    return Finding(group.market.names(group.rows), log10_p, entry.margin / ln10, entry.from_start)
