"""False alerts of the returns detector beside its budget, on markets that hold no ring.

A budget of 0.1 a year would take centuries of data to measure, so larger ones are measured. Each
bar gets one run, at the largest budget. A smaller budget only raises the bar that a group must
pass, so the same findings are tracked under each budget with their margins moved.
"""

import argparse
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import returns_markets as markets
from ringwatch.detectors.detection import Context
from ringwatch.detectors.returns.detector import ReturnsDetector
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.tracking.attendance import Attendance
from ringwatch.tracking.groups import Group, Kind
from ringwatch.tracking.tracker import Sighting, track
from ringwatch_algorithms.pool import ThreadPool

BUDGETS = (100, 10, 1, 0.1)
ADDING = (Kind.FORMED, Kind.EXISTING, Kind.GREW, Kind.MERGED)


def null_market(kind: str, accounts: int, bars: int, data: Path | None) -> markets.Returns:
    if kind != "stocks":
        return markets.market(accounts, accounts, bars, rough=kind == "rough")
    if data is None:
        raise SystemExit("the stocks market needs --data")
    returns = markets.stock_returns(data)[:accounts, -bars:]
    return returns * np.random.default_rng(0).choice([-1, 1], returns.shape)


def count_alerts(returns: markets.Returns, budgets: Sequence[float]) -> Counter[float]:
    """No group is held on to between runs, so one that flickers may count more than once."""
    settings = ReturnsSettings(false_alerts_per_year=max(budgets))
    detector, alerts = ReturnsDetector(settings, ThreadPool()), Counter[float]()
    groups: dict[float, dict[str, Group]] = {budget: {} for budget in budgets}
    whole = markets.snapshot(returns)
    for end in range(settings.history, returns.shape[1]):
        bars = whole.bars[end - settings.history : end]
        snapshot = replace(
            whole,
            time=int(bars[-1]),
            updated=np.full(len(returns), bars[-1]),
            bars=bars,
            values=whole.values[end - settings.history : end],
        )
        detection = detector.detect(snapshot, Context())
        assert detection
        attendance = Attendance(snapshot, detection.left_out)
        for budget in budgets:
            raised = math.log10(max(budgets) / budget)
            findings = [replace(f, margin=f.margin - raised) for f in detection.findings]
            sighting = Sighting("returns", findings, attendance)
            groups[budget], changes = track(groups[budget], sighting, settings)
            alerts[budget] += sum(change.kind in ADDING for change in changes)
    return alerts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases",
        nargs="*",
        metavar="MARKET:ACCOUNTS:RUNS",
        default=["rough:500:780", "rough:3000:260", "rough:30000:130"],
        help="MARKET is plain, rough, or stocks (real ones, with random signs)",
    )
    parser.add_argument("--data", type=Path, help="a folder with stocks/prices.csv.gz")
    options = parser.parse_args()
    print("| Market | Accounts | Years |", *(f"Budget {budget:g} |" for budget in BUDGETS))
    print("|---" * (3 + len(BUDGETS)) + "|")
    for kind, accounts, runs in (case.split(":") for case in options.cases):
        history = ReturnsSettings().history
        returns = null_market(kind, int(accounts), history + int(runs), options.data)
        years, alerts = (
            (returns.shape[1] - history) / markets.BARS_A_YEAR,
            count_alerts(returns, BUDGETS),
        )
        cells = (f"{alerts[budget]} of {budget * years:.3g} |" for budget in BUDGETS)
        print(f"| {kind} | {len(returns):,} | {years:.2g} |", *cells, flush=True)


if __name__ == "__main__":
    main()
