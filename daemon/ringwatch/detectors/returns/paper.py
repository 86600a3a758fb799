"""The paper's method as written: bootstrap ALC on one window of raw returns, and no test."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ringwatch.detectors.analysis import AccountSet, Evidence, Finding, Members, Support
from ringwatch.detectors.returns.analysis import ReturnsAnalysis
from ringwatch.detectors.returns.evidence import describe
from ringwatch.detectors.returns.onset import Onset
from ringwatch.detectors.returns.series import Indices
from ringwatch.detectors.returns.sides import signed
from ringwatch.detectors.returns.significance import Trial
from ringwatch.errors import UserError
from ringwatch_algorithms.alc.bootstrap import MOST_PAPER_SERIES, Consensus, bootstrap
from ringwatch_algorithms.alc.scores import unit_rows
from ringwatch_algorithms.pool import serial_blas

_THRESHOLD = 0.75


class PaperAnalysis(ReturnsAnalysis):
    """A set passes, with a margin of zero, if it lies within one cluster."""

    @cached_property
    def _consensus(self) -> Consensus:
        scores = self._scores
        if scores.accounts > MOST_PAPER_SERIES:
            raise UserError(
                f'returns.method = "paper" compares at most {MOST_PAPER_SERIES:,} accounts, not '
                f"{scores.accounts:,}; the default method has no such limit"
            )
        return bootstrap(
            unit_rows(scores.snapshot.values[-scores.searched[0] :, scores.columns].T),
            self._pool,
            n_resamples=self._settings.paper_resamples,
            threshold=_THRESHOLD,
            tolerance=None,
            refine=False,
            paper=True,
        )

    def propose(self) -> Sequence[Finding]:
        labels = np.flatnonzero(np.bincount(self._consensus.labels) > 1)
        findings = self.score([AccountSet(self._cluster(label)) for label in labels.tolist()])
        return sorted(findings, key=lambda each: (each.log10_p, each.accounts.members))

    def support(self, groups: Sequence[AccountSet]) -> Sequence[Support]:
        return [self._support(signed(self._scores, group).rows) for group in groups]

    def score(self, sets: Sequence[AccountSet]) -> Sequence[Finding]:
        findings = []
        for accounts in sets:
            present = signed(self._scores, accounts)
            with serial_blas:
                trial = Trial(self._scores, present) if len(present.rows) > 1 else None
                finding = self._finding(accounts, trial)
            whole = trial and len(np.unique(self._consensus.labels[present.rows])) == 1
            findings.append(Finding(finding.accounts, finding.log10_p, 0.0 if whole else -1.0))
        return findings

    def describe(self, finding: Finding, joined: Members) -> Evidence:
        scores, accounts = self._scores, signed(self._scores, finding.accounts)
        if len(accounts.rows) < 2:
            return super().describe(finding, joined)
        first, stabilities = scores.bars - scores.searched[0], self._consensus.stability
        with serial_blas:
            began = Onset(first, first, first, from_start=True)
            return describe(scores, accounts, began, set(joined), stabilities[accounts.rows])

    def _cluster(self, label: int) -> Members:
        return self._scores.names(np.flatnonzero(self._consensus.labels == label))

    def _support(self, rows: Indices) -> Support:
        if len(rows) < 2:
            return Support({})
        names, counts = self._scores.names(rows), np.bincount(self._consensus.labels[rows])
        cluster = set(self._cluster(int(counts.argmax())) if counts.max() > 1 else ())
        support = Support({name: 1.0 if name in cluster else -1.0 for name in names})
        return replace(support, candidates=dict.fromkeys(sorted(cluster.difference(names)), 0.0))
