"""The market at one time, as the tracker and the commands may question it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ringwatch.detectors.analysis import (
    AccountSet,
    Comparison,
    Context,
    Evidence,
    Finding,
    Members,
    Neighbour,
    Support,
    TooLittleData,
)
from ringwatch.detectors.returns.comparison import named_surprise
from ringwatch.detectors.returns.evidence import describe
from ringwatch.detectors.returns.model import too_few_accounts
from ringwatch.detectors.returns.panel import Signed
from ringwatch.detectors.returns.positions import CommonPositions, explain_by_positions
from ringwatch.detectors.returns.scores import Scores
from ringwatch.detectors.returns.search import candidates, extent_due
from ringwatch.detectors.returns.series import reasons
from ringwatch.detectors.returns.settings import ReturnsSettings
from ringwatch.detectors.returns.sides import possible_sides, signed, with_sides
from ringwatch.detectors.returns.significance import Trial
from ringwatch.detectors.returns.stability import nearest_outsiders, stability
from ringwatch.detectors.returns.support import standing_members, tie_onset, with_candidates
from ringwatch.feeds.snapshot import LeftOut
from ringwatch_algorithms.budget import needed_evidence
from ringwatch_algorithms.pool import Pool, serial_blas

_JOINING_SHARE = 0.25  # of the budget; the rest is for new groups
_NEAREST = 10
_NOT_TRADING = (LeftOut.IDLE, LeftOut.FLAT)
_LN_10 = math.log(10)


class ReturnsAnalysis:
    """BLAS is held to one thread throughout: on more, its sums come out in another order."""

    def __init__(
        self, scores: Scores, context: Context, settings: ReturnsSettings, pool: Pool
    ) -> None:
        self._scores, self._context, self._settings, self._pool = scores, context, settings, pool
        needed = needed_evidence(scores.snapshot.bars, settings.false_alerts_per_year)
        self._to_form = needed - math.log(1 - _JOINING_SHARE)
        self._to_join = needed - math.log(_JOINING_SHARE / max(len(context.known), 1))
        self._too_few = too_few_accounts(scores.accounts, settings)

    @cached_property
    def left_out(self) -> Mapping[str, LeftOut]:
        snapshot, unused = self._scores.snapshot, np.ones(len(self._scores.snapshot.accounts), bool)
        unused[self._scores.columns] = False
        names = (snapshot.accounts[column] for column in np.flatnonzero(unused).tolist())
        return dict(zip(names, reasons(snapshot.values[:, unused]), strict=True))

    def propose(self) -> Sequence[Finding]:
        if self._too_few:
            raise TooLittleData(self._too_few)
        scores, owners = self._scores, np.full(self._scores.accounts + 1, -1)
        for number, group in enumerate(self._context.known):
            owners[scores.rows(group.members)] = number
        extent = extent_due(scores, self._context)
        trials, found = [], np.zeros(scores.accounts, bool)
        with serial_blas:
            for accounts in candidates(scores, extent, owners, self._to_form, self._pool):
                if trial := self._stable_part(accounts):
                    trials.append(trial)
            findings = []
            for trial in sorted(
                trials, key=lambda each: (-len(each.accounts.rows), -each.surprise)
            ):
                if 2 * found[trial.accounts.rows].sum() <= len(trial.accounts.rows):
                    found[trial.accounts.rows] = True
                    names = scores.names(trial.accounts.rows)
                    findings.append(self._finding(AccountSet(names), trial))
        return sorted(findings, key=lambda each: (each.log10_p, each.accounts.members))

    def support(self, groups: Sequence[AccountSet]) -> Sequence[Support]:
        scores, supports, cores = self._scores, [Support({})] * len(groups), {}
        with serial_blas:
            for number, group in enumerate(groups):
                accounts = signed(scores, group)
                idle = [each for each in group.members if self.left_out.get(each) in _NOT_TRADING]
                if len(accounts.rows) > 1:
                    members, core = standing_members(scores, accounts)
                    if members and len(core.rows) > 1:
                        cores[number] = accounts, core
                else:  # the last member has nobody to be with, unless the rest are merely late
                    members = dict.fromkeys(scores.names(accounts.rows) if idle else (), -1.0)
                supports[number] = Support(members | dict.fromkeys(idle, -1.0), sides=group.sides)
            nearness = scores.closeness([core for _, core in cores.values()])
            for (number, parts), closeness in zip(cores.items(), nearness, strict=True):
                supports[number] = with_candidates(
                    *(scores, supports[number], *parts, closeness),
                    *(self._to_join, self._settings.min_stability),
                )
        return supports

    def score(self, sets: Sequence[AccountSet]) -> Sequence[Finding]:
        with serial_blas:
            return [self._finding(accounts, self._best_trial(accounts)) for accounts in sets]

    def describe(self, finding: Finding, joined: Members) -> Evidence:
        scores, accounts = self._scores, signed(self._scores, finding.accounts)
        if len(accounts.rows) < 2:
            return Evidence("have too few recent returns to be compared", {})
        with serial_blas:
            trial, new = Trial(scores, accounts), np.isin(accounts.rows, scores.rows(joined))
            began = trial.onset
            if new.any() and not new.all():  # the group may be far older than their part in it
                began = tie_onset(scores, accounts.only(~new), accounts.only(new))
            evidence = describe(scores, accounts, began, set(joined))
            common = self._common_positions(trial)
        return evidence._replace(instruments=common.instruments) if common else evidence

    def compare(self, members: Members) -> Comparison:
        if self._too_few:
            return Comparison(None, Evidence(self._too_few, {}))
        scores, named = self._scores, AccountSet(members)
        accounts = signed(scores, named)
        absent = {
            member: self.left_out[member].sentence if member in self.left_out else "It has none."
            for member in sorted(set(members).difference(scores.names(accounts.rows)))
        }
        details = {"left_out": absent} if absent else {}
        if len(accounts.rows) < 2:
            why = "".join(f" {member}: {reason}" for member, reason in absent.items())
            sentence = f"Fewer than two of these accounts have returns to compare.{why}"
            return Comparison(None, Evidence(sentence, details))
        with serial_blas:
            tested = [
                (named_surprise(scores, each), each) for each in possible_sides(scores, accounts)
            ]
            surprise, accounts = max(tested, key=lambda each: each[0])
            finding = self._finding(named, Trial(scores, accounts))
        evidence = self.describe(finding, ())
        evidence = evidence._replace(details=evidence.details | details)
        log10_p = min(-surprise / _LN_10, 0.0)
        return Comparison(log10_p, evidence, finding.accounts.pattern, finding.explained_by)

    def nearest(self, account: str) -> Sequence[Neighbour]:
        scores = self._scores
        if (row := scores.rows([account])[0]) < 0:
            return ()
        window = scores.searched[len(scores.searched) // 2]
        with serial_blas:
            similarities = scores.similarities(scores.values[row], window)
        # An opposite side is as near as a copy, but mild disagreement is no likeness.
        closeness = np.maximum(similarities, -similarities * (similarities < -scores.null.tight))
        nearest = np.argsort(-closeness, kind="stable")[: _NEAREST + 1]
        nearest = nearest[nearest != row][:_NEAREST]
        rounded = similarities[nearest].astype(float).round(3).tolist()
        return list(map(Neighbour, scores.names(nearest), rounded))

    def _stable_part(self, accounts: Signed) -> Trial | None:
        """What the bootstrap leaves of a candidate, if that passes the test."""
        while len(accounts.rows) > 1:
            accounts = accounts.only(np.argsort(accounts.rows))
            trial = Trial(self._scores, accounts)
            # A few lookalikes may have attached themselves to a ring of diversified accounts.
            spared = 2 * self._scores.diversified[accounts.rows].sum() > len(accounts.rows)
            if not (trial.is_beyond_chance(self._to_form) or spared):
                break
            rivals, _ = nearest_outsiders(self._scores, accounts, trial.window)
            stabilities = stability(self._scores, accounts, rivals, trial.window)
            if stabilities.min() >= self._settings.min_stability:
                return trial if trial.margin(self._to_form) >= 0 else None
            # The weakest may have dragged the others down.
            weak = min(np.median(stabilities), self._settings.min_stability)
            accounts = accounts.only((stabilities >= weak) & (stabilities > stabilities.min()))
        return None

    def _best_trial(self, accounts: AccountSet) -> Trial | None:
        given = signed(self._scores, accounts)
        if len(given.rows) < 2:
            return None
        trials = (Trial(self._scores, each) for each in possible_sides(self._scores, given))
        return max(trials, key=lambda trial: trial.surprise)

    def _finding(self, accounts: AccountSet, trial: Trial | None) -> Finding:
        if trial is None:
            return Finding(accounts, 0.0, -self._to_form / _LN_10)
        common = self._common_positions(trial)
        surprise, margin = trial.surprise, trial.margin(self._to_form)
        if margin < 0:  # a tracked group may have loosened, and still be far beyond chance
            surprise = max(surprise, Trial(self._scores, trial.accounts, False).surprise)
        finding = Finding(
            with_sides(self._scores, accounts, trial.accounts),
            min(-surprise, 0.0) / _LN_10,
            margin / _LN_10,
            trial.onset.from_start,
        )
        reason = common.sentence if common else trial.ordinary_because(self._to_form)
        return replace(finding, explained_by=reason)

    def _common_positions(self, trial: Trial) -> CommonPositions | None:
        names = self._scores.names(trial.accounts.rows)
        signs = dict(zip(names, trial.accounts.signs.tolist(), strict=True))
        correlation, tight = trial.correlation, self._scores.null.tight
        return explain_by_positions(self._context.snapshots, signs, correlation, tight)
