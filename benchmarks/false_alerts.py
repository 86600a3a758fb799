"""False alerts of the returns detector beside its budget, on markets that hold no ring.

A budget of 0.1 a year would take centuries of data to measure, so larger ones are measured too.
Every alert that forms or grows a group counts, unless it is held back with an innocent reason.
"""

import argparse
from pathlib import Path

import numpy as np

from harness import returns_markets as markets
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch_algorithms.pool import ThreadPool

ADDING = ("formed", "existing", "grew", "merged")
CASES = ["rough:500:780", "rough:3000:260", "retail:1000:260", "shifting:300:520", "rough:20:1300"]


def null_market(kind: str, accounts: int, bars: int, data: Path | None) -> markets.Returns:
    match kind:
        case "plain" | "rough":
            return markets.market(accounts, accounts, bars, rough=kind == "rough")
        case "retail":
            return markets.retail_market(accounts, accounts, bars)[0]
        case "shifting":
            return markets.shifting_market(accounts, accounts, bars)
        case "stocks" if data:
            returns = markets.stock_returns(data)[:accounts, -bars:]
            return returns * np.random.default_rng(0).choice([-1, 1], returns.shape)
    raise SystemExit(f"there is no market {kind!r}, or it needs --data")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases",
        nargs="*",
        metavar="MARKET:ACCOUNTS:RUNS",
        default=CASES,
        help="MARKET is plain, rough, retail, shifting, or stocks (real ones, with random signs)",
    )
    parser.add_argument("--budgets", type=float, nargs="+", default=[10, 1, 0.1])
    parser.add_argument("--data", type=Path, help="a folder with stocks/prices.csv.gz")
    options, history = parser.parse_args(), ReturnsSettings().history
    print("| Market | Accounts | Years |", *(f"Budget {budget:g} |" for budget in options.budgets))
    print("|---" * (3 + len(options.budgets)) + "|")
    for kind, accounts, runs in (case.split(":") for case in options.cases):
        returns = null_market(kind, int(accounts), history + int(runs), options.data)
        years, cells = (returns.shape[1] - history) / markets.BARS_A_YEAR, []
        for budget in options.budgets:
            alerts = markets.replay(returns, ThreadPool(), history, false_alerts_per_year=budget)
            count = sum(each.kind in ADDING and not each.data.get("suppressed") for each in alerts)
            cells.append(f"{count} of {budget * years:.2g} |")
        print(f"| {kind} | {len(returns):,} | {years:.2g} |", *cells, flush=True)


if __name__ == "__main__":
    main()
