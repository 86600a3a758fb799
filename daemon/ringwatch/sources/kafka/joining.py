"""Joins neighbouring batches, because the engine pays for each batch more than for each value."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np

from ringwatch.feeds.returns.batch import ReturnBatch
from ringwatch.feeds.steps import Step


def join_returns(steps: Iterable[Step]) -> list[Step]:
    joined: list[Step] = []
    for _, group in groupby(steps, _kind):
        alike = list(group)
        batches = [step for step in alike if isinstance(step, ReturnBatch)]
        if len(batches) > 1:
            columns = zip(*((b.codes, b.times, b.values) for b in batches), strict=True)
            alike = [
                ReturnBatch(batches[0].bar, batches[0].accounts, *map(np.concatenate, columns))
            ]
        joined += alike
    return joined


def _kind(step: Step) -> tuple[int, int] | None:
    return (step.bar, id(step.accounts)) if isinstance(step, ReturnBatch) else None
