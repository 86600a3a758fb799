"""A detector on two feeds, added as any would be: its own code, and one row in the catalog.

`python -m tests.support.toy_detector` is then the `ringwatch` command.
"""

from collections import defaultdict

from ringwatch import catalog
from ringwatch.detectors.analysis import (
    AccountSet,
    Comparison,
    Evidence,
    Finding,
    Support,
    TooLittleData,
)
from ringwatch.settings.detector import DetectorSettings


class ToySettings(DetectorSettings):
    least: int = 5


class ToyDetector:
    """Finds accounts that hold the same instruments, and whose returns are equally old."""

    def __init__(self, settings, pool):
        self._least = settings.least

    def analyse(self, context):
        if len(context.snapshots) < 2:
            raise TooLittleData("It needs both returns and holdings.")
        return _Analysis(context.snapshots["returns"], context.snapshots["holdings"], self._least)


class _Analysis:
    def __init__(self, returns, holdings, least):
        self.left_out, self._least, self._kinds = {}, least, {}
        for row, account in enumerate(holdings.accounts):
            held = holdings.indices[holdings.indptr[row] : holdings.indptr[row + 1]]
            self._kinds[account] = held.tobytes(), returns.last_bar(account)

    def propose(self):
        alike = defaultdict(list)
        for account, kind in self._kinds.items():
            alike[kind].append(account)
        sets = [AccountSet(tuple(each)) for each in alike.values() if len(each) >= self._least]
        return self.score(sets)

    def support(self, groups):
        return [
            Support({m: self._alike(group.members, m) - 2 for m in group.members})
            for group in groups
        ]

    def score(self, sets):
        margins = [self._alike(each.members, each.members[0]) - self._least for each in sets]
        return [Finding(each, -9.0, margin) for each, margin in zip(sets, margins, strict=True)]

    def describe(self, finding, joined):
        return Evidence("are twins", {"least": self._least})

    def compare(self, members):
        twins = self._alike(members, members[0]) == len(members)
        return Comparison(-9.0 * twins, Evidence("are twins" if twins else "differ", {}))

    def nearest(self, account):
        return []

    def _alike(self, members, one):
        return sum(self._kinds.get(member) == self._kinds.get(one) for member in members)


if __name__ == "__main__":
    here = "tests.support.toy_detector"
    catalog.DETECTORS["toy"] = catalog.DetectorEntry(
        f"{here}:ToyDetector", f"{here}:ToySettings", feeds=("returns", "holdings")
    )
    from ringwatch.cli.app import main

    main()
