"""A detector that finds what it is told to."""

from dataclasses import replace

from ringwatch.detectors.analysis import (
    AccountSet,
    Comparison,
    Evidence,
    Finding,
    Pattern,
    Support,
    TooLittleData,
)


def finding(members, margin=2.0, pattern=Pattern.TOGETHER, sides=None, **fields):
    accounts = AccountSet(tuple(sorted(members)), Pattern(pattern), sides or {})
    return Finding(accounts, -5.0 - margin, margin, **fields)


class Script:
    """Accounts belong together if one of its findings holds them. It is its own analysis."""

    def __init__(self):
        self.findings, self.left_out, self.paused = [], {}, set()
        self.margins = {}  # of sets that score otherwise than the finding that holds them
        self.on_run, self.error, self.runs = lambda: None, None, []

    def only(self, name, others=None):
        """For the engine: this script stands in for one detector, and the rest never run."""
        return lambda detector, *_: self if detector == name else others or _Idle()

    def analyse(self, context):
        self.on_run()
        if self.error:
            raise self.error
        self.runs.append(context)
        return self

    def propose(self):
        return self.findings

    def support(self, groups):
        supports = []
        for group in groups:
            best, shared = self._closest(group)
            members = best.accounts.members if shared > 1 else ()
            fits = {m: 1 if m in members else -1 for m in group.members if m not in self.paused}
            outsiders = [m for m in members if m not in group.members]
            candidates = dict.fromkeys(outsiders * (2 * shared > len(group.members)), best.margin)
            supports.append(Support(fits, candidates, best.accounts.sides, best.from_start))
        return supports

    def score(self, sets):
        findings = []
        for accounts in sets:
            best, shared = self._closest(accounts)
            margin = best.margin if shared == len(accounts.members) else -1
            margin = self.margins.get("".join(accounts.members), margin)
            findings.append(replace(best, accounts=accounts, margin=margin))
        return findings

    def describe(self, found, joined):
        members = [{"account": member, "role": "core"} for member in found.accounts.members]
        return Evidence("have moved together", {"members": members})

    def compare(self, members):
        (found,) = self.score([AccountSet(members)])
        return Comparison(found.log10_p if found.margin >= 0 else -0.3, self.describe(found, ()))

    def nearest(self, account):
        return []

    def _closest(self, accounts):
        alike = [found for found in self.findings if found.accounts.pattern == accounts.pattern]
        shared = {len(set(f.accounts.members) & set(accounts.members)) for f in alike}
        for found in sorted(alike, key=lambda f: (len(f.accounts.members), f.accounts.members)):
            if len(set(found.accounts.members) & set(accounts.members)) == max(shared):
                return found, max(shared)
        return finding((), -1), 0


class _Idle:
    def analyse(self, context):
        raise TooLittleData("It is not in the script.")
